"""What every summary of a stream can do, and the limits that a stored one is held to."""

from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np

from densiflow.estimators.gleam.numerics import Floats
from densiflow.estimators.stored import require

# Far beyond what any input gives, yet small enough that the cost of a join stays finite.
LARGEST_WEIGHT, LARGEST_MEAN, LARGEST_SSE = 1e30, 1e110, 1e255


class Summary(Protocol):
    """Immutable, and of bounded size."""

    @property
    def dimensions(self) -> int: ...
    @property
    def weight(self) -> float: ...
    @property
    def nbytes(self) -> int: ...

    def absorbed(self, values: Floats, seen: int) -> Self:
        """With these values too, which follow `seen` earlier ones."""

    def faded(self, factor: float) -> Self:
        """With each value's weight times `factor`."""

    def thinned(self) -> Self:
        """Smaller, for a closed pane of a window."""

    def joined(self, others: Sequence[Self]) -> Self: ...


class Mappable(Summary, Protocol):
    """A summary that can turn with the axes of a PCA."""

    def mapped(self, matrix: Floats, shift: Floats) -> Self:
        """The summary of `values @ matrix + shift`."""


def require_weights(weights: Floats) -> None:
    require(((weights > 0) & (weights < LARGEST_WEIGHT)).all(), "a weight is out of range")


def require_moderate(numbers: Floats, name: str, limit: float = LARGEST_MEAN) -> None:
    require((np.abs(numbers) < limit).all(), f"{name} is out of range")
