"""When a stream's density is published, and what is said of it."""

import numpy as np
from numpy.typing import NDArray

from densiflow.estimators.gleam.density.density import Density
from densiflow.estimators.gleam.parts import AnyDensity
from densiflow.estimators.monitor.monitors import Monitors
from densiflow.operators.density.incidents import Moment
from densiflow.schemas.density_job import principal_components
from densiflow.schemas.density_messages import Marginal, Quantile, Region, Season, Snapshot

FIRST_SNAPSHOT = 100
# A young stream's snapshots come at counts that grow by this factor.
GROWTH = 3
CURVE_POINTS = 128
# Of a density with more modes than this, such as that of integers, the densest are listed.
MAX_MODES = 32
QUANTILES = (0.001, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 0.999)


def is_due(counts: NDArray[np.int64], every: int) -> NDArray[np.bool_]:
    """Snapshots come at a stream's 100th, 300th, 900th... value, then at each `every`."""
    due, young = counts % every == 0, FIRST_SNAPSHOT
    while young < every:
        due |= counts == young
        young *= GROWTH
    return due  # type: ignore[no-any-return]


def snapshot(
    now: Moment, density: AnyDensity, monitors: Monitors, row: int, names: list[str]
) -> Snapshot:
    """`density` is one of those of the stream in `row`, whose dimensions have these `names`."""
    assert now.id is not None
    zone, axes = monitors.settings.time_zone, names
    if count := principal_components(monitors.settings.model, len(names)):
        axes = [f"component {j + 1}" for j in range(count)]
    return Snapshot(
        now.id,
        now.stream,
        now.time,
        now.values,
        dimensions=describe(density, axes),
        seasons=[
            Season(names[season.dimension], season.period, zone, season.expected.tolist())
            for season in monitors.seasons(row)
        ],
    )


def describe(density: AnyDensity, names: list[str]) -> list[Marginal]:
    return [_marginal(density.marginal(j), name) for j, name in enumerate(names)]


def _marginal(density: Density, name: str) -> Marginal:
    x, height = density.curve(CURVE_POINTS)
    modes = density.modes()
    if len(modes) > MAX_MODES:
        modes = np.sort(modes[np.argsort(-density.pdf(modes), kind="stable")[:MAX_MODES]])
    return Marginal(
        name=name,
        x=x.tolist(),
        density=height.tolist(),
        regions=[Region(*map(float, region)) for region in density.regions()],
        modes=modes.tolist(),
        quantiles=list(map(Quantile, QUANTILES, density.quantile(np.array(QUANTILES)).tolist())),
    )
