"""How large each sign of trouble may get, judged by the stream's own earlier peaks.

For each sign and side, the largest value of each run of values is a peak. A power tail through two
high quantiles of the peaks gives the size that is passed only as often as a false alarm may come.
Quantiles, unlike the maximum, are not moved by a few past incidents.
"""

import math
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from densiflow.estimators.monitor.steps.records import clip, larger, smaller, step

RUN, RUNS_REMEMBERED, KEPT = 16, 512, 112
# The tail goes through the peaks that these shares of the runs pass, at these ranks or lower.
NEAR_SHARE, FAR_SHARE = 0.2, 0.03
NEAR_RANK, FAR_RANK = 8.0, 3.0
# The tail's exponent starts from this, at the weight of this many peaks, and stays within limits.
PRIOR_EXPONENT, PRIOR_PEAKS = 0.2, 6.0
LIGHTEST, HEAVIEST = 0.08, 0.35
# The threshold moves this share of the way to the highest and second highest peaks above it.
HIGHEST_PULL, SECOND_PULL = 0.3, 0.5


class Peaks:
    size: int
    # The run's largest value so far.
    current: float
    # A size that is ordinary, one as rare as a false alarm, and the one that is worth an alert.
    ordinary: float
    rare: float
    threshold: float
    # The logarithms of the highest peaks in falling order, and their runs' numbers.
    logs: Annotated[NDArray[np.float32], KEPT]
    runs: Annotated[NDArray[np.uint16], KEPT]


@step
def end_run(peaks: Peaks, runs: int, least: float, log_runs_per_alarm: float) -> None:
    """Ends run number `runs`. No peak counts as under `least`."""
    if runs % RUN == 0:
        _expire(peaks, runs)
    _insert(peaks, math.log(larger(peaks.current, least)), runs)
    peaks.current = 0.0
    if runs < RUNS_REMEMBERED // 4 or runs % 4 == 0:
        _fit_tail(peaks, smaller(float(runs), float(RUNS_REMEMBERED)), log_runs_per_alarm)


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
def _fit_tail(peaks: Peaks, runs: float, log_runs_per_alarm: float) -> None:
    near = smaller(larger(NEAR_SHARE * runs, NEAR_RANK), float(peaks.size))
    far = smaller(larger(FAR_SHARE * runs, FAR_RANK), near)
    at_far = _at_rank(peaks, far)
    # In a power tail, each gap between ranked logarithms, times its rank, estimates the exponent.
    seen = near - far
    slope = (at_far - _at_rank(peaks, near)) / math.log(near / far) if seen > 0 else 0.0
    exponent = (seen * slope + PRIOR_PEAKS * PRIOR_EXPONENT) / (seen + PRIOR_PEAKS)
    reach = larger(log_runs_per_alarm + math.log(far / runs), 0.0)
    log = at_far + clip(exponent, LIGHTEST, HEAVIEST) * reach
    log += SECOND_PULL * larger(_at_rank(peaks, 2.0) - log, 0.0)
    log += HIGHEST_PULL * larger(peaks.logs[0] - log, 0.0)
    peaks.ordinary, peaks.rare = math.exp(at_far), math.exp(log)


@step
def _at_rank(peaks: Peaks, rank: float) -> float:
    """The highest peak has rank 1."""
    if rank >= peaks.size:
        return float(peaks.logs[peaks.size - 1])
    whole = int(rank)
    return float(
        peaks.logs[whole - 1] + (rank - whole) * (peaks.logs[whole] - peaks.logs[whole - 1])
    )
