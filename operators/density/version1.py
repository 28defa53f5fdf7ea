"""Reads the first release's shards, which held a `Gleam` and a journal for each stream."""

from collections.abc import Iterator

import numpy as np

from densiflow.estimators.gleam.gleam import Gleam
from densiflow.operators.state.models import Models
from densiflow.operators.state.shard import Shard


class _Gleams(Models[Gleam]):
    def _new(self) -> Gleam:
        return Gleam()

    def _open(self, saved: bytes, journal: list[bytes]) -> Gleam:
        """A journal is rows of float64: the values, then the time if the model ages by it."""
        model = Gleam.from_bytes(saved)
        if journal:
            width = model.dimensions
            timed = bool(model.settings.window_seconds or model.settings.half_life_seconds)
            rows = np.frombuffer(bytearray().join(journal)).reshape(-1, width + timed)
            values = rows[:, 0] if width == 1 else rows[:, :width]
            model.score_then_learn(values.copy(), rows[:, -1].copy() if timed else None)
        return model


def take_gleams(shard: Shard) -> Iterator[tuple[str, Gleam]]:
    """Each stream's model, which then leaves the shard."""
    gleams, streams = _Gleams(None, 0), []
    for stream, model in gleams.estimators(shard):
        yield stream, model
        gleams.forget(shard, stream)
        streams.append(stream)
    for stream in streams:
        shard.seen.remove(stream)
