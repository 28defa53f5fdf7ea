"""Decides, value by value, whether an incident begins, is announced, or is over."""

import math

from densiflow.estimators.monitor.steps import (
    forecast,
    incidents,
    peaks,
    ranks,
    repeats,
    seasons,
    signs,
)
from densiflow.estimators.monitor.steps.clock import DAY, JUMP
from densiflow.estimators.monitor.steps.incidents import DEPARTURE, DISTRIBUTION, FROZEN, SPIKE
from densiflow.estimators.monitor.steps.layout import (
    ACCEPTED,
    OPENED,
    RECOVERED,
    Grown,
    Score,
    Stream,
    Work,
)
from densiflow.estimators.monitor.steps.records import clip, larger, smaller, step
from densiflow.estimators.monitor.steps.signs import ABOVE, BELOW, OFFSET, SHORT_MEAN, UNREST

# Two more signs, which no peaks judge.
SHIFT, FREEZE = signs.SIGNS, signs.SIGNS + 1
# A weekday that has not been seen may differ from the others by this share of the day's swing,
# and by this share of the height above the day's trough.
NEW_WEEKDAY_SWING, NEW_WEEKDAY_HEIGHT = 0.3, 0.3
# A season's sharp rise may be off by this share.
SEASON_LEEWAY = 0.25
# An incident is over after this many calm values in a row, or these if it took many to notice.
CALM_VALUES, CALM_VALUES_IF_SLOW = 10.0, 24.0
CALM_SIZE = 1.0
# However few values a stream has in a day, a new normal takes this many.
FEWEST_TO_ACCEPT = 16
# A new normal is learnt as fast as by a stream of this age.
RENEWED_AGE = 4
MOST_SEVERE = 1e6


@step
def watch(stream: Stream, grown: Grown, work: Work, score: Score) -> None:
    incident, verdict, clock = stream.incident, work.verdict, stream.clock
    # A random walk strays further over a gap.
    gap = work.time - clock.time + clock.elapsed
    steps_apart = math.sqrt(gap / clock.step) if clock.gaps and gap > 2 * clock.step else 1.0
    signs.measure(grown.signs, work.outlook, work.value, steps_apart)
    signs.judge(grown.signs, work.local_time < grown.first_day_ends, verdict)
    work.leeway = _leeway(stream, grown, work)
    if (
        abs(grown.signs.now[OFFSET]) > work.leeway
        or verdict.severity[BELOW] + verdict.severity[ABOVE] == 0
    ):
        signs.note_peaks(grown.signs)
    else:
        verdict.severity[BELOW] = verdict.severity[ABOVE] = 0.0
    _add_other_signs(stream, grown, work)
    side = ABOVE if verdict.severity[ABOVE] > verdict.severity[BELOW] else BELOW
    if not incident.is_open:
        if verdict.severity[side] < 1 or work.replaying:
            return
        _begin(stream, grown, work, side)
    else:
        incident.lasted += (
            smaller(clock.elapsed, JUMP * clock.step) if clock.gaps else clock.elapsed
        )
        incident.length += 1
    _go_on(stream, grown, work, side)


@step
def _leeway(stream: Stream, grown: Grown, work: Work) -> float:
    shape, outlook, own = work.shape, work.outlook, grown.seasons
    leeway = SEASON_LEEWAY * abs(outlook.baseline - outlook.flat)
    if shape.days and not shape.weeks:
        swing = own.peak - own.trough
        height = clip(shape.daily - own.anchor - own.trough, 0.0, swing)
        leeway += stream.forecast.daily.weight * (
            NEW_WEEKDAY_SWING * swing + NEW_WEEKDAY_HEIGHT * height
        )
    if shape.days == 1 or shape.weeks == 1:  # What was seen once may have been an incident.
        without = (outlook.flat if shape.days == 1 else outlook.daily) - outlook.baseline
        if without * (work.value - outlook.baseline) > 0:
            leeway = larger(leeway, (1 + SEASON_LEEWAY) * abs(without))
    return leeway


@step
def _add_other_signs(stream: Stream, grown: Grown, work: Work) -> None:
    incident, verdict = stream.incident, work.verdict
    if grown.ranks.weight and (not incident.is_open or incident.kind == DISTRIBUTION):
        ranks.add(grown.ranks, work.seen, peaks.RUN, not incident.is_open)
    severity, sign = abs(grown.ranks.shift) / work.rules.shift_threshold, SHIFT
    direction = grown.ranks.shift
    frozenness = repeats.frozenness(stream.repeats, work.rules.false_alarm_every)
    if frozenness >= 1:
        severity, sign, direction = frozenness, FREEZE, grown.signs.now[OFFSET]
    side = ABOVE if direction > 0 else BELOW
    if severity >= 1 and severity > verdict.severity[side]:
        verdict.severity[side], verdict.sign[side] = severity, sign


