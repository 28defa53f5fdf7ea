"""Everything that a classifier's later results depend on, and its stored form."""

import json
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple, replace

from densiflow.estimators.fusion.arrays import Singles
from densiflow.estimators.fusion.context import Context
from densiflow.estimators.fusion.drift.alarms import AlarmTrigger
from densiflow.estimators.fusion.inputs.columns import Columns
from densiflow.estimators.fusion.inputs.window import Window
from densiflow.estimators.fusion.paper.score import ScoreTrigger
from densiflow.estimators.fusion.paper.vote import Vote
from densiflow.estimators.fusion.ratio.kliep import Ratio
from densiflow.estimators.fusion.results import Label
from densiflow.estimators.fusion.settings import FusionSettings
from densiflow.estimators.fusion.voters.blend import Blend
from densiflow.estimators.stored import Format


class State(Struct):
    context: Context
    trigger: ScoreTrigger | AlarmTrigger
    ensemble: Vote | Blend
    confidences: Singles
    """Of the recent target rows."""
    ratio: Ratio | None = None
    """None weighs all rows alike."""
    classes: list[Label] = []
    category_names: dict[int, str] = {}
    bound: float = np.inf
    """When the last target row came."""
    latest: float = 0.0
    """The latest time of any row."""

    @classmethod
    def start(cls, settings: FusionSettings, columns: Columns, own_learner: bool) -> "State":
        """Choose the parts."""
        paper = settings.estimator == "paper"
        empty = Window.empty(len(columns.names))
        return cls(
            context=Context(settings, columns, source=empty, target=empty),
            trigger=ScoreTrigger() if paper else AlarmTrigger(),
            ensemble=Vote() if paper or own_learner else Blend.start(columns),
            confidences=np.empty(0, np.float32),
        )


class _Saved(Struct):
    settings: FusionSettings
    classes: str
    """As JSON, which unlike MessagePack takes any integer and any text."""
    state: State | None


_FORMAT = Format("fusion", 1, _Saved)


def pack(settings: FusionSettings, state: State | None) -> bytes:
    if state is None:
        return _FORMAT.pack(_Saved(settings, "[]", None))
    return _FORMAT.pack(_Saved(settings, json.dumps(state.classes), replace(state, classes=[])))


def unpack(data: bytes) -> tuple[FusionSettings, State | None]:
    saved = _FORMAT.unpack(data)
    if saved.state:
        saved.state.classes = json.loads(saved.classes)
    return saved.settings, saved.state


def array_bytes(part: Any) -> int:
    """The size of the arrays anywhere within a part of the state."""
    if isinstance(part, np.ndarray):
        return part.nbytes
    if isinstance(part, Struct) and not isinstance(part, FusionSettings | Columns):
        return sum(map(array_bytes, astuple(part)))
    return sum(map(array_bytes, part)) if isinstance(part, list) else 0
