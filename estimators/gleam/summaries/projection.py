"""Streaming PCA for wide input (section 5.5): a summary of the leading components."""

from collections.abc import Sequence
from functools import reduce
from typing import Annotated, Generic, TypeVar

import msgspec
import numpy as np

from densiflow.estimators.gleam.numerics import Floats, compiled
from densiflow.estimators.gleam.summaries.summary import (
    LARGEST_SSE,
    LARGEST_WEIGHT,
    Mappable,
    require_moderate,
)
from densiflow.estimators.stored import Shape, require

# For the axes alone, values are cut off this many 5-95% ranges out, so that no spike takes one.
SPIKE_RANGES = 5.0

Inner = TypeVar("Inner", bound=Mappable)


class Axes(msgspec.Struct, frozen=True):
    """The state of scikit-learn's IncrementalPCA."""

    components: Annotated[Floats, Shape("components", "dimensions")]
    singular_values: Annotated[Floats, Shape("components")]
    mean: Annotated[Floats, Shape("dimensions")]
    variance: Annotated[Floats, Shape("dimensions")]
    weight: float

    def check_stored(self) -> None:
        require(np.abs(self.components).max() < 2, "the axes are not of unit length")
        require(0 <= self.weight < LARGEST_WEIGHT, "the axes' weight is out of range")
        require_moderate(self.mean, "the axes' mean")
        require_moderate(self.singular_values, "the axes' spread", LARGEST_SSE)

    @classmethod
    def empty(cls, components: int, dimensions: int) -> "Axes":
        zeros = np.zeros(dimensions)
        return cls(np.eye(components, dimensions), np.zeros(components), zeros, zeros, 0.0)

    def updated(self, values: Floats) -> "Axes":
        from sklearn.decomposition import IncrementalPCA

        low, high = np.quantile(values, [0.05, 0.95], axis=0)
        margin = np.where(high > low, SPIKE_RANGES * (high - low), np.inf)
        rows = np.clip(values, low - margin, high + margin)
        pca = IncrementalPCA(len(self.components))
        if self.weight >= 1:
            pca.components_, pca.singular_values_ = self.components, self.singular_values
            pca.mean_, pca.var_, pca.n_samples_seen_ = self.mean, self.variance, self.weight
        else:  # The first batch needs a row per component.
            rows = np.tile(rows, (-(-len(self.components) // len(rows)), 1))
        with np.errstate(all="ignore"):  # It also computes ratios that constant data lack.
            pca.partial_fit(rows)
        if self.weight >= 1 and pca.n_samples_seen_ <= len(rows):
            raise RuntimeError(
                "this scikit-learn's IncrementalPCA no longer resumes from its fields"
            )
        components = np.ascontiguousarray(pca.components_)
        return Axes(
            components, pca.singular_values_, pca.mean_, pca.var_, float(pca.n_samples_seen_)
        )

    def joined(self, other: "Axes") -> "Axes":
        """The axes of both together, which IncrementalPCA has no method for."""
        weight = self.weight + other.weight
        share, gap = other.weight / weight, other.mean - self.mean
        rows = [axes.singular_values[:, None] * axes.components for axes in (self, other)]
        stacked = np.vstack([*rows, gap * (self.weight * share) ** 0.5])
        _, singular_values, components = np.linalg.svd(stacked, full_matrices=False)
        variance = (1 - share) * (self.variance + share * gap**2) + share * other.variance
        kept = slice(len(self.components))
        return Axes(
            components[kept], singular_values[kept], self.mean + share * gap, variance, weight
        )

    def faded(self, factor: float) -> "Axes":
        singular_values = self.singular_values * factor**0.5
        return Axes(
            self.components, singular_values, self.mean, self.variance, self.weight * factor
        )


class Projected(msgspec.Struct, Generic[Inner], frozen=True, tag="projected"):
    """When the axes turn, the summary turns with them, and loses what lay outside the old ones."""

    axes: Axes
    inner: Inner

    def check_stored(self) -> None:
        require(self.inner.dimensions == len(self.axes.components), "the axes do not fit")

    @property
    def dimensions(self) -> int:
        return len(self.axes.mean)

    @property
    def weight(self) -> float:
        return self.inner.weight

    @property
    def nbytes(self) -> int:
        return self.inner.nbytes + self.axes.components.nbytes

    def absorbed(self, values: Floats, seen: int) -> "Projected[Inner]":
        axes = self.axes.updated(values)
        projected = project(values, axes.mean, axes.components)
        return Projected(axes, self._along(axes).absorbed(projected, seen))

    def faded(self, factor: float) -> "Projected[Inner]":
        return Projected(self.axes.faded(factor), self.inner.faded(factor))

    def thinned(self) -> "Projected[Inner]":
        return Projected(self.axes, self.inner.thinned())

    def joined(self, others: Sequence["Projected[Inner]"]) -> "Projected[Inner]":
        axes = reduce(Axes.joined, (other.axes for other in others), self.axes)
        inners = [other._along(axes) for other in others]
        return Projected(axes, self._along(axes).joined(inners))

    def _along(self, axes: Axes) -> Inner:
        turn = self.axes.components @ axes.components.T
        return self.inner.mapped(turn, (self.axes.mean - axes.mean) @ axes.components.T)


def project(x: Floats, mean: Floats, axes: Floats) -> Floats:
    """Not by BLAS, whose rounding depends on how many rows it is given."""
    out = np.zeros((len(x), len(axes)))
    _project(x, mean, axes, out)
    return out


@compiled
def _project(x: Floats, mean: Floats, axes: Floats, out: Floats) -> None:
    for i in range(len(x)):
        for k in range(len(axes)):
            for j in range(len(mean)):
                out[i, k] += (x[i, j] - mean[j]) * axes[k, j]
