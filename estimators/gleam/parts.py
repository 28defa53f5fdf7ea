"""Which summary, fit and density serve which settings.

Every summary is immutable, and has `weight`, `nbytes`, `absorbed(values, seen)`, `faded(factor)`,
`thinned()` (for a closed pane of a window) and `joined(others)`.
"""

import math

import msgspec
import numpy as np

from densiflow.estimators.gleam.density.density import Density
from densiflow.estimators.gleam.density.joint_density import JointDensity
from densiflow.estimators.gleam.density.joint_model import JointModel
from densiflow.estimators.gleam.density.model import Model
from densiflow.estimators.gleam.fit.fitting import fit_clusters
from densiflow.estimators.gleam.fit.joint_fitting import fit_cells
from densiflow.estimators.gleam.paper.estimator import Seeded, fit_seeded
from densiflow.estimators.gleam.settings import DEFAULT_COMPONENTS, MAX_COMPONENTS, GleamSettings
from densiflow.estimators.gleam.summaries.cells import Cells
from densiflow.estimators.gleam.summaries.clusters import Clusters
from densiflow.estimators.gleam.summaries.projection import Axes, Projected

Summary = Clusters | Cells | Seeded | Projected
AnyModel = Model | JointModel
AnyDensity = Density | JointDensity

# A window's new pane starts from the last one's axes at this weight, so that they turn slowly.
INHERITED_AXES = 0.75


def buffer_size(settings: GleamSettings, dimensions: int) -> int:
    """How many values wait for a flush. The paper's larger summary leaves room for fewer."""
    return 512 if settings.estimator == "paper" else 2048 if dimensions == 1 else 1024


def limits(settings: GleamSettings) -> tuple[float, float]:
    low, high = settings.bounds or (None, None)
    return -math.inf if low is None else float(low), math.inf if high is None else float(high)


def empty_summary(
    settings: GleamSettings, dimensions: int, previous: Summary | None = None
) -> Summary:
    paper = settings.estimator == "paper"
    if dimensions == 1:
        return Seeded.empty(settings, 1, projected=False) if paper else Clusters()
    components = settings.components or (DEFAULT_COMPONENTS if dimensions > MAX_COMPONENTS else 0)
    kept = min(components, dimensions) or dimensions
    inner = (
        Seeded.empty(settings, kept, bool(components)) if paper else Cells.of(np.empty((0, kept)))
    )
    if isinstance(previous, Projected):
        return Projected(previous.axes.faded(INHERITED_AXES), inner)
    return Projected(Axes.empty(kept, dimensions), inner) if components else inner


def fit(summary: Summary, inflation: float, settings: GleamSettings, quick: bool) -> AnyModel:
    if isinstance(summary, Clusters):
        return fit_clusters(summary, inflation, limits(settings), quick)
    inner = summary.inner if isinstance(summary, Projected) else summary
    if isinstance(inner, Cells):
        model = fit_cells(inner, inflation, limits(settings), quick)
    else:
        model = fit_seeded(inner, inflation, settings, limits(settings))
    if isinstance(summary, Projected):
        projection = summary.axes.mean, summary.axes.components
        return msgspec.structs.replace(model, projection=projection, bounds=(-math.inf, math.inf))
    return model.marginal(0) if len(model.units) == 1 else model


def density_of(model: AnyModel) -> AnyDensity:
    return Density(model) if isinstance(model, Model) else JointDensity(model)
