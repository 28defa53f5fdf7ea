"""What an estimator remembers: a summary, the values not yet in it, and how both are forgotten.

Forgetting moves in ticks, eighths of the window or half-life, of either the count or event time.
"""

from typing import Any

import msgspec
import numpy as np

from densiflow.estimators.gleam.numerics import Floats
from densiflow.estimators.gleam.parts import AnySummary, buffer_size, empty_summary
from densiflow.estimators.gleam.settings import MAX_DIMENSIONS, GleamSettings
from densiflow.estimators.gleam.summaries.summary import LARGEST_WEIGHT, require_moderate
from densiflow.estimators.stored import require

TICKS = 8


class History(msgspec.Struct):
    dimensions: int = 0
    # Values in the summaries or forgotten, which numbers the pending ones.
    flushed: int = 0
    pending: bytearray = msgspec.field(default_factory=bytearray)
    summary: AnySummary | None = None
    # A window's earlier ticks, newest first.
    panes: list[AnySummary | None] = msgspec.field(default_factory=list)
    # The sum of the weights that have been flushed, and under fading the sum of their squares.
    weight: float = 0.0
    squares: float = 0.0

    def check_stored(self) -> None:
        require(0 <= self.dimensions <= MAX_DIMENSIONS, "the dimensions are out of range")
        require(len(self.pending) == 8 * self.waiting * self.dimensions, "a value is cut short")
        require_moderate(np.frombuffer(self.pending), "a pending value")
        for total in (self.flushed, self.weight, self.squares):
            require(0 <= total < LARGEST_WEIGHT, "a total is out of range")
        for part in self._parts():
            require(part.dimensions == self.dimensions, "a summary has other dimensions")

    def check_kind(self, settings: GleamSettings) -> None:
        """Refuses stored summaries that these settings would not have made."""
        for part in self._parts():
            expected = empty_summary(settings, self.dimensions)
            require(type(part) is type(expected), "a summary is of another kind")

    @property
    def waiting(self) -> int:
        """The number of pending values."""
        return len(self.pending) // (8 * self.dimensions) if self.dimensions else 0

    @property
    def nbytes(self) -> int:
        return len(self.pending) + sum(part.nbytes for part in self._parts())

    def flush(self, settings: GleamSettings) -> None:
        count = self.waiting
        self.summary = self._with_pending(settings, count)
        self.pending = bytearray()
        self.flushed += count
        self.weight += count
        self.squares += count

    def age(self, settings: GleamSettings, ticks: int) -> None:
        """Forgets as much as `ticks` ticks call for."""
        self.flush(settings)
        if settings.window or settings.window_seconds:
            closed = self.summary and self.summary.thinned()
            skipped: list[AnySummary | None] = [None] * min(ticks - 1, TICKS)
            self.summary, self.panes = None, [*skipped, closed, *self.panes][: TICKS - 1]
            self.weight = self.squares = sum(part.weight for part in self._parts())
        elif self.summary is not None:
            factor = 0.5 ** (ticks / TICKS)
            faded = self.summary.faded(factor)
            self.weight, self.squares = faded.weight, self.squares * factor * factor
            self.summary = faded if self.weight else None

    def recall(self, settings: GleamSettings, pending: int) -> tuple[AnySummary, float]:
        """One summary of all that is remembered, up to the first `pending` pending values.

        Also returns the factor that turns its weights into the number of values they are worth.
        """
        summary = _joined([self._with_pending(settings, pending), *self.panes])
        if summary is None:
            raise ValueError("this estimator remembers no values yet: call learn_many first")
        squares = self.squares + pending
        return summary, max((self.weight + pending) / squares, 1.0)

    def merged(self, other: "History") -> "History":
        """Both histories as one. Both must be flushed, and at the same tick."""
        depth = max(len(self.panes), len(other.panes))
        panes = [_joined(self.panes[k : k + 1] + other.panes[k : k + 1]) for k in range(depth)]
        return History(
            dimensions=self.dimensions or other.dimensions,
            flushed=self.flushed + other.flushed,
            summary=_joined([self.summary, other.summary]),
            panes=[pane and pane.thinned() for pane in panes],
            weight=self.weight + other.weight,
            squares=self.squares + other.squares,
        )

    def room(self, settings: GleamSettings) -> int:
        """How many more values fit before a flush."""
        return max(buffer_size(settings, self.dimensions) - self.waiting, 1)

    def is_full(self, settings: GleamSettings) -> bool:
        return self.waiting >= buffer_size(settings, self.dimensions)

    def _parts(self) -> list[AnySummary]:
        return [part for part in (self.summary, *self.panes) if part is not None]

    def _with_pending(self, settings: GleamSettings, count: int) -> AnySummary | None:
        if count == 0:
            return self.summary
        values: Floats = np.frombuffer(self.pending[: 8 * count * self.dimensions])
        if self.dimensions > 1:
            values = values.reshape(count, self.dimensions)
        summary = self.summary or empty_summary(settings, self.dimensions, *self._parts()[:1])
        return summary.absorbed(values, self.flushed)


def _joined(summaries: list[AnySummary | None]) -> AnySummary | None:
    parts: list[Any] = [part for part in summaries if part is not None]
    if len(parts) < 2:
        return parts[0] if parts else None
    joined: AnySummary = parts[0].joined(parts[1:])
    return joined
