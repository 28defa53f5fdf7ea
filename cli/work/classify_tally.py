"""Counts a classify run's predictions, and holds them against the target's true labels."""

from collections import Counter
from typing import Any

from densiflow.cli.work.summary import Summary, counted, listed, warn_of_lookalikes
from densiflow.operators.output import Output
from densiflow.schemas import cells
from densiflow.schemas.block import Objects, objects
from densiflow.schemas.feature_block import FeatureBlock
from densiflow.schemas.messages import Event, Prediction

_SHOWN_PAIRS = 3


def as_truth(labels: list[Any]) -> Objects:
    """Labels as Kafka keys, so that 7 in one file is "7" in another."""
    return objects(name and name.encode() for name in cells.names(labels, "", {}).tolist())


class Tally:
    def __init__(self) -> None:
        self.last: dict[str, Prediction] = {}
        self._source: Counter[Any] = Counter()
        self._events: Counter[str] = Counter()
        # Rows by their true and their predicted label.
        self._outcomes: Counter[tuple[bytes | None, Any]] = Counter()
        self._unweighted: Counter[tuple[bytes | None, Any]] = Counter()

    @property
    def answered(self) -> int:
        return self._outcomes.total()

    def add_source(self, block: FeatureBlock) -> None:
        self._source.update(block.labels.tolist())

    def add(self, output: Output) -> None:
        self._outcomes.update(_outcomes(output))
        self._events.update(event.kind for event in output.messages["events"])
        self.last.update((message.stream, message) for message in output.messages["predictions"])

    def add_unweighted(self, output: Output) -> None:
        self._unweighted.update(_outcomes(output))

    def describe(self, summary: Summary, sampled: int | None, statuses: list[Event]) -> None:
        """`sampled` is None if the rows were taken in time order."""
        if source := self._source.total():
            how = "in time order" if sampled is None else "shuffled"
            how = f"a seeded sample of {sampled:,}" if sampled and sampled < source else how
            summary.add("Learned", f"{counted(source, 'row')}, {how}: {_mix(self._source)}")
            if sampled and sampled < source:
                summary.add("Learned", "a larger --source-window uses more of it, and takes longer")
        labels: Counter[Any] = Counter()
        for (_, label), count in self._outcomes.items():
            labels[label] += count
        unlabeled = labels.pop(None, 0)
        summary.add("Labeled", f"{counted(labels.total(), 'row')}: {_mix(labels)}")
        if unlabeled:
            why = "came before enough source rows" if sampled is None else "have no source rows"
            fix = "; without --time, the whole source is learned first" * (sampled is None)
            summary.add("Labeled", f"{unlabeled:,} more {why}, and are `warming_up`{fix}")
        if list(self.last) != [""]:
            summary.add("Pairs", f"{len(self.last):,}: {listed(map(repr, self.last), 5)}")
        del self._events["status"]
        if self._events:
            summary.add("Events", ", ".join(f"{n:,} {kind}" for kind, n in self._events.items()))
        for status in statuses[:_SHOWN_PAIRS]:
            _describe_health(summary, status)
        self._describe_accuracy(summary)
        warn_of_lookalikes(summary, "labels", self._source)

    def _describe_accuracy(self, summary: Summary) -> None:
        if not (known := sum(count for (truth, _), count in self._outcomes.items() if truth)):
            return
        right = _right(self._outcomes)
        summary.add("Accuracy", f"{right / known:.2%} on {counted(known, 'row')} with a true label")
        if self._unweighted:
            summary.add("Accuracy", f"{_right(self._unweighted) / known:.2%} without weights")
        for label, _ in self._source.most_common(1):
            (name,) = as_truth([label])
            share = sum(n for (truth, _), n in self._outcomes.items() if truth == name) / known
            summary.add("Accuracy", f"{share:.2%} by the source's majority class, {label!r}")


def _outcomes(output: Output) -> Any:
    labels = (message.label for message in output.messages["predictions"])
    return zip(output.keys["predictions"], labels, strict=True)


def _right(outcomes: Counter[tuple[bytes | None, Any]]) -> int:
    names = as_truth([label for _, label in outcomes])
    rows = zip(outcomes.items(), names, strict=True)
    return sum(count for ((truth, _), count), name in rows if truth and truth == name)


def _mix(labels: Counter[Any]) -> str:
    return listed((f"{label!r} ({count:,})" for label, count in labels.most_common()), 6) or "none"


def _describe_health(summary: Summary, status: Event) -> None:
    assert status.health is not None
    figures = []
    if (accuracy := status.health.estimated_target_accuracy) is not None:
        figures.append(f"about {accuracy:.0%} accurate on the latest rows, judged without labels")
    if (size := status.health.effective_sample_size) is not None:
        figures.append(f"the weighted source is worth {size:,.0f} rows")
    if figures:
        summary.add("Health", f"{status.stream!r}: " * bool(status.stream) + "; ".join(figures))
