"""The voters that learn from many more labels than the source window holds.

The boosted model is a few stages of trees. A step drops the oldest stage and grows a new one on
what the rest leave unexplained. So the model is whole after every step, each step sees the newest
labels, and none costs more than a fixed amount.
"""

from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Struct

from densiflow.estimators.fusion.arrays import Flags, Floats, Ints, Singles
from densiflow.estimators.fusion.context import RUN_ROWS, Context, Purpose
from densiflow.estimators.fusion.inputs.space import BIT, Space
from densiflow.estimators.fusion.inputs.window import Window
from densiflow.estimators.fusion.parts import TrainingSet
from densiflow.estimators.fusion.ratio.kliep import tempering_power
from densiflow.estimators.fusion.voters.archive import Archive
from densiflow.estimators.fusion.voters.boosting import Stage, grow
from densiflow.estimators.fusion.voters.rates import Rates, fit_rates
from densiflow.estimators.fusion.voters.stack import SHORT, Stack, Voter, long_prior
from densiflow.estimators.stored import Shape, require, require_indexes

FIRST_ROWS = 500
_STAGES = 4
# The trees vote while they make under this many times the errors of the whole vote.
_MOST_ERRORS, _LEAST_LEAD = 1.3, 0.5
# Per source row, so that verdict rests on about the last thousand.
_ERRORS_KEPT = 0.999
# In nats. The trees have the benefit of this much doubt.
_MOST_LAG = 2.0
# So that no one row decides that.
_LEAST_PROBABILITY = 1e-4
# The trust from which the rates of ids count as saying much.
_TELLING_RATES = 0.7
# Brings log odds to about the range of the other voters' scores.
_SCALE = np.float32(0.25)
# The root of a probability of one in a million.
_LEAST_ROOT = np.float32(1e-3)
# A constant score for the first class, whose trust may have either sign.
_INTERCEPT = 2.0
# Bounds a step, at a second or two: its rows, times its features, times the trees of a round.
_MOST_WORK = 30_000_000
# A tree costs as much as these would, however few its own.
_OVERHEAD_ROWS, _OVERHEAD_FEATURES = 2000, 10
_FEWEST_STEP_ROWS = 2000
_SPACE_ROWS = 4000
# Trees lose accuracy under strong weights, so theirs are tempered to this effective share.
TREE_EFFECTIVE_SHARE = 0.8


class _Pace(NamedTuple):
    new_share: float
    """A step is due when more than this share of the rows is new."""
    work: float
    """It regrows as many stages as this allows, and at least one."""


_STEADY = _Pace(0.15, 4_000_000)
_SILENT = _Pace(0.55, 0)
# While target rows wait, a large memory is spared unless its trees gain this many nats an error.
_SPARING = _Pace(0.35, 0)
_CHEAP_ROWS, _WORTHY_LEAD = 7000, 0.2
# After a burst of labels there is time to catch up.
_IN_A_PAUSE = _Pace(0.03, _MOST_WORK)
_AT_THE_END = _Pace(0, _STAGES * _MOST_WORK)


