"""Takes a source file and a target file through the classify step."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
from msgspec import structs

from densiflow.cli.work.classify_tally import Tally, as_truth
from densiflow.cli.work.destinations import Destinations
from densiflow.cli.work.features import Found
from densiflow.cli.work.row_order import in_time_order, interleave, sample_by_stream
from densiflow.cli.work.summary import Skipped, Summary, with_progress
from densiflow.estimators.fusion.fusion import Fusion
from densiflow.estimators.fusion.rows import Rows
from densiflow.estimators.fusion.settings import FusionSettings
from densiflow.operators.classify import predictions
from densiflow.operators.classify.step import ClassifyStep
from densiflow.operators.classify.waiting import WaitingRoom
from densiflow.operators.output import Output
from densiflow.operators.state.saved_models import CACHE_BYTES, Saved
from densiflow.schemas.classify_job import Features, Waiting
from densiflow.schemas.feature_block import FeatureBlock
from densiflow.schemas.mapping import Mapping
from densiflow.schemas.messages import DeadLetter, Event
from densiflow.tables.ahead import ahead
from densiflow.tables.blocks import BlockReader
from densiflow.tables.spelling import Spelling
from densiflow.tables.table import Batch
from densiflow.tables.writers import Shape

# The sample is larger than the source window, so that rare classes can fill their share of it.
SAMPLED_WINDOWS = 3
# A pair's status is slow to measure, and a report shows few.
_REPORTED_PAIRS = 20


def _read(
    reader: BlockReader, batch: Batch, truth: str | None
) -> tuple[FeatureBlock, list[DeadLetter]]:
    """A true label rides as the row's key, which reaches the prediction and never a model."""
    block, letters = reader.features(batch)
    block.keys = np.full(len(block), None)
    if truth:
        labels = as_truth(reader.spelling.values(truth, batch.cells(truth)))
        block.keys = np.delete(labels, [row.offset - batch.numbers[0] for row in letters])
    return block, letters


def _restore_order(output: Output, block: FeatureBlock, by_time: bool) -> None:
    """The step answers one pair after another. A file's reader expects its own order, or time's."""
    messages, keys = output.messages["predictions"], output.keys["predictions"]
    if not messages or messages[0].stream == messages[-1].stream:
        return
    if by_time:
        places = np.array([message.time for message in messages])
    else:
        places = np.concatenate(list(block.rows_by_stream().values()))
    order = np.argsort(places, kind="stable").tolist()
    messages[:], keys[:] = [messages[row] for row in order], [keys[row] for row in order]


class _Classifier:
    """The step, with the state that a job would keep for it."""

    def __init__(self, saved: Saved, step: ClassifyStep, wait: int) -> None:
        self.shard = saved.shard(step.models.settings.fixed())
        self._step = step
        self._waiting = WaitingRoom(self.shard, wait)

    def process(self, block: FeatureBlock) -> Output:
        output = Output()
        self._step.process(self.shard, self._waiting, block, output)
        return output

    def prime(self, source: FeatureBlock, target: FeatureBlock) -> Output:
        """Learns one pair's source, weighted to these target rows, whose labels are dropped."""
        output = Output()
        rows = interleave(source, target) if len(target) else source
        self._step.process(self.shard, self._waiting, rows, output)
        # A very small source gets its first model only after some hundred rows of either kind.
        while len(target) and (model := self.model(source.streams[0])) and not model.ready:
            self._step.process(self.shard, self._waiting, target, output)
            target = FeatureBlock.join([target, target])
        return output

    def close(self) -> Output:
        output = Output()
        self._waiting.close(output)
        self._waiting.save()
        return output

    def model(self, stream: str) -> Fusion | None:
        kept = self._step.models.find(self.shard, stream)
        return kept.model if kept else None


