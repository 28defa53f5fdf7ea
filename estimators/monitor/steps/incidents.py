"""An incident's course: it begins, is announced if it merits that, and ends or is accepted."""

from typing import Annotated

from densiflow.estimators.monitor.steps import seasons
from densiflow.estimators.monitor.steps.clock import DAY, MINUTE
from densiflow.estimators.monitor.steps.records import larger, smaller, step

SPIKE, DEPARTURE, DISTRIBUTION, FROZEN = range(4)
REMEMBERED = 16
# An incident recurs if it starts this close to the time of two earlier ones on its side, on the
# last few days or on this weekday, and is at most this many times their size.
SAME_TIME, RECENT_DAYS, SAME_SIZE = 20 * MINUTE, 3, 2.0


class Sighting:
    value: float
    expected: float
    low: float
    high: float


class Incident:
    is_open: bool
    announced: bool
    # Numbers the announced ones.
    number: int
    kind: int
    sign: int
    side: int
    started: float
    local_start: float
    # Its seconds and its values so far, and how many of the latest values in a row were calm.
    lasted: float
    length: int
    calm: int
    # A moving average of its errors, each cut down to size, which dies away soon after it ends.
    lingering: float
    # How far the forecast was from the baseline when a sudden one began.
    lead: float
    # How the seasons take it in, and up to what error it is no news.
    entry: int
    excused: float
    severity: float
    largest_error: float
    worst: Sighting


class Past:
    local_start: float
    # The largest error, with the sign of its side.
    error: float


class History:
    count: int
    latest: Annotated[list[Past], REMEMBERED]


@step
def remember(history: History, incident: Incident) -> None:
    past = history.latest[history.count % REMEMBERED]
    past.local_start = incident.local_start
    past.error = incident.largest_error if incident.side else -incident.largest_error
    history.count += 1


@step
def recognize(history: History, incident: Incident, step_seconds: float) -> None:
    """Excuses an incident that comes at the same time for the third time, and has it learnt."""
    incident.entry, incident.excused = seasons.WITHHELD, -1.0
    tolerance = smaller(larger(SAME_TIME, step_seconds / 2), DAY / 2)
    days = weeks = 0
    daily_size = weekly_size = 0.0
    for index in range(REMEMBERED):
        past = history.latest[index]
        ago = (incident.local_start - past.local_start) / DAY
        whole = int(ago + 0.5)
        same_side = past.error > 0 if incident.side else past.error < 0
        if index < history.count and same_side and abs(ago - whole) * DAY <= tolerance:
            if 1 <= whole <= RECENT_DAYS:
                days, daily_size = days + 1, larger(daily_size, abs(past.error))
            elif whole == seasons.DAYS or whole == 2 * seasons.DAYS:
                weeks, weekly_size = weeks + 1, larger(weekly_size, abs(past.error))
    if days >= 2:
        incident.entry, incident.excused = seasons.NEW_EVERY_DAY, SAME_SIZE * daily_size
    elif weeks >= 2:
        incident.entry, incident.excused = seasons.NEW_THIS_WEEKDAY, SAME_SIZE * weekly_size
