"""How far to trust each voter: a softmax over their scores, learned from each source row."""

from enum import IntEnum
from typing import Annotated, NamedTuple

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
    VALUE_RATES = 5
    BOOSTED_TREES = 6
    LOGISTIC_ODDS = 7
    INTERCEPT = 8


class Prior(NamedTuple):
    trust: Floats
    """Where the trust starts, and what it is drawn back to."""
    strength: float
    fading: float
    """What each source row takes from the weight of the older ones."""
    fading_per_doubt: float
    """And what it takes besides, times the Gini impurity of its probabilities."""


def _by_voter(**trust: float) -> Floats:
    return np.array([trust.get(voter.name.lower(), 0.0) for voter in Voter])


# Without the boosted trees, the trust is quick to move, and rests on the last thousand rows or so.
SHORT = Prior(
    _by_voter(
        latest_leaves=1.7,
        neighbours=1.5,
        grown_leaves=1.0,
        propagation=0.7,
        logistic=1.1,
        value_rates=1.0,
    ),
    strength=2.0,
    fading=0.001,
    fading_per_doubt=0.0,
)
# With them, the others keep this share of the trust that they have earned without.
_KEPT_TRUST = 0.5
_ADDED_TRUST = _by_voter(boosted_trees=1.6, logistic_odds=0.5, value_rates=0.5)
_LEAST_TRUST = _by_voter(intercept=-np.inf)
_SWEEPS = 4


def long_prior(short_trust: Floats) -> Prior:
    """It is steady. A rare class leaves few rows in doubt, so the trust rests on many more."""
    trust = _KEPT_TRUST * short_trust + _ADDED_TRUST
    return Prior(trust, strength=12.0, fading=0.0, fading_per_doubt=0.003)


class Stack(Struct, frozen=True):
    """Online Newton steps on the weighted log loss, which is kept as a fading quadratic."""

    trust: Annotated[Floats, Shape(len(Voter))]
    curvature: Annotated[Floats, Shape(len(Voter), len(Voter))]
    slopes: Annotated[Floats, Shape(len(Voter))]
    """The quadratic's linear terms."""

    @classmethod
    def start(cls, prior: Prior) -> "Stack":
        return cls(prior.trust.copy(), np.zeros((len(Voter), len(Voter))), np.zeros(len(Voter)))

    def combine(self, scores: Singles, taught: Ints, weights: Floats, prior: Prior) -> Floats:
        """From scores of voters by rows by classes; a row with a class in `taught` then teaches."""
        probabilities = np.empty(scores.shape[1:])
        own = self.trust, self.curvature, self.slopes
        _combine(scores, taught, weights, *prior, *own, probabilities)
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
    prior: Floats,
    strength: float,
    fading: float,
    fading_per_doubt: float,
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
        said, doubt = probabilities[row], 1.0
        for label in range(classes):
            doubt -= said[label] * said[label]
        for voter in range(voters):
            expected = 0.0
            for label in range(classes):
                expected += said[label] * scores[voter, row, label]
            for label in range(classes):
                centred[voter, label] = scores[voter, row, label] - expected
        kept = 1 - fading - fading_per_doubt * doubt
        _add_row(centred, said, taught[row], weights[row], kept, trust, curvature, slopes)
        _minimize(curvature, slopes, prior, strength, trust)


@compiled
def _add_row(
    centred: Floats,
    said: Floats,
    truth: int,
    weight: float,
    kept: float,
    trust: Floats,
    curvature: Floats,
    slopes: Floats,
) -> None:
    voters, classes = centred.shape
    for voter in range(voters):
        linear = centred[voter, truth]
        for other in range(voters):
            bend = 0.0
            for label in range(classes):
                bend += said[label] * centred[voter, label] * centred[other, label]
            curvature[voter, other] = kept * curvature[voter, other] + weight * bend
            linear += bend * trust[other]
        slopes[voter] = kept * slopes[voter] + weight * linear


@compiled
def _minimize(
    curvature: Floats, slopes: Floats, prior: Floats, strength: float, trust: Floats
) -> None:
    """Gauss-Seidel, among the allowed trusts."""
    for _ in range(_SWEEPS):
        for voter in range(len(slopes)):
            slope = strength * (trust[voter] - prior[voter]) - slopes[voter]
            for other in range(len(slopes)):
                slope += curvature[voter, other] * trust[other]
            step = slope / (curvature[voter, voter] + strength)
            trust[voter] = max(trust[voter] - step, _LEAST_TRUST[voter])