@step
def _begin(stream: Stream, grown: Grown, work: Work, side: int) -> None:
    incident, sign = stream.incident, work.verdict.sign[side]
    incident.is_open, incident.announced, incident.side, incident.sign = True, False, side, sign
    incident.kind = (
        SPIKE
        if sign <= OFFSET
        else DEPARTURE
        if sign < UNREST
        else FROZEN
        if sign == FREEZE
        else DISTRIBUTION
    )
    earlier = stream.repeats.run if sign == FREEZE else 0
    incident.length, incident.lasted = earlier + 1, earlier * stream.clock.step
    incident.started, incident.local_start = work.time - incident.lasted, work.local_time
    incident.calm, incident.lingering = 0, grown.signs.now[SHORT_MEAN]
    incident.severity = incident.largest_error = 0.0
    incidents.recognize(grown.history, incident, stream.clock.step)


@step
def _go_on(stream: Stream, grown: Grown, work: Work, side: int) -> None:
    incident, verdict, rules = stream.incident, work.verdict, work.rules
    offset = grown.signs.now[OFFSET]
    incident.largest_error = larger(incident.largest_error, abs(offset))
    incident.calm = incident.calm + 1 if _is_calm(stream, grown, work) else 0
    if not (rules.alerts_above if side == ABOVE else rules.alerts_below):
        side = 1 - side
    severity = smaller(verdict.severity[side], MOST_SEVERE)
    if severity > incident.severity:
        incident.severity = severity
        incident.worst.value, incident.worst.expected = (
            work.seen,
            stream.origin + work.outlook.baseline,
        )
        incident.worst.low, incident.worst.high = work.sighting.low, work.sighting.high
    if not incident.announced and _merits_alert(stream, work, offset):
        incident.announced, incident.number = True, incident.number + 1
        if severity and incident.length > 1:
            incident.side = side
        stream.due |= OPENED
    elif incident.calm >= (
        CALM_VALUES if incident.kind in (SPIKE, FROZEN) else CALM_VALUES_IF_SLOW
    ):
        _end(stream, grown, 0.0)
        stream.due |= RECOVERED * incident.announced
    elif incident.lasted >= rules.accept_after_seconds and incident.length > FEWEST_TO_ACCEPT:
        _accept(stream, grown, work)
        stream.due |= ACCEPTED * incident.announced


@step
def _merits_alert(stream: Stream, work: Work, offset: float) -> bool:
    incident, rules = stream.incident, work.rules
    wanted = rules.alerts_above if offset > 0 else rules.alerts_below
    if incident.kind > DEPARTURE:
        wanted = True
    large = abs(offset) >= rules.min_size or incident.kind == FROZEN
    news = incident.largest_error > incident.excused
    return (
        incident.severity >= 1
        and incident.lasted >= rules.min_seconds
        and not incident.calm
        and wanted
        and large
        and news
    )


@step
def _is_calm(stream: Stream, grown: Grown, work: Work) -> bool:
    incident, own = stream.incident, grown.signs
    offset = own.now[OFFSET]
    limit = CALM_SIZE * larger(signs.ordinary(own, OFFSET, offset), work.rounding)
    lingering = incident.lingering + signs.SHORT_RATE * (offset - incident.lingering)
    incident.lingering = clip(lingering, -limit, limit)
    if incident.length == 1:
        return False
    if incident.sign == FREEZE:
        return stream.repeats.run < repeats.SHORTEST_FREEZE
    if incident.sign == SHIFT:
        return abs(grown.ranks.shift) < work.rules.shift_threshold / 2
    if incident.sign == UNREST and own.now[UNREST] > CALM_SIZE * signs.ordinary(own, UNREST, 1.0):
        return False
    if abs(offset) > limit:
        return False
    return incident.kind == SPIKE or abs(incident.lingering) <= CALM_SIZE * signs.ordinary(
        own, SHORT_MEAN, incident.lingering
    )


@step
def _end(stream: Stream, grown: Grown, offset: float) -> None:
    stream.incident.is_open = False
    incidents.remember(grown.history, stream.incident)
    forecast.rebase(stream.forecast, offset)
    signs.settle(grown.signs, stream.forecast.slow_spread)


@step
def _accept(stream: Stream, grown: Grown, work: Work) -> None:
    offset = work.outlook.expected - work.outlook.baseline
    _end(stream, grown, offset)
    seasons.rebase(grown.seasons, offset)
    signs.forget(grown.signs)
    grown.first_day_ends = work.local_time + DAY
    grown.ranks.weight = grown.ranks.shift = 0.0
    stream.forecast.age, stream.advantage = RENEWED_AGE, 1.0
    if stream.incident.kind == FROZEN:
        stream.repeats.liveliness = 0.0
