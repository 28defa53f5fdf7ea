"""The fast paths against slow, plain ones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks.gleam import baselines
from benchmarks.gleam.densities import BUILT_IN
from densiflow.estimators.gleam import warps
from densiflow.estimators.gleam.density.joint_model import JointModel
from densiflow.estimators.gleam.density.model import Model, truncation_error
from densiflow.estimators.gleam.numerics import Floats
from densiflow.estimators.gleam.paper import regions as paper_regions
from densiflow.estimators.gleam.paper.bases import KERNELS, Sample
from densiflow.estimators.gleam.summaries.cells import Cells
from densiflow.estimators.gleam.summaries.clusters import CAPACITY, Clusters
from densiflow.estimators.gleam.warps import Warp
from tests.gleam.variants import VARIANTS, learnt

seeded = settings(max_examples=25, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 2**32)
NO_SEEDS = np.empty((3, 0))


def exact_pdf(model: Model, x: Floats) -> Floats:
    y, slope = model.warp.forward(x)
    smooth = baselines.kernel_sum(np.clip(y, -1e9, 1e9), model.kernels, model.epanechnikov) * slope
    flat = sum(w * stats.uniform(c - half, 2 * half).pdf(x) for w, c, half in model.boxes.T)
    return np.asarray(
        smooth
        + flat
        + model.floor.weight * stats.cauchy(model.floor.centre, model.floor.scale).pdf(x)
    )


@pytest.mark.parametrize("n", [60, 20_000])
@pytest.mark.parametrize("name", ["MIX8", "MW13", "lognormal", "exponential", "t5", "plateau"])
@pytest.mark.parametrize("base", [None, "cluster", "gaussian"])
def test_the_table_matches_the_exact_sum(name: str, n: int, base: str | None) -> None:
    truth, how = BUILT_IN[name], {"estimator": "paper", "base": base} if base else {}
    density = learnt(truth.sample(n, seed=3), **how).density.marginal(0)
    x = np.concatenate([truth.sample(1500, seed=4), [-1e6, 1e4]])
    np.testing.assert_allclose(
        density.pdf(x), exact_pdf(density.model, x), 0.01 if n > 1000 else 0.03
    )
    np.testing.assert_allclose(density.logpdf(x), np.log(density.pdf(x)))


@pytest.mark.parametrize("name", ["MIX8", "MW10", "gumbel", "cached"])
def test_cdf_quantile_and_p_value_match_sums_on_a_grid(name: str) -> None:
    x = BUILT_IN[name].sample(20_000, seed=0)
    density = learnt(x).density.marginal(0)
    grid, step = np.linspace(x.min() - 1, x.max() + 1, 400_001, retstep=True)
    heights, probes = density.pdf(grid), x[:50]
    below = density.cdf(grid[0]) + heights.cumsum() * step
    np.testing.assert_allclose(density.cdf(probes), np.interp(probes, grid, below), atol=1e-3)
    assert density.cdf([-np.inf, np.inf]).tolist() == [0, 1]
    shares = np.array([1e-9, 1e-4, 0.1, 0.5, 0.99, 1 - 1e-9])
    np.testing.assert_allclose(density.cdf(density.quantile(shares)), shares, rtol=1e-6)
    denser = [heights[heights > level].sum() * step for level in density.pdf(probes)]
    np.testing.assert_allclose(density.p_value(probes), 1 - np.array(denser), atol=2e-3)


def test_a_curve_keeps_spikes_within_its_budget() -> None:
    density = learnt(BUILT_IN["MW13"].sample(100_000, seed=0)).density.marginal(0)
    x, y = density.curve(128)
    assert len(x) == 128 and (np.diff(x) > 0).all()
    assert np.trapezoid(y, x) == pytest.approx(1, abs=0.01)
    np.testing.assert_allclose(np.interp(density.modes(), x, y), density.pdf(density.modes()), 0.05)
    assert [len(density.curve(points)[0]) for points in (2, 3, 7)] == [2, 3, 7]


@pytest.mark.parametrize("family", [warps.LINEAR, warps.LOG, warps.ROOT, warps.PROBIT, warps.ASINH])
@pytest.mark.parametrize("scale", [2.0, -2.0])
def test_a_warp_rises_and_has_its_inverse_and_slope(family: int, scale: float) -> None:
    warp, x = Warp(family, 5.0, scale), np.sort(5 + scale * np.linspace(0.001, 0.999, 99))
    y, slope = warp.forward(x)
    np.testing.assert_allclose(warp.backward(y), x, atol=1e-8)
    np.testing.assert_allclose((warp.forward(x + 1e-7)[0] - y) / 1e-7, slope, rtol=1e-3)
    assert (slope > 0).all()


@seeded
@given(seeds, st.booleans())
def test_clusters_keep_the_moments_of_their_values(seed: int, ordered: bool) -> None:
    x = 1e9 + np.random.default_rng(seed).standard_t(3, 9000).round(3)
    halves = [Clusters(), Clusters()]
    for k, batch in enumerate(np.split(np.sort(x) if ordered else x, 6)):
        halves[k % 2] = halves[k % 2].absorbed(batch, 0)
    weight, mean, sse = halves[0].joined(halves[1:]).table
    assert len(mean) <= CAPACITY and (np.diff(mean) > 0).all() and weight.sum() == len(x)
    assert weight @ (mean - 1e9) / len(x) == pytest.approx(np.mean(x - 1e9), abs=1e-5)
    assert (sse.sum() + weight @ (mean - x.mean()) ** 2) / len(x) == pytest.approx(x.var(), 1e-4)


def test_cells_keep_the_moments_of_their_values() -> None:
    x, cells = VARIANTS["3-d"].stream(5000)[0], Cells.of(np.empty((0, 3)))
    for batch in np.split(x, 5):
        cells = cells.absorbed(batch, 0)
    offsets = cells.means - x.mean(axis=0)
    scatter = cells.scatters.sum(axis=0) + offsets.T * cells.weights @ offsets
    np.testing.assert_allclose(scatter / len(x), np.cov(x.T, bias=True))


def test_a_sample_is_uniform_over_its_stream() -> None:
    sample = Sample(np.empty((0, 1)), np.empty(0))
    for start in range(0, 50_000, 500):
        sample = sample.absorbed(np.arange(start, start + 500.0)[:, None], start)
    assert len(sample.points) == KERNELS
    assert stats.kstest(sample.points[:, 0] / 50_000, "uniform").pvalue > 0.01


def test_the_joint_density_matches_scipy_and_its_marginals() -> None:
    x = VARIANTS["3-d"].stream(20_000)[0]
    estimator = learnt(x)
    model = estimator.density.model
    assert isinstance(model, JointModel)
    z = (x[:200] - model.origin) / model.units
    kernels = zip(model.weights, model.centres, model.shapes, strict=True)
    expected = sum(w * stats.multivariate_normal(c, s @ s.T).pdf(z) for w, c, s in kernels)
    expected += model.floor_weight * stats.multivariate_t(np.zeros(3), df=2).pdf(z)
    np.testing.assert_allclose(estimator.pdf(x[:200]), expected / model.units.prod(), rtol=1e-6)
    quantiles = estimator.density.marginal(2).quantile([0.1, 0.25, 0.9])
    np.testing.assert_allclose(quantiles, np.quantile(x[:, 2], [0.1, 0.25, 0.9]), atol=0.05)


def seeded_regions(seed: int) -> tuple[Floats, Floats]:
    x = BUILT_IN["MIX8"].sample(1000, seed)
    return x, paper_regions.seed(NO_SEEDS, x, np.ones(len(x)), 30)


@seeded
@given(seeds)
def test_seeding_keeps_the_moments_and_the_heap_agrees_with_a_scan(seed: int) -> None:
    x, regions = seeded_regions(seed)
    weight, centre, sse = regions
    assert len(weight) == 30 and (np.diff(centre) >= 0).all()
    assert sse.sum() + weight @ (centre - x.mean()) ** 2 == pytest.approx(x.var() * len(x))
    local = paper_regions.regularize(regions)
    np.testing.assert_array_equal(local, baselines.regularize_by_scan(regions))
    np.testing.assert_array_equal(
        paper_regions.region_of(local, x), baselines.locate_by_scan(local, x)
    )


@pytest.mark.parametrize("dimensions", [1, 2])
@pytest.mark.parametrize("base", ["gaussian", "epanechnikov"])
def test_the_paper_estimate_is_its_equations_4_and_21(base: str, dimensions: int) -> None:
    x = np.column_stack([BUILT_IN["MIX4"].sample(500, seed) for seed in range(dimensions)])
    terms = np.ones((40, len(x)))
    for column in x.T:
        local = baselines.regularize_by_scan(paper_regions.seed(NO_SEEDS, column, np.ones(500), 10))
        scott = np.sqrt(local[2] / local[0]) * local[0] ** (-1 / (dimensions + 4))
        width = (1.06 if base == "gaussian" else 5**0.5) * scott[
            baselines.locate_by_scan(local, column)
        ]
        z = (column[:40, None] - column) / width
        terms *= (
            stats.norm.pdf(z) if base == "gaussian" else 0.75 * np.maximum(1 - z * z, 0)
        ) / width
    found = learnt(x, estimator="paper", base=base).pdf(x[:40])
    np.testing.assert_allclose(found, terms.mean(axis=1), rtol=0.015)


@pytest.mark.parametrize("truncation", [1.0, 2.0, 4.0])
def test_truncation_stays_within_its_error_bound(truncation: float) -> None:
    x = BUILT_IN["MIX8"].sample(3000, seed=0)
    model = learnt(x, estimator="paper", base="gaussian").density.marginal(0).model
    grid = np.linspace(0, 70, 2000)
    lost = (exact_pdf(model, grid) - model.exact(grid, truncation)) * model.warp.scale
    assert 0 < lost.max() <= truncation_error(model, truncation)


def test_splitting_parts_two_modes_that_share_a_region_and_spares_one_mode() -> None:
    two, one = (BUILT_IN[name].sample(2000, seed=0) for name in ("MIX2", "MW1"))
    how = {"estimator": "paper", "max_regions": 1}
    assert len(learnt(two, **how).regions()) == 1
    split = learnt(two, **how, split_regions=True).regions()
    assert [region.centre for region in split] == pytest.approx([20, 51], abs=0.2)
    assert len(learnt(one, **how, split_regions=True).regions()) == 1
