"""The classify report: what it keeps of predictions and events, and how it ranks pairs."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from densiflow.reports.base import Report
from densiflow.reports.classify import bias, course, files, quality
from densiflow.reports.classify.bias import Bias
from densiflow.reports.classify.course import DRIFTS, EVENT_NAMES
from densiflow.reports.classify.files import File, Side, Weigh
from densiflow.reports.classify.pair import Class, Pair, class_name
from densiflow.reports.history import History
from densiflow.reports.sample import Columns, Sample, in_order, sampling_keys
from densiflow.reports.streams import Floats, Streams
from densiflow.reports.views import (
    Card,
    Fact,
    Item,
    Sketch,
    StreamView,
    Table,
    Verdict,
    counted,
    percent,
    stream_title,
    whole,
)
from densiflow.schemas.block import Indexes
from densiflow.schemas.classify_job import Features
from densiflow.schemas.feature_block import FeatureBlock
from densiflow.schemas.messages import Event, Message, Prediction

_UNLABELED = -1
_SKETCHED_CLASSES = 8


class ClassifyReport(Report):
    """A stream here is a pair of a source and a target."""

    kind = "Classification"

    def __init__(self, title: str, live: bool = False) -> None:
        totals = ("labeled", "confidence", "accuracy", "judged", "measured", *EVENT_NAMES)
        super().__init__(title, Streams(*totals), live)
        self._classes: dict[Class, int] = {}
        self._class_counts: defaultdict[int, Counter[int]] = defaultdict(Counter)
        self._predictions = Sample(self._streams, budget=1_000_000, fewest=16, most=100_000)
        self._statuses = History(Event, most=256, budget=48 << 20, latest=live)
        self._events = {kind: History(Event, 256, 8 << 20, latest=live) for kind in EVENT_NAMES}
        self._files: dict[Side, File] = {}
        self._compared: tuple[Features, Weigh] | None = None

    def add_rows(self, side: Side, block: FeatureBlock) -> None:
        """Rows of a file, for `compare_files`."""
        if len(block):
            if side not in self._files:
                self._files[side] = File(block)
            self._files[side].add(block)

    def compare_files(self, features: Features, weigh: Weigh) -> None:
        """Sets the whole files against each other, in place of the last status's rows."""
        self._compared = features, weigh

    def _add(self, kind: type[Message], messages: list[Any]) -> None:
        if kind is Prediction:
            self._add_predictions(messages)
        elif kind is Event:
            for event in messages:
                self._add_event(event)

    def _add_predictions(self, predictions: list[Prediction]) -> None:
        rows = self._streams.count([p.stream for p in predictions])
        known = self._classes
        labels = [p.label for p in predictions]
        classes = np.array(
            [
                _UNLABELED if x is None else known.setdefault((type(x), x), len(known))
                for x in labels
            ]
        )
        labeled = classes != _UNLABELED
        confidences = np.array([p.confidence for p in predictions], np.float64)
        self._streams.add("labeled", rows.codes[labeled], 1.0)
        self._streams.add("confidence", rows.codes, np.nan_to_num(confidences))
        cells, counts = np.unique((rows.codes * len(known) + classes)[labeled], return_counts=True)
        for cell, count in zip(cells.tolist(), counts.tolist(), strict=True):
            self._class_counts[cell // len(known)][cell % len(known)] += count

        def read(chosen: Indexes) -> Columns:
            return {
                "ordinal": rows.ordinals[chosen],
                "time": np.array([predictions[row].time for row in chosen.tolist()], np.float64),
                "class": classes[chosen].astype(np.int32),
            }

        keys = np.where(labeled, sampling_keys(rows.ordinals, self.live), np.inf)
        self._predictions.add(rows.codes, keys, read)

    def _add_event(self, event: Event) -> None:
        code = self._streams.code(event.stream)
        if event.kind != "status":
            self._streams[event.kind][code] += 1
            self._events[event.kind].add(code, event)
        elif event.health:
            self._statuses.add(code, event)
            measured = event.health.measured
            accuracy = measured.accuracy if measured else event.health.estimated_target_accuracy
            self._streams["judged"][code] = accuracy is not None
            self._streams["measured"][code] = measured is not None
            self._streams["accuracy"][code] = accuracy or 0

    def _drifts(self) -> Floats:
        return np.asarray(np.sum([self._streams[kind] for kind in DRIFTS], axis=0))

    def _ranked(self) -> Indexes:
        accuracies = np.where(self._streams["judged"], self._streams["accuracy"], np.inf)
        return np.asarray(np.lexsort((-self._streams["rows"], -self._drifts(), accuracies)))

    def _verdict(self) -> Verdict:
        if not len(self._streams):
            return Verdict("No records to show", "plain")
        code = self._ranked()[0]
        statuses = self._statuses.of(code)
        if not (health := statuses[-1].health if statuses else None):
            return Verdict(f"{counted(self._streams['labeled'].sum(), 'row')} labeled", "plain")
        words = "Not enough rows to judge the accuracy"
        if (rare := quality.rare_class(health)) and rare.recall is not None:
            words = f"Class {class_name(rare.label, list(self._classes))}: recall {rare.recall:.0%}"
            if rare.precision is not None:
                words += f", precision {rare.precision:.0%}"
        elif health.measured:
            words = f"Measured accuracy {percent(health.measured.accuracy)}"
        elif estimate := quality.estimate_words(health):
            words = f"Estimated accuracy {estimate}"
        if len(self._streams) > 1:
            words += f" in the least accurate pair ({stream_title(self._streams.names[code])})"
        return Verdict(words, "warning" if health.warnings else "plain")

    def _ranking_words(self) -> tuple[str, str]:
        return "Pairs", "The least accurate first. Each key has its own model."

    def _items(self, codes: Indexes) -> list[Item]:
        totals = [self._streams[total] for total in ("judged", "measured", "accuracy", "rows")]
        columns = (column[codes].tolist() for column in (*totals, self._drifts()))
        items = []
        for code, judged, measured, accuracy, rows, drifts in zip(
            codes.tolist(), *columns, strict=True
        ):
            how = "measured" if measured else "estimated" if judged else "no accuracy yet"
            words = f"{how} · {counted(drifts, 'drift')} · {counted(rows, 'row')}"
            badge = percent(accuracy) if judged else ""
            items.append(Item(self._streams.names[code], badge, "plain", [words]))
        return items

    def _facts(self) -> list[Fact]:
        rows, labeled, confidence, retrains = (
            self._streams[total].sum() for total in ("rows", "labeled", "confidence", "retrain")
        )
        facts = [("Pairs", whole(len(self._streams)))] * (len(self._streams) > 1)
        facts.append(("Rows labeled", whole(labeled)))
        if rows > labeled:
            facts.append(("Unlabeled in warm-up", whole(rows - labeled)))
        if labeled:
            facts.append(("Mean confidence", percent(confidence / labeled)))
        if (drifts := self._drifts().sum()) or retrains:
            facts += [("Drifts", whole(drifts)), ("Trainings", whole(retrains))]
        return facts

    def _view(self, code: int, drawn: int) -> StreamView:
        pair = Pair(
            classes=list(self._classes),
            class_counts=self._class_counts.get(code, Counter()),
            predictions=in_order(self._predictions.of(code)),
            statuses=self._statuses.of(code),
            events={kind: history.of(code) for kind, history in self._events.items()},
            event_counts={kind: int(self._streams[kind][code]) for kind in EVENT_NAMES},
            live=self.live,
        )
        name = self._streams.names[code]
        cards = quality.warnings(pair) + quality.classes(pair) + course.cards(pair)
        cards += self._bias_cards(name, pair) + quality.late_labels(pair)
        return StreamView(name, quality.facts(pair), cards)

    def _bias_cards(self, name: str, pair: Pair) -> list[Card]:
        if self._compared and (found := files.compare(name, self._files, *self._compared)):
            return bias.cards(found)
        if health := pair.health:
            weights, size = health.weight_histogram, health.effective_sample_size
            return bias.cards(Bias(health.features, weights, size, "the latest rows"))
        reading = "The features, the weights and the accuracy come from status events."
        return [Card("Source against target", f"{reading} None has come yet.", wide=True)]

    def _sketches(self, codes: Indexes) -> tuple[list[Card], list[Sketch]]:
        reading = "For all the pictures of this pair, make a report of its rows alone."
        blank = Card("Classes", reading, table=Table(["Label", "Predicted"], [], [1]), wide=True)
        classes = list(self._classes)
        names = [class_name(label, classes) for _, label in classes]
        counts = (self._class_counts.get(code, Counter()) for code in codes.tolist())
        return [blank], [
            Sketch(0, [[names[k], whole(n)] for k, n in count.most_common(_SKETCHED_CLASSES)])
            for count in counts
        ]
