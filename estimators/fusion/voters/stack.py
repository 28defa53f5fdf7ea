"""How far to trust each voter: a softmax over their votes, learned from each source row."""

import numpy as np
from msgspec import Struct

from densiflow.estimators.fusion.arrays import Floats, Ints, Singles, compiled
from densiflow.estimators.fusion.context import Answers

# Per source row, so the trust rests on about the last thousand.
_DECAY = 0.999
_PRIOR_STRENGTH = 2.0
_SWEEPS = 4
# Confidence is the mean vote of the first voters, whose votes are shares of nearby labels.
_WITNESSES = 2


class Stack(Struct, frozen=True):
    """Online Newton steps on the weighted log loss, which is kept as a fading quadratic."""

    prior: Floats
    trust: Floats
    loss: Floats
    """Per voter: a row of the quadratic's curvature, then its linear term."""

    @classmethod
    def start(cls, prior: Floats) -> "Stack":
        return cls(prior, prior.copy(), np.zeros((len(prior), len(prior) + 1)))

    def combine(self, votes: Singles, taught: Ints, weights: Floats) -> Answers:
        """From votes of voters by rows by classes; a row with a class in `taught` then teaches."""
        rows = len(taught)
        answers = Answers(np.empty(votes.shape[1:]), np.empty(rows, np.int64), np.empty(rows))
        _combine(votes, taught, weights, self.prior, self.trust, self.loss, *answers)
        return answers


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
    votes: Singles,
    taught: Ints,
    weights: Floats,
    prior: Floats,
    trust: Floats,
    loss: Floats,
    probabilities: Floats,
    predicted: Ints,
    confidences: Floats,
) -> None:
    voters, rows, classes = votes.shape
    roots = np.empty((voters, classes))
    for row in range(rows):
        best, support = 0, 0.0
        for label in range(classes):
            score = 0.0
            for voter in range(voters):
                # The root lets a small vote for a rare class count.
                roots[voter, label] = np.sqrt(votes[voter, row, label])
                score += trust[voter] * roots[voter, label]
            probabilities[row, label] = score
        softmax(probabilities[row : row + 1])
        for label in range(classes):
            if probabilities[row, label] > probabilities[row, best]:
                best = label
        for voter in range(_WITNESSES):
            support += votes[voter, row, best] / _WITNESSES
        predicted[row], confidences[row] = best, support
        if taught[row] >= 0:
            _learn(roots, probabilities[row], taught[row], weights[row], prior, trust, loss)


@compiled
def _learn(
    roots: Floats,
    probabilities: Floats,
    truth: int,
    weight: float,
    prior: Floats,
    trust: Floats,
    loss: Floats,
) -> None:
    voters, classes = roots.shape
    for voter in range(voters):
        expected = 0.0
        for label in range(classes):
            expected += probabilities[label] * roots[voter, label]
        for label in range(classes):
            roots[voter, label] -= expected
    for voter in range(voters):
        linear = roots[voter, truth]
        for other in range(voters):
            curvature = 0.0
            for label in range(classes):
                curvature += probabilities[label] * roots[voter, label] * roots[other, label]
            loss[voter, other] = _DECAY * loss[voter, other] + weight * curvature
            linear += curvature * trust[other]
        loss[voter, voters] = _DECAY * loss[voter, voters] + weight * linear
    # Gauss-Seidel toward the minimum among trusts that are not negative.
    for _ in range(_SWEEPS):
        for voter in range(voters):
            slope = _PRIOR_STRENGTH * (trust[voter] - prior[voter]) - loss[voter, voters]
            for other in range(voters):
                slope += loss[voter, other] * trust[other]
            trust[voter] = max(trust[voter] - slope / (loss[voter, voter] + _PRIOR_STRENGTH), 0.0)
