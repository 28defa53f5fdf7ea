"""The default estimator against batch peers: known densities, real series, several dimensions."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy import stats

from benchmarks.gleam import densities, peers
from benchmarks.gleam.densities import Pdf, Truth
from benchmarks.gleam.report import Options, figure, geometric_mean, table
from densiflow.estimators import Gleam
from densiflow.estimators.gleam.fit import bandwidths, fitting, search
from densiflow.estimators.gleam.numerics import Floats

SIZE = 25_000


def learnt(x: Floats, estimator: Gleam | None = None) -> Gleam:
    estimator = estimator or Gleam()
    estimator.learn_many(x)
    return estimator


def against_peers(options: Options) -> None:
    """IAE at 25,000 values beside every peer."""
    truths = densities.load(options.data)
    methods = {"Gleam": lambda x: learnt(x).pdf, "paper": lambda x: learnt(x, Gleam.paper()).pdf}
    methods |= peers.PEERS
    ratios: dict[str, list[float]] = {}

    def rows() -> Iterator[list[object]]:
        for name, truth in truths.items():
            samples = [truth.sample(SIZE, seed) for seed in options.seeds]
            errors = {
                method: float(np.mean([truth.error(fit(x)) for x in samples]))
                for method, fit in methods.items()
            }
            best = min(peers.PEERS, key=errors.__getitem__)
            ours = errors["Gleam"]
            ratios[name] = [ours / errors[other] for other in ("KDEpy", "ISJ", best, "paper")]
            yield [name, truth.group, ours, *ratios[name], best]

    over = ["over KDEpy", "over ISJ", "over best peer", "over Gleam.paper"]
    table(f"IAE at {SIZE:,} values", ["Density", "Set", "IAE", *over, "Best peer"], rows())
    _summarize(truths, ratios, over)
    with figure(options, "default", 2, 3) as axes:
        for plot, name in zip(axes, ("MIX8", "MW10", "MW13", *list(truths)[-3:]), strict=True):
            _plot_fit(plot, name, truths[name], truths[name].sample(SIZE, options.seeds[0]))
        axes[0].legend(fontsize=7)


def other_sizes(options: Options) -> None:
    """IAE over KDEpy's at 1,000 and 1,000,000 values."""
    truths, ratios = densities.load(options.data), {}
    sizes = (1_000, 1_000_000)
    for name, truth in truths.items():
        errors = np.zeros((2, len(sizes)))
        for k, size in enumerate(sizes):
            for x in (truth.sample(size, seed) for seed in options.seeds):
                errors[:, k] += truth.error(learnt(x).pdf), truth.error(peers.kdepy(x))
        ratios[name] = (errors[0] / errors[1]).tolist()
    _summarize(truths, ratios, [f"over KDEpy at {size:,}" for size in sizes])


def ablations(options: Options) -> None:
    """What each step of the default fit earns: the IAE without it, over the IAE with it."""
    without = {
        "without warps": patch.object(fitting, "FEWEST_TO_WARP", math.inf),
        "without kernels": patch.object(bandwidths, "FRACTIONS", ()),
        "with one region": patch.object(search.Search, "grow", lambda *_: None),
    }
    truths, ratios = densities.load(options.data), {}
    for name, truth in truths.items():
        samples, errors = [truth.sample(SIZE, seed) for seed in options.seeds], []
        for change in (nullcontext(), *without.values()):
            with change:
                errors.append(sum(truth.error(learnt(x).pdf) for x in samples))
        ratios[name] = [error / errors[0] for error in errors[1:]]
    _summarize(truths, ratios, list(without))


def _summarize(truths: dict[str, Truth], ratios: dict[str, list[float]], over: list[str]) -> None:
    rows = []
    for k, label in enumerate(over):
        column = {name: ratio[k] for name, ratio in ratios.items()}
        means = [
            geometric_mean(column[name] for name, truth in truths.items() if truth.group == group)
            for group in ("suite", "extra")
        ]
        worst = max(column, key=column.__getitem__)
        rows.append([label, *means, f"{column[worst]:.2f} ({worst})"])
    table("Geometric means", ["IAE", "Suite", "Extra", "Worst"], rows)


def _plot_fit(plot: Any, name: str, truth: Truth, x: Floats) -> None:
    grid = np.linspace(*np.quantile(x, [0.002, 0.97]), 1500)
    plot.fill_between(grid, truth.pdf(grid), color="0.85", label="truth")
    plot.plot(grid, peers.kdepy(x)(grid), color="tab:orange", linewidth=0.7, label="KDEpy")
    plot.plot(grid, learnt(x).pdf(grid), color="tab:blue", linewidth=1.1, label="Gleam")
    plot.set(title=name, yticks=[])


