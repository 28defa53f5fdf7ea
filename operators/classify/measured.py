"""What was predicted, held against the true labels."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import Struct

from densiflow.estimators.fusion.results import Label
from densiflow.schemas.classify_messages import Measured, MeasuredClass

# A status measures the last one to two times this many labels: over 100 of a class of 1%.
GENERATION_ROWS = 10_000

# Rows by the numbers of their true class and their predicted one.
Confusion = dict[tuple[int, int], int]


class RecentOutcomes(Struct):
    newer: Confusion = {}
    older: Confusion = {}
    newer_rows: int = 0

    def add(self, truth: int, predicted: int) -> None:
        if self.newer_rows == GENERATION_ROWS:
            self.older, self.newer, self.newer_rows = self.newer, {}, 0
        self.newer[truth, predicted] = self.newer.get((truth, predicted), 0) + 1
        self.newer_rows += 1

    def retract(self, truth: int, predicted: int) -> None:
        for confusion in (self.newer, self.older):
            if confusion.get((truth, predicted)):
                confusion[truth, predicted] -= 1
                return

    def confusion(self) -> Confusion:
        return Counter(self.newer) + Counter(self.older)


def measured(
    confusion: Confusion,
    classes: Mapping[int, Label] | Sequence[Label],
    average_precisions: Mapping[int, float | None] | None = None,
) -> Measured | None:
    """None where there is only one class, with which every answer is right."""
    truths: Counter[int] = Counter()
    given: Counter[int] = Counter()
    for (truth, predicted), count in confusion.items():
        truths[truth] += count
        given[predicted] += count
    if not (rows := truths.total()) or len(classes) < 2:
        return None
    numbers = sorted(truths | given, key=lambda number: repr(classes[number]))
    right = {number: confusion.get((number, number), 0) for number in numbers}
    figures = [
        MeasuredClass(
            label=classes[number],
            rows=truths[number],
            precision=count / given[number] if given[number] else None,
            recall=count / truths[number] if truths[number] else None,
            average_precision=(average_precisions or {}).get(number),
        )
        for number, count in right.items()
    ]
    return Measured(rows, sum(right.values()) / rows, figures)
