"""What a report has kept of one pair."""

import json
from collections import Counter
from dataclasses import dataclass

from densiflow.estimators.fusion.results import Label
from densiflow.reports.charts import PALETTE
from densiflow.reports.sample import Columns
from densiflow.schemas.classify_messages import Health
from densiflow.schemas.messages import Event

Class = tuple[type, Label]
"""A label with its type, since Python holds 1 and True to be equal."""


def as_class(label: Label) -> Class:
    return type(label), label


def class_name(label: Label, classes: list[Class]) -> str:
    """Text is quoted where labels of other types could be taken for it."""
    plain = label and type(label) is str and all(kind is str for kind, _ in classes)
    return str(label) if plain else json.dumps(label, ensure_ascii=False)


@dataclass(frozen=True)
class Pair:
    """`class_counts` and `predictions` name a class by its place in `classes`."""

    classes: list[Class]
    class_counts: Counter[int]
    predictions: Columns
    statuses: list[Event]
    events: dict[str, list[Event]]
    event_counts: dict[str, int]
    live: bool

    @property
    def health(self) -> Health | None:
        return self.statuses[-1].health if self.statuses else None

    def name(self, label: Label) -> str:
        return class_name(label, self.classes)

    def colours(self) -> dict[int, str]:
        """For the commonest classes. In order of appearance, so that they hold on a live page."""
        common = sorted(k for k, _ in self.class_counts.most_common(len(PALETTE)))
        return dict(zip(common, PALETTE, strict=False))
