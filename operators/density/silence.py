"""Finds the streams that have stopped, and those that will never warm up.

Both go by the time for which the topic has flowed without a stream. That stands still while the
job or the whole topic does, and in a replay it is far shorter than the gaps in the records' times.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from densiflow.operators.density.incidents import Incidents, Moment, milliseconds
from densiflow.operators.density.roster import DAY, OVERDUE_GAPS, SETTLED_COUNT, Floats, Roll
from densiflow.operators.density.streams import Streams
from densiflow.schemas.block import Block, Indexes

# A pulse looks at every stream, and tidying also stores the roster.
PULSE_SECONDS, TIDYING_SECONDS = 0.9, 600.0
# However long the topic pauses, that counts for only this share of a stream's patience.
PAUSE_SHARE = 0.25
# A stream whose last value is this much older than the job had stopped before anybody watched.
HISTORY_SECONDS = 3600.0
# Long enough for a stream with a value a month.
ABANDONED_SECONDS = 40 * DAY
# Past the most streams that may be warming up, this share of that number is kept.
KEPT_SHARE = 0.75


class Limits(NamedTuple):
    least_seconds: float = np.inf
    """The shortest silence that alerts."""
    accept_seconds: float = np.inf
    """How long a silence's incident stays open."""
    most_warming_up: float = np.inf
    """Streams in one shard."""


NO_LIMITS = Limits()


def patience(roll: Roll, slots: Any, least_seconds: float) -> Floats:
    """For how long a stream may be quiet: without end, until its pace is known."""
    seconds = np.maximum(OVERDUE_GAPS * roll.usual_gaps[slots], least_seconds)
    return np.where(roll.timed[slots] >= SETTLED_COUNT, seconds, np.inf)


class Silences:
    """One shard's."""

    def __init__(self, streams: Streams, incidents: Incidents, limits: Limits) -> None:
        self._streams, self._incidents, self._limits = streams, incidents, limits
        self._roster, self._roll = streams.roster, streams.roster.roll
        self._last_pulse: float | None = None
        self._until_tidying = 0.0

    def pulse(self, now: float) -> None:
        """Says that the topic flows at this time, in seconds since 1970."""
        if self._last_pulse is None or now < self._last_pulse:
            self._last_pulse = now
        if (passed := now - self._last_pulse) < PULSE_SECONDS:
            return
        self._last_pulse = now
        for slot in self._let_pass(passed).tolist():
            last = self._roll.times[slot, -1]
            started = last if last <= now else now - self._roll.quiet_seconds[slot]
            self._incidents.open_silence(
                self.moment(self._roster.name(slot), now), milliseconds(started)
            )
        self._until_tidying -= passed
        if self._until_tidying <= 0:
            self._until_tidying = min(TIDYING_SECONDS, self._limits.accept_seconds / 10)
            self._give_up(now)
            stale = self._warming_up() & (self._roll.quiet_seconds > ABANDONED_SECONDS)
            self.forget(np.flatnonzero(stale), now)  # This also saves how long each has been quiet.
        if len(surplus := self._surplus()):
            self.forget(surplus, now)

    def hear(self, block: Block) -> None:
        """Closes the silences that these rows end. Call it before the roster has them."""
        if not (silent := self._incidents.open.silences):
            return
        for row, stream in enumerate(block.streams.tolist()):
            if stream in silent:
                slot, time = self._roster.slots[stream], milliseconds(block.times[row] / 1000)
                now = Moment(block.ids[row], stream, time, int(self._roll.counts[slot]) + 1)
                self._incidents.close_silence(now, "recovered", self._severity(slot))

    def forget(self, slots: Indexes, now: float) -> None:
        for slot in slots.tolist() if self._incidents else ():
            self._incidents.expire(self.moment(self._roster.name(slot), now))
        self._streams.forget(slots)

    def moment(self, stream: str, now: float) -> Moment:
        """For an alert that no record decides."""
        count = self._roll.counts[self._roster.slots[stream]]
        return Moment(None, stream, milliseconds(now), int(count))

    def _patience(self, slots: Any) -> Floats:
        return patience(self._roll, slots, self._limits.least_seconds)

    def _severity(self, slot: int) -> float:
        return float(self._roll.quiet_seconds[slot] / self._patience(slot))

    def _let_pass(self, seconds: float) -> Indexes:
        """Gives the streams that become overdue in this time."""
        roll, limits = self._roll, self._patience(slice(None))
        in_time = roll.quiet_seconds <= limits
        roll.quiet_seconds += np.minimum(seconds, PAUSE_SHARE * limits) * (roll.counts > 0)
        overdue = np.flatnonzero(in_time & (roll.quiet_seconds > limits))
        is_history = roll.times[overdue, -1] + limits[overdue] < roll.began - HISTORY_SECONDS
        return np.delete(overdue, is_history)

    def _give_up(self, now: float) -> None:
        """A stream that stays away, such as that of a retired host, does not alert for ever."""
        for stream in list(self._incidents.open.silences):
            slot = self._roster.slots[stream]
            overdue = self._roll.quiet_seconds[slot] - self._patience(slot)
            if overdue > self._limits.accept_seconds or np.isinf(self._limits.least_seconds):
                moment = self.moment(stream, now)
                self._incidents.close_silence(moment, "expired", self._severity(slot))
                self._incidents.expire(moment)

    def _warming_up(self) -> NDArray[np.bool_]:
        return (self._roll.counts > 0) & (self._roll.counts < SETTLED_COUNT)

    def _surplus(self) -> Indexes:
        """Of too many streams that are warming up, those with the fewest values, the newest first.

        The older ones then stay long enough to have their next value, however slow they are.
        """
        slots, most = np.flatnonzero(self._warming_up()), self._limits.most_warming_up
        if len(slots) <= most:
            return slots[:0]
        order = np.lexsort((-slots, self._roll.quiet_seconds[slots], self._roll.counts[slots]))
        return np.sort(slots[order[: len(slots) - int(most * KEPT_SHARE)]])
