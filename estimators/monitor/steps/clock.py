"""A stream's own clock, which one odd time does not move."""

import math

from densiflow.estimators.monitor.steps.records import clip, larger, smaller, step

MINUTE, HOUR, DAY, WEEK = 60.0, 3600.0, 86_400.0, 604_800.0
# A time this many steps ahead, or any way back, counts only once the next one agrees.
JUMP = 8.0
STEP_RATE = 1 / 64
# The step is the shortest of this many first gaps, so that an odd one does not set it.
FIRST_GAPS = 4
# Beyond this a float64 no longer resolves seconds well.
LATEST = 1e15


class Clock:
    time: float
    # Whether any value had a time. If none has, values are a minute apart.
    timed: bool
    # The usual seconds between values, and how many gaps that is from.
    step: float
    gaps: int
    # The seconds since the last value.
    elapsed: float
    # The latest value's time if that is in doubt, or else NaN.
    claimed: float


@step
def tick(clock: Clock, time: float) -> float:
    """Moves on to the next value, whose time may be NaN. Returns the time that it claims."""
    claimed, clock.claimed = clock.claimed, math.nan
    clock.elapsed = clock.step if clock.gaps else MINUTE
    if math.isnan(time):
        clock.time += clock.elapsed
        return clock.time
    time = clip(time, -LATEST, LATEST)
    if not clock.timed:
        clock.time, clock.timed = time, True
        return time
    gap = time - clock.time
    follows = gap >= 0 and (gap <= JUMP * clock.step or not clock.gaps)
    if (claimed - clock.time) * gap > 0 and time >= claimed:  # This time agrees with the last.
        _learn_gap(clock, claimed - clock.time + clock.elapsed)
        clock.time, gap = claimed, time - claimed
        follows = gap <= JUMP * clock.step
    if not follows:
        clock.claimed = time
        clock.time += clock.elapsed if gap > 0 else 0.0
        return time
    _learn_gap(clock, gap)
    clock.time, clock.elapsed = time, gap
    return time


@step
def _learn_gap(clock: Clock, gap: float) -> None:
    if gap <= 0:
        return
    clock.gaps += 1
    if clock.gaps <= FIRST_GAPS:
        clock.step = gap if clock.gaps == 1 else smaller(gap, clock.step)
        return
    clock.step += larger(1 / clock.gaps, STEP_RATE) * (smaller(gap, JUMP * clock.step) - clock.step)
