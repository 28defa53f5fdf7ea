"""Finds out whether a stream is a counter, and turns a counter into its rate."""

import math

from densiflow.estimators.gleam.numerics import ROUNDING, SMALLEST_WIDTH
from densiflow.estimators.gleam.settings import MAX_MAGNITUDE
from densiflow.estimators.monitor.steps.clock import Clock
from densiflow.estimators.monitor.steps.records import clip, larger, step

# Each rise earns a point. A stream is a counter from this many, until it has fewer than none.
COUNTER_FROM = 10.0
# Later on, as when a flat line starts to ramp up, it takes more.
EARLY, LATE_COUNTER_FROM = 1000, 30.0
RESTART_COST, FALL_COST = 8.0, 24.0
# A counter survives two falls, and a smooth daily swing cannot earn back its evening.
MOST_POINTS, FEWEST_POINTS = 64.0, -2000.0
# A restart falls below half of the last value, or to within this many of the latest rises of 0.
RISES_SINCE_RESTART = 3.0


class Counter:
    is_counter: bool
    points: float
    # The last value, and the last rise.
    value: float
    rise: float


@step
def read(counter: Counter, clock: Clock, value: float, count: int) -> float:
    """The value, or a counter's rise per second. NaN where that is unknown, as at a restart."""
    rise, doubtful = value - counter.value, not math.isnan(clock.claimed)
    if counter.is_counter and doubtful and clock.claimed < clock.time and rise < 0:
        return math.nan  # A late reading.
    restarted = rise < 0 <= value < larger(counter.value / 2, RISES_SINCE_RESTART * counter.rise)
    earned = 1.0 if rise > 0 else 0.0 if rise == 0 else -RESTART_COST if restarted else -FALL_COST
    counter.points = clip(counter.points + earned, FEWEST_POINTS, MOST_POINTS)
    needed = COUNTER_FROM if count < EARLY else LATE_COUNTER_FROM
    counter.is_counter = counter.points >= (0.0 if counter.is_counter else needed)
    counter.value, counter.rise = value, rise if rise > 0 else counter.rise
    if not counter.is_counter:
        return value
    if restarted or doubtful:
        return math.nan
    return clip(rise / _seconds(clock), -MAX_MAGNITUDE, MAX_MAGNITUDE)


@step
def rounding(counter: Counter, clock: Clock) -> float:
    """Differences as small as this are the arithmetic's, not the stream's."""
    size = abs(counter.value) / _seconds(clock) if counter.is_counter else abs(counter.value)
    return larger(ROUNDING * size, SMALLEST_WIDTH)


@step
def _seconds(clock: Clock) -> float:
    if not clock.timed:
        return 1.0
    return clock.elapsed if clock.elapsed > 0 else clock.step if clock.gaps else 1.0
