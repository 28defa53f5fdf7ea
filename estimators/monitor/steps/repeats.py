"""How a stream's values follow each other: the finest step between them, and runs of equal ones."""

import math

from densiflow.estimators.monitor.steps.records import clip, larger, smaller, step

# A change is an event, and no step of the data, while there have been fewer than this many, and
# they have come under once in this many values.
FEW_CHANGES, RARE_CHANGE = 6, 500
CHANGE_RATE = 1 / 1000
# Only a stream whose values change this often can freeze. It has, after this many equal values and
# this many times its second longest run of them.
LIVELY, SHORTEST_FREEZE, LONGER = 0.3, 12.0, 4.0
# How often they change is known from this many changes.
LIVELY_CHANGES = 32
# Old runs shrink by this share with each change.
RUN_FADING = 2e-5
SHARE_RATE, LEAST_SHARE = 0.1, 0.002


class Repeats:
    last: float
    # The smallest change so far, or 0 before any.
    grain: float
    count: int
    changes: int
    # The share of values that differ from the one before, as of the latest change.
    liveliness: float
    # The latest values that equal the one before, and the two longest such runs.
    run: int
    longest: float
    second_longest: float
    # The share of the density that goes to one more equal value, after two.
    share: float


@step
def add(repeats: Repeats, value: float, rounding: float) -> None:
    change, repeats.last = abs(value - repeats.last), value
    repeats.count += 1
    if repeats.count == 1:
        return
    if change <= rounding:
        repeats.run += 1
        return
    repeats.changes += 1
    repeats.grain = smaller(repeats.grain, change) if repeats.grain else change
    # A freeze counts for no more than the longest run before it, so that its repeat alerts too.
    second = larger(repeats.second_longest, smaller(float(repeats.run), repeats.longest))
    values = 1 + smaller(float(repeats.run), second + SHORTEST_FREEZE)
    rate = smaller(values * larger(1 / repeats.count, CHANGE_RATE), 1.0)
    repeats.liveliness += rate * (1 / values - repeats.liveliness)
    repeats.second_longest = second * (1 - RUN_FADING)
    repeats.longest = larger(repeats.longest, float(repeats.run)) * (1 - RUN_FADING)
    repeats.run = 0


@step
def mix(repeats: Repeats, value: float, density: float) -> float:
    """The density, given that a value which has just repeated may well do so again."""
    if not repeats.run or not repeats.grain:
        return density
    share = clip(repeats.share, LEAST_SHARE, 1 - LEAST_SHARE)
    again = share / repeats.grain if abs(value - repeats.last) < repeats.grain / 2 else 0.0
    mixed = again + (1 - share) * density
    repeats.share = share + SHARE_RATE * (again / mixed - share)
    return mixed


@step
def usual_step(repeats: Repeats) -> float:
    """The step by which healthy values may differ at the least, as counts do by 1."""
    rare = repeats.changes < FEW_CHANGES and (repeats.changes + 1) * RARE_CHANGE < repeats.count
    return 0.0 if rare else repeats.grain


@step
def frozenness(repeats: Repeats, false_alarm_every: float) -> float:
    """The run of equal values, over the length at which it is worth an alert."""
    if (
        repeats.run < SHORTEST_FREEZE
        or repeats.liveliness < LIVELY
        or repeats.changes < LIVELY_CHANGES
    ):
        return 0.0
    by_chance = math.log(false_alarm_every) / -math.log(larger(1 - repeats.liveliness, 1e-9))
    usual = larger(LONGER * repeats.second_longest, 2 * by_chance)
    return repeats.run / larger(usual, SHORTEST_FREEZE)
