"""Reads the first release's shards, which held a `Gleam` and a journal for each stream.

A stream is converted when it is first needed. All at once could outlast a checkpoint's timeout.
"""

import numpy as np

from densiflow.estimators.gleam.gleam import Gleam
from densiflow.operators.state.shard import Shard

_FULL_PAGE_BYTES = 1024


class ReleasedStreams:
    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self.names = {name for name, _ in shard.seen.items()}

    def take(self, stream: str) -> Gleam:
        """A journal is rows of float64: the values, then the time if the model ages by it."""
        model = Gleam.from_bytes(self._shard.data.get(f"model/{stream}") or b"")
        if journal := self._remove(stream):
            width = model.dimensions
            timed = bool(model.settings.window_seconds or model.settings.half_life_seconds)
            rows = np.frombuffer(journal).reshape(-1, width + timed)
            values = rows[:, 0] if width == 1 else rows[:, :width]
            model.score_then_learn(values.copy(), rows[:, -1].copy() if timed else None)
        return model

    def expire(self) -> None:
        for stream in self._shard.sweep() if self.names else ():
            self._remove(stream)

    def _remove(self, stream: str) -> bytes:
        """Gives the stream's journal."""
        data = self._shard.data
        pages: list[bytes] = []
        while page := data.get(key := f"{len(pages)}/{stream}"):
            pages.append(page)
            data.remove(key)
            if len(page) < _FULL_PAGE_BYTES:
                break
        data.remove(f"model/{stream}")
        self._shard.seen.remove(stream)
        self.names.remove(stream)
        return b"".join(pages)
