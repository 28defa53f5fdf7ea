"""The density step: scores a block against each stream's density, then learns from it."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densiflow.estimators.gleam.gleam import Gleam
from densiflow.estimators.gleam.scores import SIDES, Scores
from densiflow.estimators.gleam.settings import GleamSettings
from densiflow.operators.clock import in_future
from densiflow.operators.density.answers import answer
from densiflow.operators.density.snapshots import describe, next_snapshot
from densiflow.operators.output import Output
from densiflow.operators.state.models import Models
from densiflow.operators.state.shard import Shard
from densiflow.schemas.block import Block, factorize, group, objects
from densiflow.schemas.density_job import principal_components
from densiflow.schemas.messages import Answer, Query, Score, Snapshot

Floats = NDArray[np.float64]
_SIDES = objects(SIDES)


class Densities(Models[Gleam]):
    """A journal entry is rows of float64: the values, then the time if the model ages by it."""

    def __init__(self, settings: GleamSettings, dimensions: int, cache_bytes: float) -> None:
        super().__init__(settings, cache_bytes)
        self.dimensions = dimensions
        self.timed = bool(settings.window_seconds or settings.half_life_seconds)

    def rows(self, block: Block) -> Floats:
        if not self.timed:
            return block.numbers
        # As the oldest of times, a future one makes the model forget nothing.
        seconds = np.where(in_future(block.times), 0, np.nan_to_num(block.times) / 1000)
        return np.column_stack([block.numbers, seconds])

    def columns(self, rows: Floats) -> tuple[Floats, Floats | None]:
        values = rows[:, 0] if self.dimensions == 1 else rows[:, : self.dimensions]
        times = np.ascontiguousarray(rows[:, -1]) if self.timed else None
        return np.ascontiguousarray(values), times

    def _new(self) -> Gleam:
        return Gleam.from_settings(self.settings)

    def _open(self, saved: bytes, journal: list[bytes]) -> Gleam:
        model = Gleam.from_bytes(saved)
        if journal:
            rows = np.frombuffer(bytearray().join(journal))
            model.score_then_learn(*self.columns(rows.reshape(-1, self.dimensions + self.timed)))
        return model


class DensityStep:
    """`names` are the value fields. With `snapshot_every` None, no snapshots are made."""

    def __init__(
        self,
        settings: GleamSettings,
        names: list[str],
        snapshot_every: int | None,
        cache_bytes: float,
    ) -> None:
        self.models = Densities(settings.forgetting(), len(names), cache_bytes)
        self._names = names
        if count := principal_components(settings, len(names)):
            self._names = [f"component {j + 1}" for j in range(count)]
        self._snapshot_every = snapshot_every

    def process(self, shard: Shard, block: Block, output: Output) -> None:
        """Adds one score per row, in the block's order, and the snapshots that fall due."""
        if not len(block):
            return
        streams, codes = factorize(block.streams)
        order, spans = group(codes)
        rows = self.models.rows(block)[order]
        values, times = self.models.columns(rows)
        parts: list[Scores] = []
        new_streams = 0
        for stream, (start, stop) in zip(streams, spans, strict=True):
            kept = self.models.take(shard, stream)
            model = kept.model
            revision = model.revision
            new_streams += not kept.saved_bytes
            for first, last, due in self._runs(model.count, start, stop):
                when = None if times is None else times[first:last]
                parts.append(model.score_then_learn(values[first:last], when))
                if due:
                    self._add_snapshot(model, block[order[last - 1 : last]], output)
            entry = rows[start:stop].tobytes() if model.revision == revision else None
            self.models.record(shard, kept, entry)
        shard.count_streams(new_streams)
        place = np.empty_like(order)
        place[order] = np.arange(len(order))
        scores = Scores(*(np.concatenate(column)[place] for column in zip(*parts, strict=True)))
        output.extend("scores", block.key_list(), _messages(block, scores))
        output.counts.update(records=len(block), outliers=int(scores.outlier.sum()))

    def answer(self, shard: Shard, query: Query) -> Answer:
        kept = self.models.find(shard, query.stream)
        reply = answer(query, kept.model if kept else None)
        if kept:
            self.models.hold(kept)  # With the tables that the answer built.
        return reply

    def snapshot(self, shard: Shard, last: Score) -> Snapshot | None:
        """A stream's density from a new, full fit, given its last score. None if warming up."""
        kept = self.models.find(shard, last.stream)
        if kept is None or kept.model.scoring_density is None:
            return None
        dimensions = describe(kept.model.density, self._names)
        return Snapshot(last.id, last.stream, last.time, kept.model.count, dimensions)

    def _runs(self, count: int, start: int, stop: int) -> Iterator[tuple[int, int, bool]]:
        """Cuts a stream's rows where a snapshot is due, so that blocks do not matter."""
        while self._snapshot_every:
            due = next_snapshot(count, self._snapshot_every)
            end = start + due - count
            if end > stop:
                break
            yield start, end, True
            count, start = due, end
        if start < stop:
            yield start, stop, False

    def _add_snapshot(self, model: Gleam, row: Block, output: Output) -> None:
        if density := model.scoring_density:
            about = row.ids[0], row.streams[0], row.time_list()[0]
            snapshot = Snapshot(*about, model.count, describe(density, self._names))
            output.add("snapshots", row.key_list()[0], snapshot)


def _messages(block: Block, scores: Scores) -> list[Score]:
    values = block.numbers[:, 0] if block.numbers.shape[1] == 1 else block.numbers
    columns = (block.ids, block.streams, values, scores.density, scores.p_value, scores.outlier)
    ids, streams, *results = (column.tolist() for column in columns)
    modes, sides = scores.mode.tolist(), _SIDES[scores.side].tolist()
    fields: list[Any] = [ids, streams, block.time_list(), *results, modes, sides, repeat("ok")]
    messages = list(map(Score, *fields))
    for row in np.flatnonzero(np.isnan(scores.p_value)).tolist():
        score = messages[row]
        score.density = score.p_value = score.outlier = score.mode = score.side = None
        score.status = "warming_up"
    return messages
