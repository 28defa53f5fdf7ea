"""Which summary, fit and density serve which settings.

The default (`fit/`) and the paper (`paper/`) know nothing of each other. Both build on
`summaries/` and `density/`, and meet only here.
"""

import math
from typing import Any, Protocol

import msgspec
import numpy as np

from densiflow.estimators.gleam.density.density import Density
from densiflow.estimators.gleam.density.joint_density import JointDensity
from densiflow.estimators.gleam.density.joint_model import JointModel, Projection
from densiflow.estimators.gleam.density.model import Model
from densiflow.estimators.gleam.fit.fitting import fit_clusters
from densiflow.estimators.gleam.fit.joint_fitting import fit_cells
from densiflow.estimators.gleam.paper.estimator import Seeded, fit_seeded
from densiflow.estimators.gleam.settings import DEFAULT_COMPONENTS, MAX_COMPONENTS, GleamSettings
from densiflow.estimators.gleam.summaries.cells import Cells
from densiflow.estimators.gleam.summaries.clusters import Clusters
from densiflow.estimators.gleam.summaries.projection import Axes, Projected

# Stored state names each kind of part that it may hold.
AnySummary = Clusters | Cells | Seeded | Projected[Cells | Seeded]
AnyModel = Model | JointModel
AnyDensity = Density | JointDensity

# A window's new pane starts from the last one's axes at this weight, so that they turn slowly.
INHERITED_AXES = 0.75


class Method(Protocol):
    """A way to estimate a density: a kind of summary, and the fit that reads it."""

    def buffer_size(self, dimensions: int) -> int:
        """How many values wait for a flush."""

    def empty(self, settings: GleamSettings, dimensions: int, projected: bool) -> Any: ...

    def fit(self, summary: Any, inflation: float, settings: GleamSettings, quick: bool) -> AnyModel:
        """Fits the summary, with its weights times `inflation`."""


class _Default:
    def buffer_size(self, dimensions: int) -> int:
        return 2048 if dimensions == 1 else 1024

    def empty(self, settings: GleamSettings, dimensions: int, projected: bool) -> Clusters | Cells:
        return Cells.of(np.empty((0, dimensions))) if projected or dimensions > 1 else Clusters()

    def fit(
        self, summary: Clusters | Cells, inflation: float, settings: GleamSettings, quick: bool
    ) -> AnyModel:
        if isinstance(summary, Clusters):
            return fit_clusters(summary, inflation, limits(settings), quick)
        return fit_cells(summary, inflation, limits(settings), quick)


class _Paper:
    def buffer_size(self, dimensions: int) -> int:
        return 512  # Its larger summary leaves less room.

    def empty(self, settings: GleamSettings, dimensions: int, projected: bool) -> Seeded:
        return Seeded.empty(settings, dimensions, projected)

    def fit(
        self, summary: Seeded, inflation: float, settings: GleamSettings, quick: bool
    ) -> AnyModel:
        return fit_seeded(summary, inflation, settings, limits(settings))


METHODS: dict[str, Method] = {"default": _Default(), "paper": _Paper()}


def buffer_size(settings: GleamSettings, dimensions: int) -> int:
    return METHODS[settings.estimator].buffer_size(dimensions)


def limits(settings: GleamSettings) -> tuple[float, float]:
    low, high = settings.bounds or (None, None)
    return -math.inf if low is None else float(low), math.inf if high is None else float(high)


def empty_summary(
    settings: GleamSettings, dimensions: int, previous: AnySummary | None = None
) -> AnySummary:
    components = settings.components or (DEFAULT_COMPONENTS if dimensions > MAX_COMPONENTS else 0)
    projected = bool(components) and dimensions > 1
    kept = min(components, dimensions) or dimensions
    inner = METHODS[settings.estimator].empty(settings, kept, projected)
    if isinstance(previous, Projected):
        return Projected(previous.axes.faded(INHERITED_AXES), inner)
    return Projected(Axes.empty(kept, dimensions), inner) if projected else inner


def fit(summary: AnySummary, inflation: float, settings: GleamSettings, quick: bool) -> AnyModel:
    inner = summary.inner if isinstance(summary, Projected) else summary
    model = METHODS[settings.estimator].fit(inner, inflation, settings, quick)
    if isinstance(model, Model):
        return model
    if isinstance(summary, Projected):
        projection = Projection(summary.axes.mean, summary.axes.components)
        return msgspec.structs.replace(model, projection=projection, bounds=(-math.inf, math.inf))
    return model.marginal(0) if len(model.units) == 1 else model


def density_of(model: AnyModel) -> AnyDensity:
    return Density(model) if isinstance(model, Model) else JointDensity(model)
