"""The voters that learn from many more labels than the source window holds.

The boosted model is a few stages of trees. A step drops the oldest stage and grows a new one on
what the rest leave unexplained. So the model is whole after every step, each step sees the newest
labels, and none costs more than a fixed amount.
"""

from typing import Annotated

import numpy as np
from msgspec import Struct

from densiflow.estimators.fusion.arrays import Flags, Floats, Ints, Singles
from densiflow.estimators.fusion.context import Context, Purpose
from densiflow.estimators.fusion.inputs.space import Space
from densiflow.estimators.fusion.parts import TrainingSet
from densiflow.estimators.fusion.ratio.kliep import tempering_power
from densiflow.estimators.fusion.voters.archive import Archive
from densiflow.estimators.fusion.voters.boosting import Stage
from densiflow.estimators.fusion.voters.rates import Rates
from densiflow.estimators.stored import Shape, require, require_indexes

FIRST_ROWS = 500
_STAGES = 4
# A step is due when this share of the rows is new; later if the vote does not trust the trees.
_NEW_SHARE, _NEW_SHARE_UNTRUSTED = 0.2, 0.4
_TRUSTED = 0.25
# Bounds a step: its rows, times the trees of a round, times the features.
_MOST_WORK = 25_000_000
_FEWEST_STEP_ROWS = 2000
_SPACE_ROWS = 4000
_EFFECTIVE_SHARE = 0.8
_MOST_RATES = 8


class LongMemory(Struct):
    archive: Archive
    log_shares: Annotated[Singles, Shape("classes")]
    """What the stages add to."""
    stages: list[Stage] = []
    rates: list[Rates] = []
    new_rows: int = 0
    """Since the last step."""

    @classmethod
    def empty(cls, width: int) -> "LongMemory":
        return cls(Archive.empty(width), np.empty(0, np.float32))

    def add_trees(self, values: Floats, scores: Singles) -> None:
        """Add the boosted trees' log odds. They have no view of a class newer than they are."""
        if not self.stages:
            return
        known = len(self.log_shares)
        scores[:, :known] += self.log_shares
        scores[:, known:] += self.log_shares.min()
        for stage in self.stages:
            stage.add(values, scores)

    def add_rates(self, values: Floats, labels: Ints, scores: Singles) -> None:
        for rates in self.rates:
            rates.add(values, labels, scores)

    def learn(self, training: TrainingSet, trust: float, context: Context) -> None:
        rows = training.fresh if len(self.archive) else training.source
        self.archive.add(rows.values, rows.labels, context.settings.memory_rows, context.numeric)
        self.new_rows += len(rows)
        due = (_NEW_SHARE if trust >= _TRUSTED else _NEW_SHARE_UNTRUSTED) * len(self.archive)
        if self.new_rows >= (1 if training.final else due):
            self._step(training, context)

    def check_fits(self, context: Context) -> None:
        self.archive.check_fits(context.width, context.classes)
        require(len(self.log_shares) <= context.classes, "its trees have other classes")
        for stage in self.stages:
            stage.space.check_fits(context.width)
            require_indexes(stage.labels, len(self.log_shares), "a tree's class")
        for rates in self.rates:
            require(0 <= rates.feature < context.width, "its rates are of another feature")
            require(len(rates.shares) <= context.classes, "its rates are of other classes")

    def _step(self, training: TrainingSet, context: Context) -> None:
        self.new_rows, labels = 0, self.archive.all_labels()
        counts = np.bincount(labels, minlength=context.classes)
        if np.count_nonzero(counts) < 2:
            return
        rng = context.random(Purpose.LONG_MEMORY)
        chosen, weights = _sample(labels, counts, context.width, rng)
        values, labels = np.concatenate(self.archive.read(chosen)), labels[chosen]
        self.rates = _fit_rates(values, labels, context.numeric)
        space = Space.fit(values[:: 1 + len(values) // _SPACE_ROWS], context.numeric)
        if not len(space):
            return
        if training.ratio:
            ratios = training.ratio.weights(values)
            weights *= ratios ** tempering_power(ratios, _EFFECTIVE_SHARE)
        shares = np.bincount(labels, weights, len(counts)) + 0.5 * weights.mean()
        self.log_shares = np.log(shares / shares.sum()).astype(np.float32)
        self.stages = self.stages[1 - _STAGES :]
        scores = np.tile(self.log_shares, (len(labels), 1))
        for stage in self.stages:
            stage.add(values, scores)
        points, seed = space.points(values), int(rng.integers(2**31))
        self.stages.append(
            Stage.grow(space, points, labels, weights / weights.mean(), scores, seed)
        )


def _sample(
    labels: Ints, counts: Ints, width: int, rng: np.random.Generator
) -> tuple[Flags, Floats]:
    """Rows for one step, thinning the common classes first, with the weights that undo that."""
    present = np.count_nonzero(counts)
    most = max(_MOST_WORK // (width * (1 if present == 2 else present)), _FEWEST_STEP_ROWS)
    ordered = np.sort(counts)
    each = ((most - (ordered.cumsum() - ordered)) / np.arange(len(ordered), 0, -1)).max()
    chances = np.minimum(each / np.maximum(counts, 1), 1.0)[labels]
    chosen = rng.random(len(labels)) < chances
    return chosen, 1 / chances[chosen]


def _fit_rates(values: Floats, labels: Ints, numeric: int) -> list[Rates]:
    """For the features that tell the most."""
    head = values[-FIRST_ROWS:]
    varied = np.nan_to_num(head).max(axis=0) > np.nan_to_num(head).min(axis=0) + 1
    whole = np.flatnonzero(varied & ~(np.floor(head) < head).any(axis=0)).tolist()
    fits = (Rates.fit(feature, values[:, feature], labels, feature < numeric) for feature in whole)
    return sorted(filter(None, fits), key=lambda rates: rates.strength)[:_MOST_RATES]
