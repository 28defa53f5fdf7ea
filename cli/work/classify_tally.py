"""Counts a classify run's predictions, and holds them against the target's true labels."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from densiflow.estimators.fusion.results import Label, Replay
from densiflow.operators.classify.measured import measured
from densiflow.operators.classify.predictions import ClassifyOutput
from densiflow.schemas import cells
from densiflow.schemas.block import Objects, group
from densiflow.schemas.classify_messages import Measured
from densiflow.schemas.feature_block import PlacedBlock

# Average precision needs every row's probability, so it is kept for only this many classes.
SCORED_CLASSES = 8
_UNKNOWN = -1
Numbers = NDArray[np.int32]


def name_of(label: Label) -> str:
    """So that 7 in one file is "7" in another. It is empty for a missing label."""
    return cells.names([label], "", {})[0] or ""


class Classes:
    """Numbers the labels of all files, by their names."""

    def __init__(self) -> None:
        self.labels: list[Label] = []
        self._numbers: dict[str, int] = {"": _UNKNOWN}
        # Typed, because 1 == True.
        self._number_of = lru_cache(maxsize=None, typed=True)(self._number_by_name)

    def numbers(self, labels: Iterable[Any]) -> Numbers:
        return np.fromiter(map(self._number_of, labels), np.int32)

    def _number_by_name(self, label: Any) -> int:
        if (name := name_of(label)) not in self._numbers:
            self._numbers[name] = len(self.labels)
            self.labels.append(label)
        return self._numbers[name]


class Answers(NamedTuple):
    """Target rows that were given a label."""

    offsets: NDArray[np.int64]
    times: NDArray[np.float64]
    pairs: Numbers
    predicted: Numbers
    scores: NDArray[np.float32]
    """The probability of each scored class."""


class Truths:
    """The target's true labels, by row number."""

    def __init__(self, classes: Classes) -> None:
        self._classes = classes
        self._in_column: list[tuple[NDArray[np.int64], Numbers]] = []
        self._by_id: dict[tuple[int, float], Label] = {}
        self._otherwise: Label | None = None
        self._closed_by = -np.inf

    def add_column(self, rows: PlacedBlock, labels: Objects) -> None:
        plain = cells.identifiers(labels.tolist(), "", {}, booleans=True)
        self._in_column.append((rows.offsets, self._classes.numbers(plain)))

    def add_by_id(self, output: ClassifyOutput) -> None:
        # With its time, since a loaded model may hold a record of that row in an earlier file.
        self._by_id.update(((offset, time), label) for offset, time, label in output.truths)

    def close(self, otherwise: Label | None, closed_by: float) -> None:
        """The records up to `closed_by` have had all their time to get a label."""
        self._otherwise, self._closed_by = otherwise, closed_by

    def of(self, answers: Answers) -> Numbers:
        if self._in_column:
            offsets, numbers = map(np.concatenate, zip(*self._in_column, strict=True))
            return np.asarray(numbers[np.searchsorted(offsets, answers.offsets)])
        places = zip(answers.offsets.tolist(), answers.times.tolist(), strict=True)
        truths = self._classes.numbers(self._by_id.get(place, self._otherwise) for place in places)
        if self._otherwise is not None:
            # Of later records only the positives are known, which would flatter the precision.
            truths[answers.times > self._closed_by] = _UNKNOWN
        return truths


class Tally:
    """One classifier's answers. They are kept by row only if `truths` will be known."""

    def __init__(self, classes: Classes, truths: Truths | None) -> None:
        self.labels: Counter[Any] = Counter()
        self.events: Counter[str] = Counter()
        self.last_rows: dict[str, PlacedBlock] = {}
        """Of each pair."""
        self.scored: list[int] = []
        """The numbers of the classes whose probabilities are kept."""
        self._classes, self._truths = classes, truths
        self._pairs: dict[str, int] = {}
        self._answers: list[Answers] = []

    def add(self, output: ClassifyOutput) -> None:
        self.events.update(event.kind for event in output.messages["events"])
        for rows, answers in output.answered:
            self.last_rows[rows.streams[0]] = rows[np.array([-1])]
            self.labels.update(answers.labels if answers else {None: len(rows)})
        if self._truths:
            self._answers += [self._kept(rows, said) for rows, said in output.answered if said]

    def measure(self) -> tuple[Measured | None, dict[str, Measured | None]]:
        """Over all rows, and for each pair."""
        if not (self._truths and self._answers):
            return None, {}
        answers = Answers(*map(np.concatenate, zip(*self._answers, strict=True)))
        truths = self._truths.of(answers)

        def of(rows: Any) -> Measured | None:
            rows = rows[truths[rows] != _UNKNOWN]
            return self._measured(truths[rows], answers.predicted[rows], answers.scores[rows])

        order, spans = group(answers.pairs.astype(np.intp))
        pairs = {name: of(order[slice(*s)]) for name, s in zip(self._pairs, spans, strict=True)}
        return of(order) if len(pairs) > 1 else next(iter(pairs.values())), pairs

    def _kept(self, rows: PlacedBlock, answers: Replay) -> Answers:
        numbers = self._classes.numbers(answers.classes)
        scores = answers.probabilities @ np.equal.outer(numbers, self.scored)
        pair = self._pairs.setdefault(rows.streams[0], len(self._pairs))
        pairs = np.full(len(rows), pair, np.int32)
        predicted = self._classes.numbers(answers.labels)
        return Answers(rows.offsets, rows.times, pairs, predicted, scores.astype(np.float32))

    def _measured(self, truths: Numbers, predicted: Numbers, scores: Any) -> Measured | None:
        confusion = Counter(zip(truths.tolist(), predicted.tolist(), strict=True))
        precisions = {
            number: average_precision(truths == number, column)
            for number, column in zip(self.scored, scores.T, strict=True)
        }
        return measured(confusion, self._classes.labels, precisions)


def average_precision(is_positive: NDArray[np.bool_], scores: NDArray[Any]) -> float | None:
    """The mean, over the positives, of the precision among the rows that score at least as high."""
    positives = np.sort(scores[is_positive])
    if not len(positives):
        return None
    hits = len(positives) - np.searchsorted(positives, positives)
    flagged = len(scores) - np.searchsorted(np.sort(scores), positives)
    return float(np.mean(hits / flagged))
