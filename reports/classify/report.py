"""The classify report: what it keeps of predictions and events, and how it ranks pairs."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from densiflow.estimators.fusion.results import Label
from densiflow.reports.base import Report
from densiflow.reports.classify import pair as classify_charts
from densiflow.reports.classify.pair import DRIFTS, EVENT_NAMES
from densiflow.reports.history import History
from densiflow.reports.sample import Columns, Sample, in_order, sampling_keys
from densiflow.reports.streams import Floats, Streams
from densiflow.reports.views import Card, Fact, percent, whole
from densiflow.schemas.block import Indexes
from densiflow.schemas.messages import Event, Message, Prediction

_UNLABELED = -1


class ClassifyReport(Report):
    """A stream here is a pair of a source and a target."""

    kind = "Classification"

    def __init__(self, title: str, live: bool = False) -> None:
        totals = ("labeled", "confidence", "estimate", "estimated", *EVENT_NAMES)
        super().__init__(title, Streams(*totals), live)
        # By type too: Python holds 1 and True to be equal.
        self._classes: dict[tuple[type, Label], int] = {}
        self._class_counts: defaultdict[int, Counter[int]] = defaultdict(Counter)
        self._predictions = Sample(self._streams, budget=1_000_000, fewest=16, most=100_000)
        self._statuses = History(Event, most=256, budget=48 << 20, latest=live)
        self._events = {kind: History(Event, 256, 8 << 20, latest=live) for kind in EVENT_NAMES}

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
            estimate = event.health.estimated_target_accuracy
            self._streams["estimated"][code] = estimate is not None
            self._streams["estimate"][code] = estimate or 0

    def _drifts(self) -> Floats:
        return np.asarray(np.sum([self._streams[kind] for kind in DRIFTS], axis=0))

    def _ranked(self) -> Indexes:
        estimates = np.where(self._streams["estimated"], self._streams["estimate"], np.inf)
        return np.asarray(np.lexsort((-self._streams["rows"], -self._drifts(), estimates)))

    def _ranking_words(self) -> tuple[str, str, list[str]]:
        return (
            "Pairs, least accurate first",
            "Each key has a model of its own. Accuracy is estimated, without the target's labels.",
            ["Pair", "Accuracy", "Drifts", "Rows"],
        )

    def _standings(self, codes: Indexes) -> list[tuple[list[str], float, bool]]:
        streams = self._streams
        columns = streams["estimated"], streams["estimate"], self._drifts(), streams["rows"]
        return [
            ([percent(estimate) if known else "n/a", whole(drifts), whole(rows)], estimate, False)
            for known, estimate, drifts, rows in zip(
                *(column[codes].tolist() for column in columns), strict=True
            )
        ]

    def _facts(self) -> list[Fact]:
        return [("Pairs", whole(len(self._streams))), *self._counts(slice(None))]

    def _counts(self, codes: int | slice) -> list[Fact]:
        rows, labeled, confidence, retrains = (
            self._streams[total][codes].sum()
            for total in ("rows", "labeled", "confidence", "retrain")
        )
        facts = [("Rows labeled", whole(labeled))]
        if rows > labeled:
            facts.append(("Unlabeled in warm-up", whole(rows - labeled)))
        if labeled:
            facts.append(("Mean confidence", percent(confidence / labeled)))
        if (drifts := self._drifts()[codes].sum()) or retrains:
            facts += [("Drifts", whole(drifts)), ("Trainings", whole(retrains))]
        return facts

    def _view(self, code: int, drawn: int) -> tuple[list[Fact], list[Card]]:
        pair = classify_charts.Pair(
            labels=[label for _, label in self._classes],
            class_counts=self._class_counts.get(code, Counter()),
            predictions=in_order(self._predictions.of(code)),
            statuses=self._statuses.of(code),
            events={kind: history.of(code) for kind, history in self._events.items()},
            event_counts={kind: int(self._streams[kind][code]) for kind in EVENT_NAMES},
            live=self.live,
        )
        return classify_charts.facts(pair) + self._counts(code), classify_charts.cards(pair)
