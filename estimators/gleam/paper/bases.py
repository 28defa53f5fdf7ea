"""The paper's base estimators, which keep the kernel centres: a sample, or Cluster Kernels."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Protocol

import msgspec
import numpy as np

from densiflow.estimators.gleam.numerics import Floats
from densiflow.estimators.gleam.rows import (
    CENTRE,
    SSE,
    WEIGHT,
)
from densiflow.estimators.gleam.summaries.clusters import (
    NEGLIGIBLE_WEIGHT,
    PANE_SHARE,
    check_table,
    compress,
    interleaved,
    scaled,
    singletons,
)
from densiflow.estimators.gleam.summaries.summary import (
    LARGEST_WEIGHT,
    Summary,
    require_moderate,
)
from densiflow.estimators.stored import Shape, require

# The paper's M.
KERNELS = 1000


class Base(Summary, Protocol):
    """A base estimator: any summary that yields kernels."""

    def kernels(self) -> tuple[Floats, Floats]:
        """Their weights, and a row for each one's centre."""


class Sample(msgspec.Struct, frozen=True, tag="sample"):
    """The values with the smallest random keys. Keys grow as weights fade, so samples can merge."""

    points: Annotated[Floats, Shape("values", "dimensions")]
    keys: Annotated[Floats, Shape("values")]
    weight: float = 0.0
    # Every value with a smaller key is in the sample. No key of a whole weight exceeds 37.
    threshold: float = 37 / NEGLIGIBLE_WEIGHT

    def check_stored(self) -> None:
        require_moderate(self.points, "a sampled value")
        require(self.threshold > 0 and (self.keys >= 0).all(), "a sample's keys are out of range")
        require(0 <= self.weight < LARGEST_WEIGHT, "a sample's weight is out of range")

    @property
    def dimensions(self) -> int:
        return int(self.points.shape[1])

    @property
    def nbytes(self) -> int:
        return self.points.nbytes + self.keys.nbytes

    def kernels(self) -> tuple[Floats, Floats]:
        return np.full(len(self.keys), self.weight / len(self.keys)), self.points

    def absorbed(self, values: Floats, seen: int) -> "Sample":
        uniform = np.random.default_rng(seen).random(len(values))
        return self.joined([Sample(values, -np.log1p(-uniform), float(len(values)))])

    def faded(self, factor: float) -> "Sample":
        factor = max(factor, 1e-100)
        threshold = min(self.threshold / factor, 37 / NEGLIGIBLE_WEIGHT)
        weight = self.weight * factor
        faded = Sample(self.points, self.keys / factor, weight, threshold)._smallest(KERNELS)
        return faded if len(faded.keys) else Sample(faded.points, faded.keys)

    def thinned(self) -> "Sample":
        return self._smallest(int(KERNELS * PANE_SHARE))

    def joined(self, others: Sequence["Sample"]) -> "Sample":
        parts = [self, *others]
        return Sample(
            np.concatenate([part.points for part in parts]),
            np.concatenate([part.keys for part in parts]),
            sum(part.weight for part in parts),
            min(part.threshold for part in parts),
        )._smallest(KERNELS)

    def mapped(self, matrix: Floats, shift: Floats) -> "Sample":
        return msgspec.structs.replace(self, points=self.points @ matrix + shift)

    def _smallest(self, count: int) -> "Sample":
        threshold = self.threshold
        if len(self.keys) > count:
            threshold = min(threshold, float(np.partition(self.keys, count)[count]))
        kept = self.keys < threshold
        if len(kept) > count and not kept.any():  # Merged copies of one stream tie.
            kept = np.arange(len(kept)) < count
        return Sample(self.points[kept], self.keys[kept], self.weight, threshold)


class ClusterKernels(msgspec.Struct, frozen=True, tag="cluster kernels"):
    """Weighted centres in one dimension. The neighbours whose joining adds least SSE are joined."""

    # Rows of weight and rising centre.
    table: Annotated[Floats, Shape(2, "kernels")] = np.empty((2, 0))

    dimensions: ClassVar[int] = 1

    def check_stored(self) -> None:
        check_table(self._clusters())

    @property
    def weight(self) -> float:
        return float(self.table[WEIGHT].sum())

    @property
    def nbytes(self) -> int:
        return self.table.nbytes

    def kernels(self) -> tuple[Floats, Floats]:
        return self.table[WEIGHT], self.table[CENTRE, :, None]

    def absorbed(self, values: Floats, seen: int) -> "ClusterKernels":
        return _reduced([self._clusters(), singletons(values[:, 0])], KERNELS)

    def faded(self, factor: float) -> "ClusterKernels":
        return ClusterKernels(scaled(self._clusters(), factor)[:SSE].copy())

    def thinned(self) -> "ClusterKernels":
        return _reduced([self._clusters()], int(KERNELS * PANE_SHARE))

    def joined(self, others: Sequence["ClusterKernels"]) -> "ClusterKernels":
        return _reduced([part._clusters() for part in (self, *others)], KERNELS)

    def _clusters(self) -> Floats:
        return np.vstack([self.table, np.zeros(self.table.shape[1])])


def _reduced(tables: list[Floats], size: int) -> ClusterKernels:
    return ClusterKernels(compress(interleaved(tables), size, ward=True)[:SSE].copy())
