"""Everything that an estimator's later results depend on, and its stored form."""

import msgspec

from densiflow.estimators.gleam import parts, version1
from densiflow.estimators.gleam.clock import Clock
from densiflow.estimators.gleam.history import History
from densiflow.estimators.gleam.inputs import as_values
from densiflow.estimators.gleam.numerics import Floats
from densiflow.estimators.gleam.refusals import Refusals
from densiflow.estimators.gleam.schedule import Schedule
from densiflow.estimators.gleam.settings import GleamSettings
from densiflow.estimators.stored import Format, require


class BeforeJump(msgspec.Struct):
    """What a value far ahead in time made the estimator forget, until the next bears it out."""

    history: History
    schedule: Schedule
    refusals: Refusals
    model: parts.AnyModel | None
    value: Floats

    def check_stored(self) -> None:
        _check_model(self.model, self.history)
        require(len(as_values(self.value, self.history.dimensions)) == 1, "a value is missing")


class State(msgspec.Struct):
    settings: GleamSettings
    count: int = 0
    revision: int = 0
    clock: Clock = msgspec.field(default_factory=Clock)
    history: History = msgspec.field(default_factory=History)
    schedule: Schedule = msgspec.field(default_factory=Schedule)
    refusals: Refusals = msgspec.field(default_factory=Refusals)
    # What `score_then_learn` scores with.
    model: parts.AnyModel | None = None
    before_jump: BeforeJump | None = None

    def check_stored(self) -> None:
        require(self.count >= 0, "its count is negative")
        self.history.check_kind(self.settings)
        _check_model(self.model, self.history)
        if before := self.before_jump:
            require(before.history.dimensions == self.history.dimensions, "its past does not fit")


def _check_model(model: parts.AnyModel | None, history: History) -> None:
    require(not model or model.dimensions == history.dimensions, "its model does not fit")


GLEAM = Format("gleam", 2, State, (version1.upgrade,))
