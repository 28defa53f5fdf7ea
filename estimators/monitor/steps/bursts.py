"""Whether a stream's errors come in bursts.

Independent errors have a tail, and its far end is healthy. Where errors come in bursts, the
largest are past incidents, and a tail fitted through them would hide the next one.
"""

import math

from densiflow.estimators.monitor.steps.records import clip, larger, smaller, step

# Errors count up to this many spreads, so that a wild one makes no correlation.
LARGEST_OFFSET, LARGEST_SIZE = 2.0, 3.0
# Sizes are compared with a moving average of the last few.
SIZE_RATE = 0.3
# Burstiness is this many times each correlation, up to 1, less what chance gives. That is a
# constant, and a part that falls with the square root of the number of runs.
DRIFT_WEIGHT, CLUSTER_WEIGHT = 11.0, 4.0
CHANCE_BURSTINESS, YOUNG_BURSTINESS = 0.15, 0.4
# Offsets as correlated as this are a random walk, and no bursts.
RANDOM_WALK = 0.96


class Correlation:
    """That of a series with a moving average of its past, over the series' variance."""

    past: float
    mean: float
    square: float
    product: float


class Bursts:
    # Of the baseline's errors, and of the sizes of the forecast's.
    drift: Correlation
    cluster: Correlation


@step
def add(bursts: Bursts, offset: float, size: float, rate: float) -> None:
    """Both are in spreads."""
    _add(bursts.drift, clip(offset, -LARGEST_OFFSET, LARGEST_OFFSET), rate, 1.0)
    _add(bursts.cluster, smaller(size, LARGEST_SIZE), rate, SIZE_RATE)


@step
def burstiness(bursts: Bursts, runs: int) -> float:
    """From 0 for independent errors to 1."""
    drift = _value(bursts.drift)
    drift = smaller(drift, larger(RANDOM_WALK - drift, 0.0))
    found = DRIFT_WEIGHT * drift + CLUSTER_WEIGHT * _value(bursts.cluster)
    return clip(found - CHANCE_BURSTINESS - YOUNG_BURSTINESS / math.sqrt(runs), 0.0, 1.0)


@step
def _add(correlation: Correlation, value: float, rate: float, past_rate: float) -> None:
    correlation.mean += rate * (value - correlation.mean)
    correlation.square += rate * (value * value - correlation.square)
    correlation.product += rate * (value * correlation.past - correlation.product)
    correlation.past += past_rate * (value - correlation.past)


@step
def _value(correlation: Correlation) -> float:
    mean = correlation.mean * correlation.mean
    return (correlation.product - mean) / larger(correlation.square - mean, 1e-3)
