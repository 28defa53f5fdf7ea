"""`densiflow density`: the density step over a file."""

import heapq
from collections import Counter
from operator import attrgetter
from pathlib import Path

import numpy as np
import pyarrow as pa

from densiflow.cli.compiling import announce_compilation
from densiflow.cli.options import Given, settings
from densiflow.cli.work.destinations import Destinations
from densiflow.cli.work.summary import (
    Skipped,
    Summary,
    counted,
    listed,
    warn_of_lookalikes,
    with_progress,
)
from densiflow.estimators.gleam.settings import MAX_DIMENSIONS, GleamSettings
from densiflow.operators.density.step import DensityStep
from densiflow.operators.output import Output
from densiflow.operators.state import saved_models
from densiflow.operators.state.shard import Shard
from densiflow.operators.worker import tune_collector
from densiflow.schemas.block import Block
from densiflow.schemas.density_job import principal_components
from densiflow.schemas.errors import UserError
from densiflow.schemas.mapping import Mapping
from densiflow.schemas.messages import Score
from densiflow.tables.blocks import BlockReader
from densiflow.tables.formats import open_table
from densiflow.tables.reading import Reading
from densiflow.tables.spelling import Spelling
from densiflow.tables.table import fold
from densiflow.tables.writers import Shape

_SHOWN = 3


def score_file(
    path: Path,
    reading: Reading,
    mapping: Mapping,
    given: Given,
    load_model: Path | None,
    snapshot_every: int,
    destinations: Destinations,
) -> Summary:
    saved = saved_models.load(load_model, "density")
    model = settings(GleamSettings, saved.settings | given)
    _check(model, mapping)
    with open_table(path, reading, mapping.paths) as table, saved_models.opening(load_model):
        reader = BlockReader(Spelling(table), mapping)
        names = reader.mapping.values
        shard = saved.shard({"value": list(map(fold, names))} | model.forgetting().fixed())
        report = destinations.start(_shape(reader), table.name, names)
        wants_snapshots = report or "snapshots" in destinations.paths
        every = snapshot_every if wants_snapshots else None
        step = DensityStep(model, names, every, saved_models.CACHE_BYTES)
        announce_compilation()
        tune_collector()
        tally, skipped = _Tally(names), Skipped(reader.spelling)
        for block, letters in with_progress(reader, table.name, lambda: table.share_read):
            output = Output()
            step.process(shard, block, output)
            output.messages["dead_letters"] = letters
            tally.add(block, output)
            skipped.add(letters, len(block))
            destinations.write(output.messages)
        skipped.require_rows()
        summary = Summary()
        skipped.describe(summary, "Read")
        tally.describe(summary, step, shard, model)
    if report:
        finals = (step.snapshot(shard, tally.last[stream]) for stream in report.wanted_streams())
        report.add([snapshot for snapshot in finals if snapshot])
    if "model" in destinations.paths:
        destinations.write_model(saved_models.pack("density", model, {"value": names}, shard))
    destinations.write_report(summary)
    return summary


def _check(model: GleamSettings, mapping: Mapping) -> None:
    if len(mapping.values) > MAX_DIMENSIONS:
        raise UserError(f"Give --value at most {MAX_DIMENSIONS} times.")
    named = [*mapping.values, *mapping.keys]
    if len(set(map(fold, named))) < len(named):
        raise UserError("A column is named twice among --value and --key.")
    if (model.window_seconds or model.half_life_seconds) and not mapping.time:
        raise UserError("Forgetting by seconds needs each row's time. Give --time COL.")
    try:
        principal_components(model, len(mapping.values))
    except ValueError as error:
        raise UserError(f"{error}.") from None


def _shape(reader: BlockReader) -> Shape:
    names = reader.mapping.values
    shape = Shape({"id": reader.arrow_type(reader.mapping.id)})
    if len(names) > 1:
        shape.spread["value"] = dict.fromkeys(names, pa.float64())
        shape.types["mode"] = pa.string()
    return shape


class _Tally:
    def __init__(self, names: list[str]) -> None:
        self._names = names
        self.rows = 0
        self.last: dict[str, Score] = {}
        self._sum = np.zeros(len(names))
        self._low = np.full(len(names), np.inf)
        self._high = -self._low
        self._warming_up = 0
        self._outliers: Counter[str] = Counter()
        self._strangest: list[Score] = []

    def add(self, block: Block, output: Output) -> None:
        if not (scores := output.messages["scores"]):
            return
        self.rows += len(block)
        self._sum += block.numbers.sum(axis=0)
        self._low = np.minimum(self._low, block.numbers.min(axis=0))
        self._high = np.maximum(self._high, block.numbers.max(axis=0))
        self.last.update(zip(block.streams.tolist(), scores, strict=True))
        unusual = [score for score in scores if score.outlier is not False]
        outliers = [score for score in unusual if score.outlier]
        self._warming_up += len(unusual) - len(outliers)
        self._outliers.update(score.stream for score in outliers)
        self._strangest = heapq.nsmallest(_SHOWN, self._strangest + outliers, attrgetter("p_value"))

    def describe(
        self, summary: Summary, step: DensityStep, shard: Shard, model: GleamSettings
    ) -> None:
        for j, name in enumerate(self._names[: 2 * _SHOWN]):
            summary.add(
                "Values",
                f"{name}: {counted(self.rows, 'value')}, mean {self._sum[j] / self.rows:.8g}, "
                f"from {self._low[j]:.8g} to {self._high[j]:.8g}",
            )
        keyed = list(self.last) != [""]
        if keyed:
            summary.add("Streams", f"{len(self.last):,}: {listed(map(repr, self.last), 5)}")
        worst = [stream for stream, _ in self._outliers.most_common(_SHOWN)]
        for stream in list(dict.fromkeys([*worst, *self.last]))[:_SHOWN]:
            if snapshot := step.snapshot(shard, self.last[stream]):
                for along in snapshot.dimensions[:_SHOWN]:
                    modes = listed((f"{mode:.5g}" for mode in along.modes), 6)
                    summary.add("Modes", f"{f'{stream!r}, ' * keyed}{along.name}: {modes}")
        self._describe_outliers(summary, keyed, model)
        warn_of_lookalikes(summary, "streams", self.last)

    def _describe_outliers(self, summary: Summary, keyed: bool, model: GleamSettings) -> None:
        scored = self.rows - self._warming_up
        summary.add(
            "Outliers",
            f"{self._outliers.total():,} of {scored:,} scored have a p-value below "
            f"{model.outlier_rate:g} ({self._warming_up:,} more came while warming up)",
        )
        for score in self._strangest:
            where = f" in {score.stream!r}" if keyed else ""
            value = listed((f"{x:.8g}" for x in np.atleast_1d(score.value)), _SHOWN)
            summary.add("Outliers", f"id {score.id}{where}: {value}, p-value {score.p_value:.2g}")
