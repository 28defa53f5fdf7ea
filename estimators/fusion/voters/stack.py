"""How far to trust each voter: a softmax over their scores, learned from each source row."""

from enum import IntEnum
from typing import Annotated

import numpy as np
from msgspec import Struct

from densiflow.estimators.fusion.arrays import Floats, Ints, Singles, compiled
from densiflow.estimators.stored import Shape


class Voter(IntEnum):
    """The first five score a class by the root of its votes, and the rest by its log odds."""

    LATEST_LEAVES = 0
    NEIGHBOURS = 1
    GROWN_LEAVES = 2
    PROPAGATION = 3
    LOGISTIC = 4
    CLASS_SHARES = 5
    BOOSTED_TREES = 6
    VALUE_RATES = 7


# Where the trust starts, and what it is drawn back to.
PRIOR_TRUST = {
    Voter.LATEST_LEAVES: 1.7,
    Voter.NEIGHBOURS: 1.5,
    Voter.GROWN_LEAVES: 1.0,
    Voter.PROPAGATION: 0.7,
    Voter.LOGISTIC: 1.1,
    Voter.CLASS_SHARES: 0.0,
    Voter.BOOSTED_TREES: 0.3,
    Voter.VALUE_RATES: 0.7,
}
_PRIOR = np.array([PRIOR_TRUST[voter] for voter in Voter])
# The shares stand in for an intercept, which may have either sign.
_LEAST_TRUST = np.array([-np.inf if voter is Voter.CLASS_SHARES else 0 for voter in Voter])
# Per source row, so the trust rests on about the last thousand.
_FADING = 0.001
# A row that was less in doubt than this teaches little, and so fades the older rows less.
_FULL_DOUBT = 0.3
_PRIOR_STRENGTH = 2.0
_SWEEPS = 4


class Stack(Struct, frozen=True):
    """Online Newton steps on the weighted log loss, which is kept as a fading quadratic."""

    trust: Annotated[Floats, Shape(len(Voter))]
    curvature: Annotated[Floats, Shape(len(Voter), len(Voter))]
    slopes: Annotated[Floats, Shape(len(Voter))]
    """The quadratic's linear terms."""

    @classmethod
    def start(cls) -> "Stack":
        return cls(_PRIOR.copy(), np.zeros((len(Voter), len(Voter))), np.zeros(len(Voter)))

    def combine(self, scores: Singles, taught: Ints, weights: Floats) -> Floats:
        """From scores of voters by rows by classes; a row with a class in `taught` then teaches."""
        probabilities = np.empty(scores.shape[1:])
        _combine(scores, taught, weights, self.trust, self.curvature, self.slopes, probabilities)
        return probabilities


@compiled
def softmax(scores: Floats) -> None:
    """Row by row, in place."""
    for row in range(len(scores)):
        highest, total = -np.inf, 0.0
        for label in range(scores.shape[1]):
            highest = max(highest, scores[row, label])
        for label in range(scores.shape[1]):
            scores[row, label] = np.exp(scores[row, label] - highest)
            total += scores[row, label]
        for label in range(scores.shape[1]):
            scores[row, label] /= total


@compiled
def _combine(
    scores: Singles,
    taught: Ints,
    weights: Floats,
    trust: Floats,
    curvature: Floats,
    slopes: Floats,
    probabilities: Floats,
) -> None:
    voters, rows, classes = scores.shape
    centred = np.empty((voters, classes))
    for row in range(rows):
        for label in range(classes):
            total = 0.0
            for voter in range(voters):
                total += trust[voter] * scores[voter, row, label]
            probabilities[row, label] = total
        softmax(probabilities[row : row + 1])
        if taught[row] < 0:
            continue
        for voter in range(voters):
            expected = 0.0
            for label in range(classes):
                expected += probabilities[row, label] * scores[voter, row, label]
            for label in range(classes):
                centred[voter, label] = scores[voter, row, label] - expected
        _learn(centred, probabilities[row], taught[row], weights[row], trust, curvature, slopes)


@compiled
def _learn(
    centred: Floats,
    probabilities: Floats,
    truth: int,
    weight: float,
    trust: Floats,
    curvature: Floats,
    slopes: Floats,
) -> None:
    voters, classes = centred.shape
    doubt = 1.0
    for label in range(classes):
        doubt -= probabilities[label] * probabilities[label]
    kept = 1 - _FADING * doubt / _FULL_DOUBT
    for voter in range(voters):
        linear = centred[voter, truth]
        for other in range(voters):
            bend = 0.0
            for label in range(classes):
                bend += probabilities[label] * centred[voter, label] * centred[other, label]
            curvature[voter, other] = kept * curvature[voter, other] + weight * bend
            linear += bend * trust[other]
        slopes[voter] = kept * slopes[voter] + weight * linear
    # Gauss-Seidel toward the minimum among the allowed trusts.
    for _ in range(_SWEEPS):
        for voter in range(voters):
            slope = _PRIOR_STRENGTH * (trust[voter] - _PRIOR[voter]) - slopes[voter]
            for other in range(voters):
                slope += curvature[voter, other] * trust[other]
            step = slope / (curvature[voter, voter] + _PRIOR_STRENGTH)
            trust[voter] = max(trust[voter] - step, _LEAST_TRUST[voter])
