"""A stream's own clock, which times its forgetting and which odd times cannot stop."""

import math

import msgspec
import numpy as np
from numpy.typing import NDArray

from densiflow.estimators.gleam.history import TICKS
from densiflow.estimators.gleam.numerics import Floats, Indices, compiled
from densiflow.estimators.stored import require

# The clock is set back to values that are a whole window late, once this many have come in a row,
# and more than it had on time.
FEWEST_LATE = 16
# Nothing is left to forget after this many ticks.
MOST_TICKS = 1e6


class Clock(msgspec.Struct):
    tick: float = -math.inf
    """The tick of forgetting that the stream has reached."""
    jumped_from: float = -math.inf
    """Set while the latest value has skipped a tick, and no other has yet said if it was right."""
    on_time: int = 0
    """The values that agree with this clock, since it last jumped by a whole window."""
    late: int = 0
    first_late: float = 0.0
    """How many values in a row were a whole window late, and the tick of the first."""

    def check_stored(self) -> None:
        require(self.jumped_from <= self.tick < math.inf, "the clock is out of range")
        require(0 <= self.on_time < 2**62 and 0 <= self.late < 2**62, "the clock has no count")

    def read(self, ticks: Floats) -> tuple[Indices, NDArray[np.bool_]]:
        """For each value, how many ticks pass before it, and whether it shows that the last
        value's jump was false. A late value counts as current."""
        passed, undone = np.zeros(len(ticks), np.int64), np.zeros(len(ticks), np.bool_)
        self.tick, self.jumped_from, self.on_time, self.late, self.first_late = _read(
            ticks, passed, undone, *msgspec.structs.astuple(self)
        )
        return passed, undone


@compiled
def _read(
    ticks: Floats,
    passed: Indices,
    undone: NDArray[np.bool_],
    now: float,
    jumped_from: float,
    on_time: int,
    late: int,
    first_late: float,
) -> tuple[float, float, int, int, float]:
    for i in range(len(ticks)):
        tick = ticks[i]
        if jumped_from > -math.inf:
            if jumped_from - TICKS <= tick < (jumped_from + now) / 2:
                undone[i], now = True, jumped_from
            elif now - jumped_from > TICKS:
                on_time = 1
            jumped_from = -math.inf
        if tick < now - TICKS:
            first_late, late = first_late if late else tick, late + 1
            # Times that stand still, as a missing one does, are no clock.
            if late < max(FEWEST_LATE, on_time) or tick <= first_late:
                continue
            now, on_time = tick, late
        on_time, late = on_time + 1, 0
        if tick > now:
            if now > -math.inf:
                passed[i] = int(min(tick - now, MOST_TICKS))
                jumped_from = now if passed[i] > 1 else -math.inf
            now = tick
    return now, jumped_from, on_time, late, first_late
