"""The two windows, and the counts that the parts of a classifier decide by."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from densiflow.estimators.fusion.arrays import Floats, Ints
from densiflow.estimators.fusion.inputs.columns import Columns
from densiflow.estimators.fusion.inputs.space import Space
from densiflow.estimators.fusion.inputs.window import Window
from densiflow.estimators.fusion.results import EventKind
from densiflow.estimators.fusion.settings import FusionSettings

# Rows are answered in runs that end at each multiple of this count, where the windows are trimmed.
RUN_ROWS = 250
# Target rows kept at least, for the drift test.
TARGET_HISTORY = 1000


class Finding(NamedTuple):
    """A drift that a test found."""

    kind: EventKind
    evidence: dict[str, float]
    features: list[str]


class Verdict(NamedTuple):
    findings: list[Finding]
    retrain: bool
    forget: bool = False
    """Whether the labels have changed their meaning, so that the old models are of no use."""


class Answers(NamedTuple):
    """What an ensemble makes of a run of rows."""

    probabilities: Floats
    predicted: Ints
    confidences: Floats
    """The mean vote for the predicted class. It sinks where the voters must extrapolate."""


class TrainingSet(NamedTuple):
    """What an ensemble is trained on."""

    space: Space
    source: Window
    weights: Floats


class Context(Struct):
    settings: FusionSettings
    columns: Columns
    source: Window
    target: Window
    count: int = 0
    classes: int = 0
    trained_at: int = 0
    """`count` at the last training; 0 before the first."""
    new_source: int = 0
    """Source rows since the last training."""

    @property
    def new_target(self) -> int:
        return self.count - self.trained_at - self.new_source

    @property
    def numeric(self) -> int:
        return len(self.columns.numeric)

    def random(self, purpose: int) -> np.random.Generator:
        """A generator fixed by the seed and the count, so that none has to be stored."""
        return np.random.default_rng((self.settings.seed, self.count, purpose))
