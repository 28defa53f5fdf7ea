"""Tests of a stream's latest rows against its own past. Each gives a p-value."""

import math
from typing import NamedTuple

import numpy as np

from densiflow.estimators.fusion.arrays import Flags, Floats, Ints, Singles, compiled
from densiflow.estimators.fusion.kernel import by_axis, squared_distances

_BATCHES = 100
_RECENT_SHARE = 0.25
# Rows just before the recent ones are left out: a shift that began there would pass for a wander.
_EARLIER_SHARE = 0.6
_CUTS = 8
_SCORES = 4
# Batch means this strongly correlated cannot be told from a random walk.
_WANDERING = 0.6
_EXPECTED_DEVIATIONS = 3.0

_RECENT_ERRORS = (15, 25, 50, 100)
_EARLIER_ERRORS = 500
_FEWEST_EARLIER_ERRORS = 60

_LEAST_LEAD = 0.15
_LEAD_DEVIATIONS = 2.0


class Shift(NamedTuple):
    p_values: Floats
    """Per feature, already multiplied by the number of tests made."""
    recent: int
    earlier: int


class ErrorRise(NamedTuple):
    p_value: float
    recent: int
    error_now: float
    error_before: float


def feature_shift(values: Floats) -> Shift:
    """Whether any feature's level, spread, common values or gaps differ in the last quarter.

    The scores are ranks, so units and wild values do not matter. Their variance allows for
    autocorrelation, which would otherwise make every slow wander look like a shift.
    """
    size = -(-len(values) // _BATCHES)
    batches = len(values) // size
    values = values[len(values) - batches * size :]
    sums = np.zeros((batches, _SCORES, values.shape[1]), np.float32)
    cuts = values[np.arange(1, 2 * _CUTS, 2) * len(values) // (2 * _CUTS)]
    _sum_scores(values, cuts, size, sums)
    earlier, recent = round(_EARLIER_SHARE * batches), round(_RECENT_SHARE * batches)
    compared = np.concatenate([sums[:earlier], sums[-recent:]])
    z = np.empty(_SCORES * values.shape[1])
    _contrast(compared.reshape(earlier + recent, -1), recent, z)
    tests = np.count_nonzero(z >= 0)
    strongest = z.reshape(_SCORES, -1).max(axis=0)
    p_values = np.ones(len(strongest))
    for feature in np.flatnonzero(strongest > 2):
        means = values[:, feature].reshape(batches, size).mean(axis=1)
        deviate = min(strongest[feature], _beyond_a_walk(means, earlier, recent))
        p_values[feature] = min(tests * math.erfc(deviate / math.sqrt(2)), 1.0)
    return Shift(p_values, recent * size, earlier * size)


def _beyond_a_walk(means: Floats, earlier: int, recent: int) -> float:
    """If a feature's batch means wander, their shift as a deviate of a random walk; else infinite.

    A wander slower than the rows compared never shows its whole variance among them.
    """
    steps, spread = np.diff(means[:earlier]), means[:earlier] - means[:earlier].mean()
    if not 0 < steps @ steps < 2 * (1 - _WANDERING) * (spread @ spread):
        return math.inf
    # A step between two batches' means has two thirds of the variance that a batch adds.
    variance = 1.5 * (steps @ steps) / len(steps) * (len(means) - 2 * (earlier + recent) / 3)
    return float(abs(means[-recent:].mean() - means[:earlier].mean()) / np.sqrt(variance))


def error_rise(wrong: Flags) -> ErrorRise | None:
    """The most surprising rise in errors over the last few rows, by a likelihood ratio."""
    rises = []
    for recent in _RECENT_ERRORS:
        earlier = wrong[:-recent][-_EARLIER_ERRORS:]
        if len(earlier) < _FEWEST_EARLIER_ERRORS:
            break
        now, before = np.count_nonzero(wrong[-recent:]), np.count_nonzero(earlier)
        if now / recent <= before / len(earlier):
            continue
        pooled = _log_likelihood(now + before, recent + len(earlier))
        gain = _log_likelihood(now, recent) + _log_likelihood(before, len(earlier)) - pooled
        # Errors that come in runs are fewer independent facts.
        rate = before / len(earlier)
        repeats = np.count_nonzero(earlier[1:] & earlier[:-1]) / (before + 1)
        correlation = max((repeats - rate) / (1 - rate), 0.0)
        gain *= (1 - correlation) / (1 + correlation)
        p_value = len(_RECENT_ERRORS) * math.erfc(math.sqrt(max(gain, 0.0))) / 2
        rises.append(ErrorRise(p_value, recent, now / recent, rate))
    return min(rises, default=None)


def errors_were_expected(wrong: Flags, confidences: Floats) -> bool:
    """Whether the model's own doubt explains these errors, as when rows linger at a boundary."""
    excess = np.count_nonzero(wrong) - (1 - confidences).sum()
    return bool(excess < _EXPECTED_DEVIATIONS * np.sqrt(confidences @ (1 - confidences) + 1))


def older_rows_mislead(points: Singles, labels: Ints, recent: int) -> bool:
    """Whether the recent rows' nearest neighbours label them better without the older rows.

    Errors also rise when rows get harder or move elsewhere, and then the older are worth keeping.
    """
    distances = squared_distances(points[-recent:], by_axis(points))
    among_recent, own = distances[:, -recent:], labels[-recent:]
    np.fill_diagonal(among_recent, np.inf)
    alone = own[among_recent.argmin(axis=1)] == own
    together = labels[distances.argmin(axis=1)] == own
    lead, disputes = int(alone.sum() - together.sum()), int((alone != together).sum())
    return lead >= max(_LEAST_LEAD * recent, _LEAD_DEVIATIONS * math.sqrt(disputes))


def _log_likelihood(errors: int, rows: int) -> float:
    return sum(count * math.log(count / rows) for count in (errors, rows - errors) if count)


@compiled
def _sum_scores(values: Floats, cuts: Floats, size: int, sums: Singles) -> None:
    """Score each value against a few of its feature's own values, and sum by batch."""
    scores = np.empty((_SCORES, values.shape[1]), np.float32)
    for row in range(len(values)):
        batch = row // size
        for feature in range(values.shape[1]):
            value, above, below = values[row, feature], 0.0, 0.0
            for cut in range(_CUTS):
                above += 1.0 if value > cuts[cut, feature] else 0.0
                below += 1.0 if value < cuts[cut, feature] else 0.0
            scores[0, feature], scores[1, feature] = above - below, abs(above - below)
            scores[2, feature], scores[3, feature] = above + below, 1.0 if value != value else 0.0
        for score in range(_SCORES):
            for feature in range(values.shape[1]):
                sums[batch, score, feature] += scores[score, feature]


@compiled
def _contrast(sums: Singles, recent: int, z: Floats) -> None:
    """Per column, the last batches against the earlier as a normal deviate; -1 if constant."""
    earlier = len(sums) - recent
    for column in range(sums.shape[1]):
        before = now = 0.0
        for batch in range(earlier):
            before += sums[batch, column]
        for batch in range(earlier, len(sums)):
            now += sums[batch, column]
        before, now = before / earlier, now / recent
        squares = products = last = 0.0
        for batch in range(earlier):
            residual = sums[batch, column] - before
            squares, products, last = (
                squares + residual * residual,
                products + residual * last,
                residual,
            )
        recent_squares = 0.0
        for batch in range(earlier, len(sums)):
            recent_squares += (sums[batch, column] - now) * (sums[batch, column] - now)
        gap = (now - before) * (now - before) * earlier * recent / len(sums)
        if squares + recent_squares + gap == 0:
            z[column] = -1
            continue
        correlation = max(products / (squares + 1e-9), 0.0)
        # The estimate from a short series is too low by about this much.
        correlation = min(correlation + (1 + 4 * correlation) / earlier, 0.97)
        inflation = (1 + correlation) / (1 - correlation)
        # A rare value may be absent from the earlier rows; the pooled variance still sees it.
        variance = max(inflation * squares / earlier, (squares + recent_squares + gap) / len(sums))
        # From Student's t to a normal deviate, the variance being worth this many batches.
        freedom = earlier / inflation
        z[column] = np.sqrt(freedom * np.log1p(gap / (variance * freedom)))