class LongMemory(Struct):
    archive: Archive
    stack: Stack
    """Its own, so that the vote without the trees stays in tune for when they fall silent."""
    short_trust: Annotated[Floats, Shape(len(Voter))]
    """The trust without the trees, at the last training."""
    log_shares: Annotated[Singles, Shape("classes")]
    """What the stages add to."""
    stages: list[Stage] = []
    rates: list[Rates] = []
    new_rows: int = 0
    """Since the last step."""
    tree_errors: float = 0.0
    vote_errors: float = 0.0
    has_a_vote: bool = False
    """Where the stream drifts, old labels mislead, and the trees are not worth their time."""
    lead: float = 0.0
    """The log likelihood that the trees have added to recent source rows."""
    is_followed: bool = True
    """Whether their vote is the answer, or is only being tried out."""

    @classmethod
    def empty(cls, width: int) -> "LongMemory":
        return cls(
            Archive.empty(width),
            Stack.start(long_prior(SHORT.trust)),
            SHORT.trust,
            np.empty(0, np.float32),
        )

    def vote(
        self, values: Floats, scores: Singles, taught: Ints, weights: Floats, without: Floats
    ) -> Floats:
        """Probabilities from the other voters' `scores` and the trees', or those `without` them."""
        scores[Voter.BOOSTED_TREES] = _SCALE * self._log_odds(values, scores.shape[2])
        # A root has a floor, and log odds go on falling where the source has no rows.
        scores[Voter.LOGISTIC_ODDS] = 2 * _SCALE * np.log(scores[Voter.LOGISTIC] + _LEAST_ROOT)
        scores[Voter.INTERCEPT, :, 0] = _INTERCEPT
        probabilities = self.stack.combine(scores, taught, weights, long_prior(self.short_trust))
        if len(rows := (taught >= 0).nonzero()[0]):
            said = np.array([probabilities[rows, taught[rows]], without[rows, taught[rows]]])
            gains = weights[rows] * np.subtract(*np.log(said + _LEAST_PROBABILITY))
            # One by one, which rounds alike in any batch.
            self.lead = float(np.cumsum(np.concatenate([[self.lead], gains]))[-1])
        return probabilities if self.is_followed else without

    def add_rates(self, values: Floats, labels: Ints, scores: Singles) -> None:
        for rates in self.rates:
            rates.add(values, labels, scores)

    def learn(self, training: TrainingSet, short_trust: Floats, context: Context) -> None:
        self.short_trust = short_trust.copy()
        rows = training.fresh if len(self.archive) else training.source
        if self.stages and len(rows):
            self._judge(rows, context.classes)
        self.archive.add(rows.values, rows.labels, context.settings.memory_rows, context.numeric)
        self.new_rows += len(rows)
        if training.final:
            pace = _AT_THE_END
        elif not self.has_a_vote:
            pace = _SILENT
        elif _has_paused(context):
            pace = _IN_A_PAUSE
        else:
            adds_little = self.lead < _WORTHY_LEAD * self.vote_errors
            is_busy = context.new_target > 0 and len(self.archive) > _CHEAP_ROWS
            pace = _SPARING if adds_little and is_busy else _STEADY
        if self.new_rows > pace.new_share * len(self.archive):
            self._step(training, pace.work, context)

    def check_fits(self, context: Context) -> None:
        self.archive.check_fits(context.width, context.classes)
        require(len(self.log_shares) <= context.classes, "its trees have other classes")
        require(self.stages or not self.has_a_vote, "it lacks trees")
        for stage in self.stages:
            stage.space.check_fits(context.width)
            require_indexes(stage.labels, len(self.log_shares), "a tree's class")
        for rates in self.rates:
            require(0 <= rates.feature < context.width, "its rates are of another feature")
            require(len(rates.shares) <= context.classes, "its rates are of other classes")

    def _log_odds(self, values: Floats, classes: int) -> Singles:
        """A class that is newer than the trees starts as the rarest."""
        scores = np.full((len(values), classes), self.log_shares.min())
        scores[:, : len(self.log_shares)] = self.log_shares
        for stage in self.stages:
            stage.add(values, scores)
        return scores

    def _judge(self, rows: Window, classes: int) -> None:
        """On rows that neither the trees nor the vote had learned."""
        said, kept = self._log_odds(rows.values, classes).argmax(axis=1), _ERRORS_KEPT ** len(rows)
        self.tree_errors = kept * self.tree_errors + np.count_nonzero(said != rows.labels)
        self.vote_errors = kept * self.vote_errors + np.count_nonzero(rows.predicted != rows.labels)
        self.lead *= kept
        self.is_followed = self.lead >= -_MOST_LAG
        # A rare class makes few errors, so their count alone must not silence trees that help.
        helps = self.has_a_vote and self.lead > _MOST_LAG
        keeps_up = self.tree_errors + _LEAST_LEAD <= _MOST_ERRORS * self.vote_errors
        self.has_a_vote = bool(helps or keeps_up)
        # Where an id says much, the trees cannot keep up alone, and may still have much to add.
        self.has_a_vote |= bool(self.rates and self.short_trust[Voter.VALUE_RATES] > _TELLING_RATES)

    def _step(self, training: TrainingSet, work: float, context: Context) -> None:
        self.new_rows, labels = 0, self.archive.all_labels()
        counts = np.bincount(labels, minlength=context.classes)
        if np.count_nonzero(counts) < 2:
            return
        rng = context.random(Purpose.LONG_MEMORY)
        most = max(_MOST_WORK // _work_per_row(counts, context), _FEWEST_STEP_ROWS)
        chosen, weights = _sample(labels, counts, most, rng)
        values, labels = np.concatenate(self.archive.read(chosen)), labels[chosen]
        self.rates = fit_rates(values, labels, context.numeric)
        space = Space.fit(values[:: 1 + len(values) // _SPACE_ROWS], context.numeric)
        # The bits of a code would only let trees learn by heart what its rates say.
        is_id = np.isin(space.features, [rates.feature for rates in self.rates])
        space = space[~is_id | (space.kinds != BIT)]
        if not len(space):
            return
        if training.ratio:
            ratios = training.ratio.weights(values)
            weights *= ratios ** tempering_power(ratios, TREE_EFFECTIVE_SHARE)
        shares = np.bincount(labels, weights, len(counts)) + 0.5 * weights.mean()
        self.log_shares = np.log(shares / shares.sum()).astype(np.float32)
        per_stage = (len(labels) + _OVERHEAD_ROWS) * _work_per_row(counts, context)
        regrown = int(np.clip(work // per_stage, 1, _STAGES))
        self.stages = self.stages[max(len(self.stages) + regrown - _STAGES, 0) :]
        scores = self._log_odds(values, context.classes)
        points, weights = space.points(values), weights / weights.mean()
        self.stages += grow(space, points, labels, weights, scores, regrown)
        # Trees that have every label of a source in no order are not outdated.
        self.has_a_vote = bool(self.stages) and (self.has_a_vote or training.final)


def _has_paused(context: Context) -> bool:
    return bool(context.source.arrivals.max() < context.count - RUN_ROWS // 2)


def _work_per_row(counts: Ints, context: Context) -> int:
    """Two classes need one tree a round, and more need one each."""
    present = np.count_nonzero(counts)
    return (context.width + _OVERHEAD_FEATURES) * (1 if present == 2 else present)


def _sample(
    labels: Ints, counts: Ints, most: int, rng: np.random.Generator
) -> tuple[Flags, Floats]:
    """About `most` rows, thinning the common classes first, with the weights that undo that."""
    ordered = np.sort(counts)
    each = ((most - (ordered.cumsum() - ordered)) / np.arange(len(ordered), 0, -1)).max()
    chances = np.minimum(each / np.maximum(counts, 1), 1.0)[labels]
    chosen = rng.random(len(labels)) < chances
    return chosen, 1 / chances[chosen]
