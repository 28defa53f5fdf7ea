"""When a stream's density is published, and what is said of it."""

import numpy as np

from densiflow.estimators.gleam.density.density import Density
from densiflow.estimators.gleam.parts import AnyDensity
from densiflow.schemas.density_messages import Marginal, Quantile, Region

FIRST_SNAPSHOT = 100
# A young stream's snapshots come at counts that grow by this factor.
GROWTH = 3
CURVE_POINTS = 128
# Of a density with more modes than this, such as that of integers, the densest are listed.
MAX_MODES = 32
QUANTILES = (0.001, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 0.999)


def next_snapshot(count: int, every: int) -> int:
    """The next count at which a snapshot is due: 100, 300, 900, ..., then each `every`."""
    young = FIRST_SNAPSHOT
    while young <= count < every:
        young *= GROWTH
    return min(young, every) if count < every else (count // every + 1) * every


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
