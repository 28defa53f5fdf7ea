"""The default ensemble: five voters that fail in different ways, and a learned trust in each."""

from typing import Any

import numpy as np
from msgspec import Struct

from densiflow.estimators.fusion.arrays import Flags, Floats, Ints, Singles
from densiflow.estimators.fusion.context import Answers, Context, TrainingSet
from densiflow.estimators.fusion.inputs.averages import (
    MovingAverages,
    ResidualLog,
    telling_residuals,
)
from densiflow.estimators.fusion.inputs.columns import Columns
from densiflow.estimators.fusion.inputs.labels import UNLABELED
from densiflow.estimators.fusion.inputs.space import Space
from densiflow.estimators.fusion.inputs.window import newest
from densiflow.estimators.fusion.ratio.kliep import tempering_power
from densiflow.estimators.fusion.voters.forest import TREES, Forest
from densiflow.estimators.fusion.voters.logistic import Logistic
from densiflow.estimators.fusion.voters.metric import Metric
from densiflow.estimators.fusion.voters.neighbours import Neighbours
from densiflow.estimators.fusion.voters.propagation import LINKED_ROWS, Propagation
from densiflow.estimators.fusion.voters.stack import Stack

LATEST, NEIGHBOURS, GROWN, PROPAGATION, LOGISTIC = range(5)
PRIOR_TRUST = (1.7, 1.5, 1.0, 0.7, 1.1)

# Trees lose accuracy under strong weights, so theirs are tempered to this effective share.
_TREE_EFFECTIVE_SHARE = 0.8
# As a share of the source window.
_LOGISTIC_HALF_LIFE = 0.25
# A source row is learned at once if it is no older than this many of the newest.
_CURRENT_ROWS = 100
_PURPOSE = 2


class Voters(Struct, frozen=True):
    """What one training leaves for the rows that follow."""

    averages: MovingAverages
    space: Space
    """Over extended rows, and stretched by the metric."""
    neighbours: Neighbours
    propagation: Propagation
    logistic: Logistic
    current_from: float
    """A source row that happened before this waits for the next training."""


class Blend(Struct, tag=True):
    stack: Stack
    metric: Metric
    residual_log: ResidualLog
    forests: list[Forest] = []
    forests_owed: float = 0.0
    voters: Voters | None = None

    @classmethod
    def start(cls, columns: Columns) -> "Blend":
        numeric = len(columns.numeric)
        metric = Metric.even(len(columns.names) + numeric)
        return cls(Stack.start(np.array(PRIOR_TRUST)), metric, ResidualLog.empty(numeric))

    def predict(self, values: Floats, context: Context) -> Floats:
        assert self.voters
        none, taught = np.zeros(len(values), dtype=bool), np.full(len(values), UNLABELED)
        extended = self.voters.averages.extend(values, none)
        votes = self._vote(extended, taught, none, context.classes)
        return self.stack.combine(votes, taught, np.ones(len(values))).probabilities

    def answer(
        self, values: Floats, labels: Ints, times: Floats, weights: Floats, context: Context
    ) -> Answers:
        """Predict each row, then learn from it."""
        assert self.voters
        is_target = labels == UNLABELED
        extended = self.voters.averages.extend(values, is_target)
        taught = labels
        if len(rows := (~is_target).nonzero()[0]):
            self.residual_log = self.residual_log.added(
                context.count + rows, extended[rows, values.shape[1] :]
            )
            taught = np.where(times >= self.voters.current_from, labels, UNLABELED)
        votes = self._vote(extended, taught, is_target, context.classes)
        return self.stack.combine(votes, taught, weights)

    def train(self, training: TrainingSet, context: Context, learner: Any) -> None:
        space, source, weights = training
        earlier, rng = self.voters, context.random(_PURPOSE)
        self.residual_log = self.residual_log.aligned(source.arrivals)
        residuals = self.residual_log.residuals
        full = space.joined(telling_residuals(space, source, residuals))
        points = full.points(np.concatenate([source.values, residuals], axis=1))
        self._regrow(full, points, training, context, rng)

        # The forest learns from the whole window; distances cost more, so they use half.
        rows = newest(source.labels, context.settings.source_rows // 2).nonzero()[0]
        points, labels, weights = points[rows], source.labels[rows], weights[rows]
        ages = (len(source) - 1 - rows) / context.settings.source_rows
        self.metric.learn(full, points, ages, labels, context.new_source)
        stretched = self.metric.stretch(full)
        points *= stretched.stretches.astype(np.float32)
        targets = stretched[: len(space)].points(context.target.last(LINKED_ROWS).values)
        fading = weights * 0.5 ** (ages / _LOGISTIC_HALF_LIFE)
        self.voters = Voters(
            averages=MovingAverages.of(
                space, context.numeric, earlier.averages if earlier else None
            ),
            space=stretched,
            neighbours=Neighbours.of(points, labels, self.metric.handicaps(ages)),
            propagation=Propagation.of(targets, earlier.propagation if earlier else None),
            logistic=Logistic.fit(points, labels, fading, rng),
            current_from=float(source.times[-_CURRENT_ROWS:].min()),
        )

    def forget(self) -> None:
        self.forests, self.voters = [], None

    def _regrow(
        self,
        space: Space,
        points: Singles,
        training: TrainingSet,
        context: Context,
        rng: np.random.Generator,
    ) -> None:
        """Replace the oldest forests, so that the forest turns over as fast as the window."""
        size = context.settings.ensemble_size
        owed, self.forests_owed = divmod(
            self.forests_owed + size * context.new_source / len(points), 1
        )
        weights = training.weights ** tempering_power(training.weights, _TREE_EFFECTIVE_SHARE)
        for _ in range(min(max(int(owed), size - len(self.forests)), size)):
            forest = Forest.grow(space, points, training.source.labels, weights, rng)
            self.forests = [*self.forests, forest][-size:]

    def _vote(self, extended: Floats, taught: Ints, joins: Flags, classes: int) -> Singles:
        """Voters by rows by classes. Each row is learned only after its own votes."""
        assert self.voters
        votes = np.zeros((len(PRIOR_TRUST), len(extended), classes), np.float32)
        latest, grown = votes[LATEST], votes[GROWN]
        for forest in self.forests:
            forest.vote(extended, taught, latest, grown)
        votes *= np.float32(1 / (TREES * len(self.forests)))
        points = self.voters.space.points(extended)
        labels, distances = self.voters.neighbours.vote(points, taught, votes[NEIGHBOURS])
        self.voters.propagation.vote(points, labels, distances, joins, votes[PROPAGATION])
        self.voters.logistic.vote(points, votes[LOGISTIC])
        return votes
