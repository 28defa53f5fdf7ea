"""How long held rows wait for the watermark."""

from dataclasses import dataclass

from densiflow.operators.classify.ordering import NEVER

# A watermark that gains less than this many seconds per second follows live records, not a backlog.
LIVE_PACE = 2
# How long the watermark's pace is watched, in multiples of the wait for a quiet partition.
PACE_WAITS = 8


@dataclass
class WatermarkTimeout:
    """Decides when to stop waiting for the watermark. It counts ticks, not the clock, so that
    time spent on work or on a restart is not taken for silence."""

    wait_seconds: float
    _watermark: int = NEVER
    _still_seconds: float = 0
    _paced_from: int = NEVER
    _paced_seconds: float = 0
    _held_then: int = NEVER

    def tick(self, seconds: float, watermark: int, newest_held: int) -> int:
        """The time up to which rows may be released."""
        self._still_seconds = self._still_seconds + seconds if watermark == self._watermark else 0
        self._watermark = watermark
        # The watermark trails the newest record by 1 ms, for ties. In silence, no tie will come.
        until = watermark + (self._still_seconds >= self.wait_seconds)
        self._paced_seconds += seconds
        if self._held_then == NEVER or self._paced_seconds >= PACE_WAITS * self.wait_seconds:
            # One topic's timestamps may trail the other's for good. Waiting will not mend that.
            if watermark - self._paced_from <= LIVE_PACE * self._paced_seconds * 1000:
                until = max(until, self._held_then)
            self._paced_from, self._paced_seconds, self._held_then = watermark, 0, newest_held
        return until