def real_series(options: Options) -> None:
    """Held-out log-likelihood on random halves of the real series."""

    def rows() -> Iterator[list[object]]:
        for name, frame in options.series().items():
            runs = [_held_out(frame["value"].to_numpy(float), seed) for seed in options.seeds]
            means = {method: np.mean([run[method] for run in runs]) for method in runs[0]}
            best = max(peers.PEERS, key=means.__getitem__)
            shown = (f"{means[method]:.3f}" for method in ("Gleam", best, "KDEpy", "paper"))
            yield [name, *shown, best, f"{means['Gleam'] - means[best]:+.3f}"]

    header = ["Series", "Gleam", "Best peer", "KDEpy", "Gleam.paper", "Which peer", "Lead"]
    table("Held-out log-likelihood, nats per value", header, rows())


def _held_out(x: Floats, seed: int) -> dict[str, float]:
    """Test values are dithered within the data's step, as are the peers' training values."""
    random = np.random.default_rng(seed)
    step = np.diff(np.unique(x.round(9))).min()
    x = random.permutation(x)
    dithered, half = x + random.uniform(-step / 2, step / 2, len(x)), len(x) // 2
    train, test = x[:half], dithered[half:]
    fits: dict[str, Pdf] = {"Gleam": learnt(train).pdf, "paper": learnt(train, Gleam.paper()).pdf}
    fits |= {name: fit(dithered[:half]) for name, fit in peers.PEERS.items()}
    floor = stats.cauchy(np.median(train), np.ptp(train) / 2).pdf(test)
    return {name: np.log(0.999 * pdf(test) + 0.001 * floor).mean() for name, pdf in fits.items()}


class _Bent:
    """A correlated normal whose first two coordinates are bent into a banana, or all skewed."""

    def __init__(self, dimensions: int, bend: float = 0.0, skew: float = 0.0) -> None:
        self.normal = stats.multivariate_normal(cov=_correlated(dimensions, 0.5))
        self.bend, self.skew = bend, skew

    def rvs(self, n: int, random_state: np.random.Generator) -> Floats:
        z = self.normal.rvs(n, random_state)
        z[:, 1] += self.bend * z[:, 0] ** 2
        return np.asarray(np.exp(self.skew * z) if self.skew else z)

    def pdf(self, x: Floats) -> Floats:
        z = np.log(x) / self.skew if self.skew else x.copy()
        z[:, 1] -= self.bend * z[:, 0] ** 2
        return np.asarray(self.normal.pdf(z) / ((self.skew * x).prod(axis=1) if self.skew else 1))


def _correlated(dimensions: int, correlation: float) -> Floats:
    return np.full((dimensions, dimensions), correlation) + (1 - correlation) * np.eye(dimensions)


def joint_truths(dimensions: int) -> dict[str, Truth]:
    random = np.random.default_rng(dimensions)

    def mixture(count: int, spread: float, radius: float, correlation: float) -> Truth:
        parts = []
        for _ in range(count):
            scales = radius * random.uniform(0.5, 1.5, dimensions)
            scales *= random.choice([-1, 1], dimensions)
            covariance = _correlated(dimensions, correlation) * np.outer(scales, scales)
            centre = random.uniform(-spread, spread, dimensions)
            parts.append((random.uniform(1, 2), stats.multivariate_normal(centre, covariance)))
        return Truth(tuple(parts))

    return {
        "one normal, correlation 0.95": mixture(1, 0, 1, 0.95),
        "4 apart, axis-aligned": mixture(4, 15, 1, 0),
        "4 apart, correlation 0.95": mixture(4, 10, 1, 0.95),
        "3 overlapping, correlation 0.7": mixture(3, 1.5, 1, 0.7),
        "12 narrow": mixture(12, 5, 0.2, 0.5),
        "banana": Truth(((1, _Bent(dimensions, bend=0.7)),)),
        "lognormal": Truth(((1, _Bent(dimensions, skew=0.6)),)),
    }


def several_dimensions(options: Options) -> None:
    """IAE in 2 and 5 dimensions beside scipy's gaussian_kde on all the data."""

    def rows() -> Iterator[list[object]]:
        for dimensions in (2, 5):
            for name, truth in joint_truths(dimensions).items():
                x = truth.sample(SIZE, options.seeds[0])
                ours, paper = (truth.error(learnt(x, g).pdf) for g in (Gleam(), Gleam.paper()))
                kde = stats.gaussian_kde(x.T)
                scipy = truth.error(lambda points, kde=kde: kde(points.T))
                yield [dimensions, name, ours, paper, scipy, ours / scipy]

    header = ["Dimensions", "Density", "Gleam", "Gleam.paper", "scipy", "Gleam over scipy"]
    table(f"IAE at {SIZE:,} values, one sample", header, rows())