class Run:
    def __init__(
        self,
        saved: Saved,
        model: FusionSettings,
        features: Features,
        mapping: Mapping,
        source: Spelling | None,
        target: Spelling,
        destinations: Destinations,
    ) -> None:
        self._model, self._features, self._destinations = model, features, destinations
        self._source = source and BlockReader(source, mapping)
        self._target = BlockReader(target, replace(mapping, label=None))
        self.truth = target.table.find(str(mapping.label))
        self._skipped = {reader: Skipped(reader.spelling) for reader in self._readers()}
        self._tally = Tally()
        self._sampled: int | None = None
        weighted = ["weighted"] if mapping.time and "weighted" in destinations.paths else []
        self.main = self._classifier(saved, model, weighted)
        self._unweighted: _Classifier | None = None
        self._report = destinations.start(self._shape(), target.table.name)

    def add_unweighted(self) -> None:
        model = structs.replace(self._model, weighting=False)
        self._unweighted = self._classifier(Saved("classify"), model, [])

    def in_time_order(self) -> None:
        blocks = in_time_order(chain(self._source_blocks(), self._target_blocks()))
        for block in with_progress(blocks, "Labeling", self._share_labeled):
            self._label(block)

    def from_sample(self) -> None:
        size = SAMPLED_WINDOWS * self._model.source_rows
        samples = sample_by_stream(self._source_blocks(), size, self._model.seed)
        self._sampled = sum(map(len, samples.values()))
        for block in self._target_blocks():
            for stream, rows in block.rows_by_stream().items() if samples else ():
                if stream in samples:
                    self._prime(samples.pop(stream), block[rows[: self._model.target_rows]])
            self._label(block)
        for sample in samples.values():
            self._prime(sample, sample[:0])
        if self._source and "weighted" in self._destinations.paths:
            for block, _ in map(self._source.features, self._source.table.batches()):
                self._weigh(block)

    def finish(self, found: Found) -> Summary:
        self._emit(self.main.close())
        if self._unweighted:
            self._tally.add_unweighted(self._unweighted.close())
        summary = Summary()
        for reader, skipped in self._skipped.items():
            skipped.describe(summary, "Source" if reader is self._source else "Target")
        found.describe(summary)
        statuses = self._final_statuses()
        self._tally.describe(summary, self._sampled, statuses)
        if self._report:
            self._report.add(statuses)
        return summary

    def _readers(self) -> list[BlockReader]:
        return [reader for reader in (self._source, self._target) if reader]

    def _classifier(self, saved: Saved, model: FusionSettings, outputs: list[str]) -> _Classifier:
        name = self._readers()[0].table.name
        step = ClassifyStep(model, self._features, name, outputs, CACHE_BYTES)
        # Without times the source comes first, so no row has a model to wait for.
        return _Classifier(saved, step, Waiting().model_rows if self._target.time else 0)

    def _shape(self) -> Shape:
        first, features = self._readers()[0], self._features
        ids = {reader.arrow_type(reader.mapping.id) for reader in self._readers()}
        label = first.arrow_type(first.mapping.label) if self._source else pa.string()
        columns = dict.fromkeys(features.numeric, pa.float64())
        columns |= dict.fromkeys(features.categorical, pa.string())
        types = {"id": ids.pop() if len(ids) == 1 else pa.string(), "label": label}
        return Shape(types, {"features": columns})

    def _source_blocks(self) -> Iterator[FeatureBlock]:
        for block in self._blocks(self._source, None) if self._source else ():
            self._tally.add_source(block)
            yield block

    def _target_blocks(self) -> Iterator[FeatureBlock]:
        return self._blocks(self._target, self.truth)

    def _blocks(self, reader: BlockReader, truth: str | None) -> Iterator[FeatureBlock]:
        table, skipped = reader.table, self._skipped[reader]
        blocks = ahead(_read(reader, batch, truth) for batch in ahead(table.batches()))
        for block, letters in with_progress(blocks, table.name, lambda: table.share_read):
            skipped.add(letters, len(block))
            self._destinations.write({"dead_letters": letters})
            yield block
        skipped.require_rows()

    def _share_labeled(self) -> float:
        return self._tally.answered / max(1, self._skipped[self._target].used)

    def _prime(self, source: FeatureBlock, target: FeatureBlock) -> None:
        kept = Output()
        kept.messages["dead_letters"] = self.main.prime(source, target).messages["dead_letters"]
        self._emit(kept)
        if self._unweighted:
            self._unweighted.prime(source, target)

    def _label(self, block: FeatureBlock) -> None:
        output = self.main.process(block)
        _restore_order(output, block, by_time=self._target.time is not None)
        self._emit(output)
        if self._unweighted:
            self._tally.add_unweighted(self._unweighted.process(block))

    def _emit(self, output: Output) -> None:
        letters = output.messages["dead_letters"]
        self._skipped[self._readers()[0]].add(letters, -len(letters))
        self._tally.add(output)
        self._destinations.write(output.messages)

    def _weigh(self, block: FeatureBlock) -> None:
        """Every source row, by the final model of its pair."""
        weights = np.ones(len(block))
        for stream, rows in block.rows_by_stream().items():
            if model := self.main.model(stream):
                weights[rows] = model.weights(Rows(block.numbers[rows], block.categories[rows]))
        output = Output()
        predictions.add_weighted(output, block, weights, self._features)
        self._destinations.write(output.messages)

    def _final_statuses(self) -> list[Event]:
        statuses = []
        for last in list(self._tally.last.values())[:_REPORTED_PAIRS]:
            if (model := self.main.model(last.stream)) and model.ready:
                health = predictions.health(model.status())
                statuses.append(
                    Event(last.id, last.stream, last.time, model.count, "status", health=health)
                )
        return statuses
