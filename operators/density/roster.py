"""A shard's streams by name, with the little about each that stays in memory for good.

A stream has a slot: its index in these arrays, which is free again once it is forgotten.
"""

import math
from itertools import repeat
from typing import Annotated

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from densiflow.estimators.compiler import compiler
from densiflow.estimators.stored import Format, Shape, require
from densiflow.operators.density.journal import Page
from densiflow.schemas.block import Objects

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]
Slots = NDArray[np.int32]

DAY = 86_400.0
# A stream with fewer values has no density yet, and no known pace.
SETTLED_COUNT = 30
# A stream is overdue after this many times its longest usual gap. Random arrivals then pass it
# about once in 300,000 values, even when the stream has only just settled.
OVERDUE_GAPS = 5.0
# The longest usual gap fades over this time, but over no fewer values than this.
GAP_MEMORY_SECONDS, GAP_MEMORY_VALUES = 14 * DAY, 100.0
# Two overlong gaps within this time are a habit, as of a stream that rests at weekends.
HABIT_SECONDS = 8 * DAY

_Counts = Annotated[Counts, Shape("slots")]
_Floats = Annotated[Floats, Shape("slots")]


class Roll(Struct):
    began: float
    """When the shard had its first record, in seconds since 1970."""
    position: int
    """The journal's rows before this are in it."""
    names: list[str | None]
    """Null for a free slot."""
    counts: _Counts
    timed: _Counts
    """Its values that the pace below is known from: not those of a model that was adopted."""
    times: Annotated[Floats, Shape("slots", 3)]
    """The latest three, oldest first."""
    usual_gaps: _Floats
    """The longest time between two values that is no cause for alarm."""
    outages: _Floats
    """The latest gap that was, and when it ended."""
    outage_ends: _Floats
    quiet_seconds: _Floats
    """For how long the topic has flowed without this stream."""
    idle_sweeps: _Counts

    def check_stored(self) -> None:
        require(len(self.names) <= len(self.counts), "it has more names than slots")


ROLL = Format("density roster", 1, Roll)
_BLANKS = {
    "counts": np.zeros(1, np.int64),
    "timed": np.zeros(1, np.int64),
    "times": np.full((1, 3), np.nan),
    "usual_gaps": np.zeros(1),
    "outages": np.zeros(1),
    "outage_ends": np.zeros(1),
    "quiet_seconds": np.zeros(1),
    "idle_sweeps": np.zeros(1, np.int64),
}


def empty_roll(now: float) -> Roll:
    return Roll(now, 0, [], **{name: blank.copy() for name, blank in _BLANKS.items()})


class Roster:
    def __init__(self, roll: Roll) -> None:
        self.roll = roll
        self.slots = {name: slot for slot, name in enumerate(roll.names) if name is not None}
        self._free = [slot for slot, name in enumerate(roll.names) if name is None][::-1]

    def __len__(self) -> int:
        return len(self.slots)

    def name(self, slot: int) -> str:
        name = self.roll.names[slot]
        assert name is not None
        return name

    def page(self, streams: Objects, values: Floats, seconds: Floats) -> Page:
        """These rows as the journal holds them. New streams are enrolled."""
        names = streams.tolist()
        slots = np.fromiter(map(self.slots.get, names, repeat(-1)), np.int32, len(names))
        is_first = np.zeros(len(names), np.bool_)
        if not len(unknown := np.flatnonzero(slots < 0)):
            return Page(slots, values, seconds, is_first, [])
        strangers = streams[unknown].tolist()
        new = list(dict.fromkeys(strangers))
        self.enroll(new)
        slots[unknown] = list(map(self.slots.__getitem__, strangers))
        is_first[unknown[np.unique(slots[unknown], return_index=True)[1]]] = True
        return Page(slots, values, seconds, is_first, new)

    def enroll(self, names: list[str]) -> None:
        """Gives them the lowest free slots, so that a replay gives them the same again."""
        roll = self.roll
        reused = min(len(names), len(self._free))
        for name in names[:reused]:
            self.slots[name] = slot = self._free.pop()
            roll.names[slot] = name
        used = len(roll.names)
        roll.names += names[reused:]
        self.slots.update(zip(names[reused:], range(used, len(roll.names)), strict=True))
        if (missing := len(roll.names) - len(roll.counts)) > 0:
            for field, blank in _BLANKS.items():
                more = blank.repeat(missing + used // 2, axis=0)
                setattr(roll, field, np.concatenate([getattr(roll, field), more]))

    def note(self, page: Page) -> Counts:
        """Takes in rows of enrolled streams. Gives each row's number in its stream, from 1."""
        roll = self.roll
        roll.position += len(page)
        roll.idle_sweeps[page.slots] = 0
        pace = roll.times, roll.usual_gaps, roll.outages, roll.outage_ends, roll.quiet_seconds
        return _count_and_time(page.slots, page.seconds, roll.counts, roll.timed, *pace)

    def remove(self, slots: NDArray[np.intp]) -> None:
        for slot in slots.tolist():
            del self.slots[self.name(slot)]
            self.roll.names[slot] = None
        self._free = sorted([*self._free, *slots.tolist()], reverse=True)
        for field, blank in _BLANKS.items():
            getattr(self.roll, field)[slots] = blank


@compiler()
def _median(first: float, second: float, third: float) -> float:
    return max(min(first, second), min(max(first, second), third))


@compiler()
def _count_and_time(
    slots: Slots,
    seconds: Floats,
    counts: Counts,
    timed: Counts,
    times: Floats,
    usual_gaps: Floats,
    outages: Floats,
    outage_ends: Floats,
    quiet_seconds: Floats,
) -> Counts:
    """A gap is the longer of that in the stream's own times and that in its arrivals."""
    numbers = np.empty(len(slots), np.int64)
    for row, slot in enumerate(slots):
        counts[slot] += 1
        timed[slot] += 1
        numbers[row] = counts[slot]
        oldest, older, old, time = times[slot, 0], times[slot, 1], times[slot, 2], seconds[row]
        times[slot, 0], times[slot, 1], times[slot, 2] = older, old, time
        gap, quiet_seconds[slot] = quiet_seconds[slot], 0.0
        if not math.isnan(oldest + older + old + time):
            # Through the median of three, one odd time makes no gap.
            gap = max(gap, _median(older, old, time) - _median(oldest, older, old))
        usual = usual_gaps[slot]
        if timed[slot] <= SETTLED_COUNT or gap <= OVERDUE_GAPS * usual:
            fading = min(gap / GAP_MEMORY_SECONDS, 1 / GAP_MEMORY_VALUES)
            usual_gaps[slot] = max(usual * (1 - fading), gap)
        elif not time - outage_ends[slot] < gap:  # The two kinds of gap may tell of one outage.
            if not time - outage_ends[slot] > HABIT_SECONDS + gap:
                usual_gaps[slot] = max(usual, min(gap, outages[slot]))
            outages[slot], outage_ends[slot] = gap, time
    return numbers
