"""Everything that an estimator's later results depend on, and its stored form."""

import math

import msgspec

from densiflow.estimators.gleam import parts, version1
from densiflow.estimators.gleam.history import History
from densiflow.estimators.gleam.schedule import Schedule
from densiflow.estimators.gleam.settings import GleamSettings
from densiflow.estimators.stored import Format, require


class State(msgspec.Struct):
    settings: GleamSettings
    count: int = 0
    revision: int = 0
    # The tick of forgetting that the latest value fell in.
    tick: float = -math.inf
    history: History = msgspec.field(default_factory=History)
    schedule: Schedule = msgspec.field(default_factory=Schedule)
    # What `score_then_learn` scores with.
    model: parts.AnyModel | None = None

    def check_stored(self) -> None:
        require(self.count >= 0 and self.tick < math.inf, "its count or time is out of range")
        self.history.check_kind(self.settings)
        dimensions = self.history.dimensions
        require(not self.model or self.model.dimensions == dimensions, "its model does not fit")


GLEAM = Format("gleam", 2, State, (version1.upgrade,))
