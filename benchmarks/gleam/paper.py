"""The experiments of the paper's section 6."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import stats

from benchmarks.gleam import baselines, densities, peers
from benchmarks.gleam.accuracy import SIZE, learnt
from benchmarks.gleam.densities import Pdf, Truth, normals
from benchmarks.gleam.report import Options, figure, seconds, table
from densiflow.estimators import Gleam
from densiflow.estimators.gleam.density.model import Model
from densiflow.estimators.gleam.numerics import Floats
from densiflow.estimators.gleam.paper import estimator as paper
from densiflow.estimators.gleam.paper import regions as paper_regions
from densiflow.estimators.gleam.rows import REGION_BANDWIDTH
from densiflow.estimators.gleam.settings import Base, GleamSettings
from densiflow.estimators.gleam.warps import LINEAR, Warp

BASES: dict[str, Base] = {"GKDE": "gaussian", "EKDE": "epanechnikov", "CKKDE": "cluster"}
STEPS = range(5_000, SIZE + 1, 5_000)
# Equation 22's query points.
POINTS = 1000


def _streamed(base: Base, max_regions: int, x: Floats) -> Pdf:
    return learnt(x, Gleam.paper(base, max_regions=max_regions)).pdf


# With a single region, GLEAM is its base estimator with Scott's global bandwidth.
METHODS: dict[str, Callable[[Floats], Pdf]] = {
    **{name: partial(_streamed, base, 1) for name, base in BASES.items()},
    **{f"GLEAM-{name}": partial(_streamed, base, 10) for name, base in BASES.items()},
    "AKDE": peers.abramson,
    "Histogram": peers.histogram,
    "Gleam()": lambda x: learnt(x).pdf,
}


def _accuracy(estimate: Pdf, truth: Pdf, x: Floats) -> float:
    """Equation 22, in per cent."""
    grid, step = np.linspace(
        x.min() - np.ptp(x) / 10, x.max() + np.ptp(x) / 10, POINTS, retstep=True
    )
    return float(100 * (1 - np.abs(estimate(grid) - truth(grid)).sum() * step / 2))


def _datasets(options: Options) -> Iterator[tuple[str, Pdf, list[Floats]]]:
    for name, truth in densities.PAPER.items():
        yield name, truth.pdf, [truth.sample(SIZE, seed) for seed in options.seeds]
    for name, frame in options.series().items():
        if name in ("power", "highway"):
            # The truth is the adaptive KDE, on values spread over their integer step.
            x = frame["value"].to_numpy(float)[:SIZE]
            spread = x + np.random.default_rng(0).uniform(-0.5, 0.5, len(x))
            yield name.upper(), peers.abramson(spread), [spread]


def accuracy(options: Options) -> None:
    """The paper's accuracy on MIX2, MIX4, MIX8, POWER and HIGHWAY (figures 3 and 11)."""
    final: dict[str, dict[str, float]] = {}
    with figure(options, "paper-accuracy", 2, 3) as axes:
        for plot, (name, truth, samples) in zip(axes, _datasets(options), strict=False):
            for method, fit in METHODS.items():
                curve = [np.mean([_accuracy(fit(x[:n]), truth, x) for x in samples]) for n in STEPS]
                final.setdefault(method, {})[name] = float(curve[-1])
                plot.plot(STEPS, curve, "--" if method in BASES else "-", label=method)
            plot.set(title=name, xlabel="values", ylabel="accuracy, %")
        axes[-1].legend(*axes[0].get_legend_handles_labels(), loc="center", frameon=False)
        axes[-1].axis("off")
    for name in BASES:
        local, plain = final[f"GLEAM-{name}"], final[name]
        final[f"Points gained over {name}"] = {key: local[key] - plain[key] for key in plain}
    rows = ([method, *(f"{value:.1f}" for value in row.values())] for method, row in final.items())
    table(f"Accuracy at {SIZE:,} values, per cent", ["Method", *final["AKDE"]], rows)

    x, grid = densities.PAPER["MIX4"].sample(SIZE, options.seeds[0]), np.linspace(12, 60, POINTS)
    with figure(options, "paper-mix4", 1, 3) as axes:
        for plot, name in zip(axes, BASES, strict=True):
            plot.fill_between(grid, densities.PAPER["MIX4"].pdf(grid), color="0.85", label="MIX4")
            for method in (name, f"GLEAM-{name}"):
                plot.plot(grid, METHODS[method](x)(grid), label=method)
            plot.legend(fontsize=7)


def _complex(kind: int, k: int) -> Truth:
    """Series `k` of 10 in the paper's table I: 11 modes, with more that varies as `kind` rises."""
    i, rank, random = np.arange(11), k / 9, np.random.default_rng(k)
    centres = 31 + (7 + 4 * rank) * i.cumsum()
    scale = 1 / 3 + (13 / 5 - 1 / 3) * rank
    scales = [np.full(11, scale), scale + i / 3, random.uniform(1 / 3, 13 / 5, 11)][kind - 1]
    weights = 0.1 + (0.1 + rank / 2) * i if kind == 3 else np.ones(11)
    return normals(zip(weights, centres, scales, strict=True))


