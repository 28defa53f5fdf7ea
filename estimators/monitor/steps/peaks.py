"""How large a sign of trouble may get, judged by the stream's own earlier peaks.

The largest value of each run of values is a peak. If errors are independent, a power tail through
two high quantiles of the peaks gives the size that is passed only as often as a false alarm may
come. If they come in bursts, the threshold is a multiple of the middling peaks instead, drawn up
towards the highest ones. All sizes are handled as logarithms.
"""

import math
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from densiflow.estimators.monitor.steps.records import larger, smaller, step

RUN, RUNS_REMEMBERED, KEPT = 16, 512, 112
# The quantiles that these shares of the runs pass. While runs are few, they are at these ranks.
MIDDLE_SHARE, NEAR_SHARE, FAR_SHARE = 0.5, 0.2, 0.025
NEAR_RANK, FAR_RANK = 8.0, 2.5
# The tail's exponent starts from this, at the weight of this many peaks, and has a least value.
PRIOR_EXPONENT, PRIOR_PEAKS, LIGHTEST = 0.3, 6.0, 0.125
# With bursts: the threshold's height over a point this share of the way from the middle peak to
# the far one, and its least height over the far one.
BURST_HEIGHT, BURST_SHARE, LEAST_HEIGHT = 1.1, 0.21, 0.24
# With bursts, the threshold moves this share of the way to the second highest and highest peaks.
# A spike's repeat may then fall short, but an outage's makes a streak, which these do not judge.
SECOND_PULL, HIGHEST_PULL = 0.19, 0.95
# The pulls are this share weaker once the memory is full, and this share as strong with no bursts.
PULL_AGEING, CALM_PULL = 0.17, 0.2
# Thresholds are fitted at each of this many first runs, then at every few and after a high peak.
EVERY_RUN_UNTIL, FIT_EVERY = 128, 8


class Peaks:
    size: int
    # The run's largest value so far.
    current: float
    # The far quantile, a size as rare as a false alarm, and the size that is worth an alert.
    ordinary: float
    rare: float
    threshold: float
    # The logarithms of the highest peaks in falling order, and their runs' numbers.
    logs: Annotated[NDArray[np.float32], KEPT]
    runs: Annotated[NDArray[np.uint16], KEPT]


@step
def end_run(
    peaks: Peaks, runs: int, least: float, log_runs_per_alarm: float, burstiness: float
) -> None:
    """Ends run number `runs`. No peak counts as under `least`."""
    if runs % RUN == 0:
        _expire(peaks, runs)
    _insert(peaks, math.log(larger(peaks.current, least)), runs)
    high, peaks.current = peaks.current > peaks.ordinary, 0.0
    if high or runs < EVERY_RUN_UNTIL or runs % FIT_EVERY == 0:
        _fit(peaks, smaller(float(runs), float(RUNS_REMEMBERED)), log_runs_per_alarm, burstiness)


@step
def rescale(peaks: Peaks, factor: float) -> None:
    for place in range(peaks.size):
        peaks.logs[place] += math.log(factor)
    peaks.ordinary, peaks.rare = factor * peaks.ordinary, factor * peaks.rare


@step
def _insert(peaks: Peaks, log: float, run: int) -> None:
    if peaks.size == KEPT and log <= peaks.logs[KEPT - 1]:
        return
    peaks.size += peaks.size < KEPT
    place = peaks.size - 1
    while place > 0 and peaks.logs[place - 1] < log:
        peaks.logs[place], peaks.runs[place] = peaks.logs[place - 1], peaks.runs[place - 1]
        place -= 1
    peaks.logs[place], peaks.runs[place] = log, run & 0xFFFF


@step
def _expire(peaks: Peaks, run: int) -> None:
    size = 0
    for place in range(peaks.size):
        peaks.logs[size], peaks.runs[size] = peaks.logs[place], peaks.runs[place]
        size += (run - peaks.runs[place]) & 0xFFFF < RUNS_REMEMBERED
    peaks.size = size


@step
def _fit(peaks: Peaks, runs: float, log_runs_per_alarm: float, burstiness: float) -> None:
    near = smaller(larger(NEAR_SHARE * runs, NEAR_RANK), float(peaks.size))
    far = smaller(larger(FAR_SHARE * runs, FAR_RANK), near)
    at_far, between = _at_rank(peaks, far), near - far
    slope = (at_far - _at_rank(peaks, near)) / math.log(near / far) if between > 0 else 0.0
    exponent = (between * slope + PRIOR_PEAKS * PRIOR_EXPONENT) / (between + PRIOR_PEAKS)
    reach = larger(log_runs_per_alarm + math.log(far / runs), 0.0)
    by_tail = at_far + larger(exponent, LIGHTEST) * reach

    at_middle = _at_rank(peaks, larger(MIDDLE_SHARE * runs, 1.0))
    by_size = at_middle + BURST_SHARE * (at_far - at_middle) + BURST_HEIGHT
    by_size = larger(by_size, at_far + LEAST_HEIGHT)

    log = by_tail + burstiness * smaller(by_size - by_tail, 0.0)
    pull = CALM_PULL + (1 - CALM_PULL) * burstiness * (1 - PULL_AGEING * runs / RUNS_REMEMBERED)
    log += pull * SECOND_PULL * larger(_at_rank(peaks, 2.0) - log, 0.0)
    log += pull * HIGHEST_PULL * larger(_at_rank(peaks, 1.0) - log, 0.0)
    peaks.ordinary, peaks.rare = math.exp(at_far), math.exp(log)


@step
def _at_rank(peaks: Peaks, rank: float) -> float:
    """The highest peak has rank 1. Ranks past those that are kept give the last."""
    if rank >= peaks.size:
        return float(peaks.logs[peaks.size - 1])
    whole = int(rank)
    above, below = peaks.logs[whole - 1], peaks.logs[whole]
    return float(above + (rank - whole) * (below - above))
