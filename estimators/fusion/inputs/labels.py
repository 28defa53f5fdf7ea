"""Labels to class numbers, in the order of their first appearance."""

from typing import Any

import numpy as np

from densiflow.estimators.fusion.arrays import Flags, Ints
from densiflow.estimators.fusion.results import Label
from densiflow.estimators.fusion.settings import MAX_CLASSES

UNLABELED = -1
_PLAIN = (str, int, bool)


def number_labels(y: Any, is_source: Flags, known: list[Label]) -> tuple[Ints, list[Label]]:
    """Each row's class number, and `known` with the new classes. A target row's y is not read."""
    labels = y.tolist() if hasattr(y, "tolist") else y
    if not hasattr(labels, "__len__") or isinstance(labels, str) or len(labels) != len(is_source):
        raise ValueError(f"y must hold one label for each of the {len(is_source)} rows")
    # The type is part of the key because 1 == True.
    numbers = {(type(label), label): number for number, label in enumerate(known)}
    classes = np.full(len(is_source), UNLABELED)
    rows = is_source.nonzero()[0]
    found = []
    for row in rows.tolist():
        label = labels[row] if type(labels[row]) in _PLAIN else _plain(labels[row], row)
        found.append(numbers.setdefault((type(label), label), len(numbers)))
    classes[rows] = found
    if len(numbers) > MAX_CLASSES:
        raise ValueError(
            f"there would be {len(numbers)} classes; at most {MAX_CLASSES} are possible"
        )
    return classes, [label for _, label in numbers]


def renumber(labels: Ints, classes: list[Label], known: int) -> tuple[Ints, list[Label]]:
    """For rows in a new order. The first `known` classes keep their numbers."""
    order = list(dict.fromkeys([*range(known), *labels.tolist()]))
    return np.argsort(order)[labels], [classes[number] for number in order]


def _plain(label: Any, row: int) -> Label:
    if isinstance(label, np.generic):
        label = label.item()
    # An array of integer labels turns to floats once it holds a NaN for a target row.
    if isinstance(label, float) and label.is_integer():
        return int(label)
    if not isinstance(label, str | int):
        raise ValueError(f"the label of row {row} is {label!r}; it must be a str, int or bool")
    return label
