"""Takes a target file, and its source or labels, through the classify step."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import structs

from densiflow.cli.work import classify_summary as lines
from densiflow.cli.work.classify_side import Side
from densiflow.cli.work.classify_tally import SCORED_CLASSES, Classes, Tally, Truths, name_of
from densiflow.cli.work.destinations import Destinations
from densiflow.cli.work.features import Found
from densiflow.cli.work.row_order import in_large_blocks, sample_by_stream
from densiflow.cli.work.summary import Summary, warn_of_lookalikes, with_progress
from densiflow.estimators.fusion.fusion import Fusion
from densiflow.estimators.fusion.results import Label
from densiflow.estimators.fusion.rows import Rows
from densiflow.estimators.fusion.settings import TARGET_SAMPLE_ROWS, FusionSettings
from densiflow.operators.classify.ledger import Rules
from densiflow.operators.classify.pages import PageCache, Pages
from densiflow.operators.classify.predictions import ClassifyOutput, health
from densiflow.operators.classify.shard_step import ShardStep
from densiflow.operators.classify.step import ClassifyStep
from densiflow.operators.state.saved_models import CACHE_BYTES, Saved
from densiflow.schemas.classify_job import Features, Waiting
from densiflow.schemas.classify_messages import Health, Measured
from densiflow.schemas.feature_block import PlacedBlock
from densiflow.schemas.messages import Event, Prediction
from densiflow.tables.ordering import InTimeOrder
from densiflow.tables.writers import Shape

# A source is learned whole up to this many cells, or as many rows as the long memory holds.
SOURCE_CELLS = 20_000_000
# For the records that are held for their labels. The others stay in their compact form.
_HELD_BYTES = 256 * 2**20


class Sides(NamedTuple):
    source: Side | None
    target: Side
    labels: Side | None


class _Classifier:
    """The step, with the state that a job would keep for it, and a tally of its answers."""

    def __init__(self, step: ClassifyStep, saved: Saved, run: "Run") -> None:
        self.step, self.tally = step, Tally(run.classes, run.truths)
        self.shard = saved.shard(step.models.settings.fixed())
        most_waiting = Waiting().model_rows if run.sides.source else 0
        pages = Pages(self.shard, PageCache(_HELD_BYTES))
        self.in_order = ShardStep(step, pages, most_waiting, run.rules)

    def model(self, stream: str) -> Fusion | None:
        kept = self.step.models.find(self.shard, stream)
        return kept.model if kept and kept.model.classes else None


class Run:
    """With `rules`, `sides` has labels by id."""

    def __init__(
        self,
        saved: Saved,
        model: FusionSettings,
        features: Features,
        sides: Sides,
        rules: Rules | None,
        destinations: Destinations,
    ) -> None:
        self.sides, self.rules, self.classes = sides, rules, Classes()
        self._model, self._features, self._destinations = model, features, destinations
        self._timed = sides.target.reader.time is not None
        self._truths = Truths(self.classes)
        self.truths = self._truths if sides.target.truth or rules else None
        weighted = ["weighted"] if self._timed and "weighted" in destinations.paths else []
        self.main = _Classifier(ClassifyStep(model, features, weighted, CACHE_BYTES), saved, self)
        self._classifiers = [self.main]
        self._learned = sides.source.label_counts if sides.source else Counter()
        self._shape = _shape(sides, features)
        self._report = destinations.start(self._shape, sides.target.table.name)

    def add_unweighted(self) -> None:
        model = structs.replace(self._model, weighting=False)
        step = ClassifyStep(model, self._features, [], CACHE_BYTES)
        self._classifiers.append(_Classifier(step, Saved("classify"), self))

    def in_time_order(self) -> None:
        width = len(self._features.numeric), len(self._features.categorical)
        blocks = chain.from_iterable(map(self._read, self.sides))
        ordered = (block for block, _ in InTimeOrder(block.widened(*width) for block in blocks))
        self._settle_classes()
        latest = -np.inf
        for block in with_progress(self._batched(ordered), "Labeling", self._share_labeled):
            latest = block.times[-1]
            for classifier, output in self._outputs():
                classifier.in_order.process(block, output)
        for classifier, output in self._outputs():
            classifier.in_order.close(output)
        if self.rules:
            self._truths.close(self.rules.otherwise, latest - self.rules.within_ms)

    def at_once(self) -> None:
        """Learns the source for a sample of the target, and then labels each row on its own."""
        model, source = self._model, self.sides.source
        size = max(model.memory_rows, SOURCE_CELLS // len(self._features.names))
        sources = sample_by_stream(self._read(source), size, model.seed)
        targets = sample_by_stream(self.sides.target.peek(), TARGET_SAMPLE_ROWS, model.seed)
        self._learned = Counter(chain.from_iterable(rows.labels for rows in sources.values()))
        self._settle_classes()
        streams = [*sources, *(s for s in targets if s not in sources and self.main.model(s))]
        for stream in with_progress(streams, "Learning", lambda: 1 - len(sources) / len(streams)):
            none = (sources.get(stream) or targets[stream])[:0]
            labeled, sample = sources.pop(stream, none), targets.pop(stream, none)
            for classifier, output in self._outputs():
                classifier.step.fit(classifier.shard, labeled, sample, output)
        for block in self._batched(self._read(self.sides.target)):
            for classifier, output in self._outputs():
                classifier.step.answer(classifier.shard, block, output)
        if source and "weighted" in self._destinations.paths:
            for block in source.peek():
                self._write_weighted(block)

    def finish(self, found: Found) -> Summary:
        summary, tally = Summary(), self.main.tally
        for side in filter(None, self.sides):
            side.skipped.describe(summary, side.title)
        if self.rules and (join := self.main.in_order.join):
            streams = set().union(*(side.streams for side in filter(None, self.sides)))
            lines.describe_labels(summary, join.total(streams), self.rules.otherwise)
        found.describe(summary)
        if source := self.sides.source:
            how = "in time order" if self._timed else "at once"
            lines.describe_learned(summary, self._learned, source.label_counts.total(), how)
        lines.describe_answers(summary, tally, self._why_unlabeled())
        whole, of_pairs = tally.measure()
        healths = self._final_statuses(of_pairs)
        for stream in list(healths)[: lines.SHOWN_PAIRS]:
            lines.describe_health(summary, stream, healths[stream])
        if whole:
            others = [classifier.tally.measure()[0] for classifier in self._classifiers[1:]]
            majority = next((label for label, _ in self._learned.most_common(1)), None)
            lines.describe_accuracy(summary, whole, next(iter(others), None), majority)
            lines.describe_rare_classes(summary, whole, self._model.positive)
        lines.describe_warnings(summary, healths)
        warn_of_lookalikes(summary, "labels", self._given_labels())
        if self._report and source:
            self._report.compare_files(self._features, self._weights)
        return summary

    def _read(self, side: Side | None) -> Iterator[PlacedBlock]:
        for block in side.read(self._destinations, self._truths.add_column) if side else ():
            if self._report and side and side is not self.sides.labels:
                self._report.add_rows(side.title.lower(), block)
            yield block

    def _batched(self, blocks: Iterator[PlacedBlock]) -> Iterator[PlacedBlock]:
        return in_large_blocks(blocks) if self.sides.target.reader.mapping.keys else blocks

    def _given_labels(self) -> Counter[Any]:
        return sum((side.label_counts for side in filter(None, self.sides)), Counter())

    def _settle_classes(self) -> None:
        """Once the labeled files are read, and before the first prediction."""
        given = self._given_labels()
        labels = [label for label, _ in reversed(given.most_common())]
        labels += [self.rules.otherwise] if self.rules and self.rules.otherwise is not None else []
        for stream, _ in list(self.main.shard.seen.items()):
            labels += model.classes if (model := self.main.model(stream)) else []
        scored = list(dict.fromkeys(self.classes.numbers(labels).tolist()))[:SCORED_CLASSES]
        for classifier in self._classifiers:
            classifier.tally.scored = scored
        for label in sorted(labels, key=name_of):
            self._shape.added[f"probability.{name_of(label)}"] = _probability_of(label)

    def _outputs(self) -> Iterator[tuple[_Classifier, ClassifyOutput]]:
        """Each classifier with an output to fill, which is then counted and written."""
        for classifier in self._classifiers:
            yield classifier, (output := ClassifyOutput())
            classifier.tally.add(output)
            if classifier is self.main:
                self._truths.add_by_id(output)
                self._write(output)

    def _write(self, output: ClassifyOutput) -> None:
        if source := self.sides.source:
            letters = [m for m in output.messages["dead_letters"] if m.topic == source.table.name]
            source.skipped.add(letters, -len(letters))
        if predictions := output.messages.pop("predictions", None):
            if self._report:
                self._report.add(predictions)
            offsets = np.concatenate([rows.offsets for rows, _ in output.answered])
            if self._timed:
                self._destinations.write_rows("predictions", predictions, offsets)
            else:
                in_file_order = [predictions[row] for row in np.argsort(offsets).tolist()]
                self._destinations.write_rows("predictions", in_file_order)
        self._destinations.write(output.messages)

    def _share_labeled(self) -> float:
        return self.main.tally.labels.total() / max(1, self.sides.target.skipped.used)

    def _weights(self, stream: str, numbers: Any, categories: Any) -> Any:
        """By the pair's final model, if it has one."""
        model = self.main.model(stream)
        return model.weights(Rows(numbers, categories)) if model else None

    def _write_weighted(self, block: PlacedBlock) -> None:
        weights, output = np.ones(len(block)), ClassifyOutput()
        for stream, rows in block.rows_by_stream().items():
            found = self._weights(stream, block.numbers[rows], block.categories[rows])
            weights[rows] = 1 if found is None else found
        output.add_weighted(block, weights, self._features)
        self._destinations.write(output.messages)

    def _why_unlabeled(self) -> str:
        if self.rules and not self.sides.source:
            if self.rules.otherwise is None:
                return "came before enough labels"
            return "came before any row's --within-days were over, which gives --otherwise its rows"
        if self._timed:
            return "came before enough source rows; without --time, the source is learned first"
        return "have no source rows"

    def _final_statuses(self, of_pairs: dict[str, Measured | None]) -> dict[str, Health]:
        """Each pair's health at the end, with the whole file's measured figures."""
        healths: dict[str, Health] = {}
        statuses = []
        for stream, last in self.main.tally.last_rows.items():
            if (model := self.main.model(stream)) and model.ready:
                # Comparing features is the slow part of a status.
                status = model.status(features=len(healths) < lines.SHOWN_PAIRS)
                final = healths[stream] = health(status)
                final.measured = of_pairs.get(stream)
                if join := self.main.in_order.join:
                    final.labels = join.total([stream])
                about = last.ids[0], stream, last.time_list()[0], model.count
                statuses.append(Event(*about, "status", health=final))
        if self._report:
            self._report.add(statuses)
        if not self._timed:  # In time order, the events are exactly the job's.
            self._destinations.write_rows("events", statuses)
        return healths


def _shape(sides: Sides, features: Features) -> Shape:
    readers = [side.reader for side in (sides.source, sides.target) if side]
    ids = {reader.arrow_type(reader.mapping.id) for reader in readers}
    labeled = [side.reader for side in (sides.source, sides.labels) if side]
    labels = {reader.arrow_type(reader.mapping.label) for reader in labeled}
    kinds = {"id": ids, "label": labels}
    types = {name: found.pop() if len(found) == 1 else pa.string() for name, found in kinds.items()}
    columns = dict.fromkeys(features.numeric, pa.float64())
    columns |= dict.fromkeys(features.categorical, pa.string())
    return Shape(types, {"features": columns})


def _probability_of(label: Label) -> Any:
    def probability(prediction: Prediction) -> float | None:
        if prediction.probabilities is None:
            return None
        return sum((share.value for share in prediction.probabilities if share.label == label), 0.0)

    return probability
