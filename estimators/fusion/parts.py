"""What the engine asks of a classifier's interchangeable parts, and what they hand back."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from densiflow.estimators.fusion.arrays import Flags, Floats, Ints
from densiflow.estimators.fusion.context import Context
from densiflow.estimators.fusion.inputs.space import Space
from densiflow.estimators.fusion.inputs.window import Window
from densiflow.estimators.fusion.ratio.kliep import Ratio
from densiflow.estimators.fusion.results import Event, EventKind


class Finding(NamedTuple):
    """An event without its row."""

    kind: EventKind
    evidence: dict[str, float]
    features: list[str]
    categories: Sequence[str] = ()

    def at(self, row: int) -> Event:
        return Event(row, self.kind, self.evidence, self.features, list(self.categories))


class Verdict(NamedTuple):
    findings: list[Finding]
    retrain: bool
    forget: bool = False
    """Whether the labels have changed their meaning, so that the old models are of no use."""


class Answers(NamedTuple):
    """What an ensemble makes of a run of rows, under the source's mix of classes."""

    probabilities: Floats
    support: Floats
    """Rows by classes: the votes of nearby labels, which thin out where the ensemble guesses."""
    inputs: Floats
    """The rows as the ensemble read them: their values, then any residuals of their numbers."""

    def confidences(self, probabilities: Floats, predicted: Ints) -> Floats:
        """Per row, the probability and the support of the predicted class."""
        rows, confidences = np.arange(len(predicted)), np.empty((len(predicted), 2))
        confidences[:, 0] = probabilities[rows, predicted]
        confidences[:, 1] = self.support[rows, predicted]
        return confidences


class TrainingSet(NamedTuple):
    space: Space
    source: Window
    weights: Floats
    fresh: Window
    """The source rows since the last training, some of which may have left the window."""
    ratio: Ratio | None
    learner: Any
    """The user's own, if there is one."""
    final: bool
    """Whether the source has ended, so that no work should be left for later."""


class Trigger(Protocol):
    """Decides when to retrain, on which rows, and under what density ratio."""

    def rows_until_check(self, values: Floats, is_source: Flags, context: Context) -> int | None:
        """After how many of these rows `check` is due; None if they do not suffice."""

    def check(self, context: Context) -> Verdict: ...

    def trim(self, context: Context) -> None:
        """Tidy the source window, at every multiple of `RUN_ROWS`."""

    def training_rows(self, context: Context, final: bool) -> tuple[Window, Window]:
        """Of the source and of the target. `final` is as in `TrainingSet`."""

    def fit_ratio(
        self, space: Space, source: Floats, target: Floats, context: Context
    ) -> Ratio | None: ...

    def check_fits(self, context: Context) -> None:
        """Raise ValueError if stored arrays do not suit the context's features."""


class Ensemble(Protocol):
    """Turns rows into class probabilities."""

    def answer(
        self, values: Floats, labels: Ints, times: Floats, weights: Floats, context: Context
    ) -> Answers:
        """Predict each row, then learn from it."""

    def predict(self, values: Floats, context: Context) -> Answers:
        """Predict each row on its own, changing nothing."""

    def reconsider(self, inputs: Floats, context: Context) -> Floats:
        """Probabilities for altered `Answers.inputs`, on which no target row has any effect."""

    def train(self, training: TrainingSet, context: Context) -> None: ...

    def forget(self) -> None:
        """Drop all that was learned. A training follows."""

    def retract(self, fingerprints: Ints) -> Flags:
        """Drop these rows from any store of the ensemble's own, and say which were there."""

    def check_fits(self, context: Context) -> None:
        """Raise ValueError if stored arrays do not suit the context's features and classes."""
