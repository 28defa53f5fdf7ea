"""Judges from a series of looks whether a job is running and keeps up."""

from collections import deque
from typing import NamedTuple

from densiflow.jobs.kafka.partitions import Offsets
from densiflow.reports.live.lookout import Look
from densiflow.reports.views import Tone, counted, duration

# A job commits at checkpoints, so it gets several of them, and at least this long, to answer.
PATIENT_CHECKPOINTS = 4
PATIENT_SECONDS = 20.0
# Metrics often come once a minute, and the pause between two scrapes is no news.
IDLE_SECONDS = 150.0
_MOST_LOOKS = 1000


class State(NamedTuple):
    name: str
    tone: Tone
    why: str = ""


class Progress:
    """All times are seconds on one clock."""

    def __init__(self, checkpoint_seconds: float, from_earliest: bool) -> None:
        self._patience = max(PATIENT_SECONDS, PATIENT_CHECKPOINTS * checkpoint_seconds)
        self._from_earliest = from_earliest
        self.lag: int | None = None
        """Input records past the last checkpoint."""
        self._last: Look | None = None
        self._first_ends: Offsets = {}
        self._moved: float | None = None
        # When the inputs had which ends, back to the first that the job has not reached.
        self._unreached: deque[tuple[float, Offsets]] = deque()

    def see(self, look: Look, now: float) -> None:
        if self._last and self._has_moved(self._last, look):
            self._moved = now
        self._last = look
        self._first_ends = look.input_ends | self._first_ends
        if look.input_fault:
            self.lag = None
            self._unreached.clear()
            return
        start = look.starts if self._from_earliest else self._first_ends
        read = {
            partition: max(look.committed.get(partition, start[partition]), look.starts[partition])
            for partition in look.input_ends
        }
        self.lag = _lag(look.input_ends, read)
        if len(self._unreached) == _MOST_LOOKS:
            self._unreached.pop()
        self._unreached.append((now, look.input_ends))
        while self._unreached and not _lag(self._unreached[0][1], read):
            self._unreached.popleft()

    def state(self, now: float, last_message: float | None) -> State:
        """`last_message` is when the job wrote the newest message that has been read."""
        signs = [time for time in (self._moved, last_message) if time is not None]
        quiet = now - max(signs, default=-float("inf"))
        waited = now - self._unreached[0][0] if self._unreached else 0
        if waited > self._patience:
            waiting = f"Its lag is {counted(self.lag or 0, 'record')}, "
            waiting += f"and the oldest has waited at least {duration(waited)}."
            if self._moved is None or now - self._moved > self._patience:
                return State("Job stopped", "bad", f"The job reads no input. {waiting}")
            return State("Job behind", "warning", f"The job runs. {waiting}")
        if self.lag is None and quiet > self._patience:
            fault = self._last.input_fault if self._last else ""
            why = f"The job writes nothing, and its offsets cannot be read ({fault})."
            return State("Job unknown", "warning", why)
        if self.lag and quiet > (self._patience if self._moved is None else IDLE_SECONDS):
            return State("Checking the job", "plain")
        if quiet > IDLE_SECONDS:
            why = "No input has come lately, so nothing shows whether the job runs."
            return State("No input", "warning", why)
        return State("Live", "good")

    @staticmethod
    def _has_moved(before: Look, look: Look) -> bool:
        if any(end > before.output_ends.get(p, 0) for p, end in look.output_ends.items()):
            return True
        return not (before.input_fault or look.input_fault) and look.committed != before.committed


def _lag(ends: Offsets, read: Offsets) -> int:
    """A transaction ends in a marker, which takes an offset that no reader ever passes."""
    lags = (end - read.get(partition, end) for partition, end in ends.items())
    return sum(lag for lag in lags if lag > 1)