def _squared_errors(truth: Truth, options: Options) -> tuple[float, float, float]:
    """The ISE of EKDE and of GLEAM-EKDE on 1,000 values, and the truth's aggregated curvature."""
    samples = [truth.sample(1000, seed) for seed in options.seeds]
    low, high = samples[0].min(), samples[0].max()
    grid, step = np.linspace(low - (high - low), high + (high - low), 40_000, retstep=True)
    true = truth.pdf(grid)
    plain, local = (
        float(np.mean([((METHODS[method](x)(grid) - true) ** 2).sum() * step for x in samples]))
        for method in ("EKDE", "GLEAM-EKDE")
    )
    return plain, local, float((np.diff(true, 2) ** 2).sum() / step**3)


def complexity_and_drift(options: Options) -> None:
    """Error as densities grow more complex, and as modes drift apart (figures 8 and 10)."""
    rows = []
    with figure(options, "paper-complexity-drift", 2, 3) as axes:
        for k, plot in enumerate(axes):
            if k < 3:
                name, label = f"COMPLEX{k + 1}", "aggregated curvature"
                results = np.array(
                    [_squared_errors(_complex(k + 1, j), options) for j in range(10)]
                )
                plain, local, across = results[results[:, 2].argsort()].T
                plot.set_xscale("log")
            else:
                name, label, across = f"DRIFT{k - 2}", "C, the step between modes", np.arange(10.0)
                centres = (40 + step * np.arange(k - 1).cumsum() for step in across)
                truths = (normals((1, centre, 0.25) for centre in each) for each in centres)
                plain, local, _ = np.array([_squared_errors(each, options) for each in truths]).T
            plot.plot(across, plain, "o--", label="EKDE")
            plot.plot(across, local, "o-", label="GLEAM-EKDE")
            plot.set(title=name, xlabel=label, ylabel="ISE")
            rows.append([name, plain.mean(), local.mean(), f"{(local < plain).sum()} of 10"])
        axes[0].legend(fontsize=7)
    header = ["Series", "EKDE", "GLEAM-EKDE", "GLEAM is better in"]
    table("Mean integrated squared error at 1,000 values", header, rows)


def _query_rates(base: Base, x: Floats) -> dict[str, float]:
    """Queries a second, in batches of 1,000. Each batch regularizes and assigns bandwidths anew."""
    summary = paper.Seeded.empty(GleamSettings(estimator="paper", base=base), 1, projected=False)
    for start in range(0, len(x), 500):
        summary = summary.absorbed(x[start : start + 500], start)
    weights, points = summary.base.kernels()
    order = points[:, 0].argsort()
    weights, centres = weights[order] / len(x), points[order, 0]
    grid, epanechnikov = np.linspace(x.min(), x.max(), POINTS), base != "gaussian"
    factor = paper.EPANECHNIKOV_FACTOR if epanechnikov else paper.GAUSSIAN_FACTOR
    estimator = learnt(x, Gleam.paper(base))
    model = estimator.density.marginal(0).model

    def query(heap: bool, hybrid: bool) -> Floats:
        regularize = paper_regions.regularize if heap else baselines.regularize_by_scan
        locate = paper_regions.region_of if hybrid else baselines.locate_by_scan
        local = regularize(summary.seeds[0])
        regions = paper.scott_regions(
            local, factor, len(x) if base == "cluster" else len(weights), 1
        )
        kernels = np.array([weights, centres, regions[REGION_BANDWIDTH, locate(local, centres)]])
        if not hybrid:
            return baselines.kernel_sum(grid, kernels, epanechnikov)
        frame = model.size, model.extent, model.bounds, model.floor, Warp(LINEAR, 0.0, 1.0)
        return Model(*frame, kernels, regions, epanechnikov=epanechnikov).exact(grid)

    plans = {
        "none": (False, False),
        "heap": (True, False),
        "hybrid": (False, True),
        "both": (True, True),
    }
    rates = {name: POINTS / seconds(partial(query, *plan), 21) for name, plan in plans.items()}
    return rates | {"table": POINTS / seconds(partial(estimator.pdf, grid), 21)}


def throughput(options: Options) -> None:
    """Values and queries a second, with and without the optimizations (figures 4 to 6)."""
    x = densities.PAPER["MIX8"].sample(SIZE, options.seeds[0])
    grid = np.linspace(x.min(), x.max(), POINTS)
    learning = {name: SIZE / seconds(lambda fit=fit: fit(x)(grid)) for name, fit in METHODS.items()}
    title = "MIX8: values a second, to learn 25,000 and answer 1,000 queries"
    table(title, ["Method", "Values/s"], learning.items())
    rates = {f"GLEAM-{name}": _query_rates(base, x) for name, base in BASES.items()}
    plans = list(rates["GLEAM-GKDE"])
    rows = [[name, *row.values()] for name, row in rates.items()]
    table("MIX8: queries a second, by optimization", ["Method", *plans], rows)
    direct = POINTS / seconds(partial(stats.gaussian_kde(x), grid), 1)
    print(
        f"\nA direct sum over all {SIZE:,} values, as in the paper's AKDE: {direct:,.0f} a second."
    )
    with figure(options, "paper-throughput", 1, 2) as (left, right):
        left.barh(list(learning), list(learning.values()), log=True)
        left.set(xlabel="values a second")
        for k, (name, row) in enumerate(rates.items()):
            right.barh(
                np.arange(len(plans)) + (k - 1) / 4, list(row.values()), 0.25, log=True, label=name
            )
        right.set(yticks=range(len(plans)), yticklabels=plans, xlabel="queries a second")
        right.legend(fontsize=7)
