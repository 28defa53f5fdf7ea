"""The recent rows of a stream, oldest first."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from densiflow.estimators.fusion.arrays import Flags, Floats, Ints

# This share of a window is set aside, in equal parts, for each class's newest rows.
_RESERVED_SHARE = 0.25


class Window(Struct, frozen=True):
    """Rows in raw units, each with what the model made of it on arrival."""

    values: Floats
    labels: Ints
    """Class numbers; UNLABELED on target rows."""
    times: Floats
    arrivals: Ints
    """Each row's place among all the rows of both streams."""
    predicted: Ints
    """The class that the model chose before it learned the row; UNLABELED before the first."""
    confidences: Floats

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | Flags | Ints) -> "Window":
        return Window(*(column[rows] for column in astuple(self)))

    def last(self, count: int) -> "Window":
        return self[max(len(self) - count, 0) :]

    @classmethod
    def empty(cls, width: int) -> "Window":
        whole, real = np.empty(0, np.int64), np.empty(0)
        return cls(np.empty((0, width)), whole, real, whole, whole, real)

    @classmethod
    def join(cls, parts: Sequence["Window"]) -> "Window":
        return cls(*map(np.concatenate, zip(*map(astuple, parts), strict=True)))


def newest(labels: Ints, size: int) -> Flags:
    """Which rows to keep: the last `size`, except that no class loses a row of its reserve."""
    sizes = np.bincount(labels)
    by_class = np.argsort(labels.astype(np.uint8), kind="stable")
    newer_of_class = np.empty(len(labels), np.int64)
    newer_of_class[by_class] = np.repeat(sizes.cumsum(), sizes) - 1 - np.arange(len(labels))
    unreserved = newer_of_class >= _RESERVED_SHARE * size // np.count_nonzero(sizes)
    return np.asarray(~unreserved | (unreserved.cumsum() > len(labels) - size))
