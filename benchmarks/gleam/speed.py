"""What the default estimator costs, in time and in bytes."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from datasketches import kll_doubles_sketch
from scipy import stats

from benchmarks.gleam import densities, half_space_trees
from benchmarks.gleam.accuracy import SIZE, joint_truths, learnt
from benchmarks.gleam.outliers import as_in_a_job
from benchmarks.gleam.report import Options, seconds, table
from densiflow.estimators import Gleam
from densiflow.estimators.gleam.numerics import Floats

LONG, FEATURE_BLOCK, ONE_BY_ONE = 1_000_000, 10_000, 100_000


def _in_blocks(method: Callable[[Floats], object], x: Floats, block: int = FEATURE_BLOCK) -> None:
    for start in range(0, len(x), block):
        method(x[start : start + block])


def _scoring_rate(new: Callable[[], Gleam], x: Floats, repeats: int = 3) -> float:
    return len(x) / seconds(lambda: _in_blocks(new().score_then_learn, x), repeats)


def _score_singly(values: list[float]) -> None:
    estimator = as_in_a_job()
    for value in values:
        estimator.score_then_learn([value])


def _query_singly(values: list[float]) -> None:
    estimator = Gleam()
    estimator.learn_one(values[0])
    for value in values:
        estimator.p_value(value)
        estimator.learn_one(value)


def one_value_a_call(options: Options) -> None:
    """Scoring and learning one value a call from a stream's start, beside HalfSpaceTrees."""
    x = densities.PAPER["MIX8"].sample(ONE_BY_ONE, options.seeds[0]).tolist()

    def row(count: int) -> list[object]:
        few, trees = x[:count], np.nan
        if options.river_python:
            trees = count / half_space_trees.run(options.river_python, few)[1]
        rates = [count / seconds(partial(loop, few), 3) for loop in (_score_singly, _query_singly)]
        return [count, trees, *(cell for rate in rates for cell in (rate, rate / trees))]

    header = [
        "Values",
        "HalfSpaceTrees",
        "score_then_learn",
        "Ratio",
        "p_value, learn_one",
        "Ratio",
    ]
    table("Values a second, one a call", header, map(row, (1000, 10_000, ONE_BY_ONE)))


def against_peers(options: Options) -> None:
    """Learning, queries and scoring on MIX8, beside KLL, scipy and HalfSpaceTrees."""
    x = densities.PAPER["MIX8"].sample(LONG, options.seeds[0])
    few, fitted = x[:ONE_BY_ONE].tolist(), learnt(x[:SIZE])
    trees = np.nan
    if options.river_python:
        trees = ONE_BY_ONE / half_space_trees.run(options.river_python, few)[1]
    kll = LONG / seconds(lambda: _in_blocks(kll_doubles_sketch(200).update, x))
    scipy = FEATURE_BLOCK / seconds(partial(stats.gaussian_kde(x[:1000]), x[-FEATURE_BLOCK:]))
    learning = LONG / seconds(lambda: _in_blocks(Gleam().learn_many, x))
    fading = LONG / seconds(lambda: _in_blocks(as_in_a_job().learn_many, x))
    rows = [
        ("learn_many", learning, "KLL (k = 200)", kll),
        ("learn_many, jobs' half-life", fading, "KLL (k = 200)", kll),
        (
            "pdf",
            FEATURE_BLOCK / seconds(partial(fitted.pdf, x[-FEATURE_BLOCK:]), 51),
            "scipy, 1,000 values",
            scipy,
        ),
        ("score_then_learn", _scoring_rate(Gleam, x), "HalfSpaceTrees", trees),
        ("the same, jobs' half-life", _scoring_rate(as_in_a_job, x), "HalfSpaceTrees", trees),
    ]
    header = ["Work", "Values/s", "Peer", "Its values/s", "Ratio"]
    table("MIX8, in blocks of 10,000", header, ([*row, row[1] / row[3]] for row in rows))
    errors = []
    for truth in densities.load(options.data).values():
        density, points = learnt(truth.sample(SIZE, options.seeds[0])).density, truth.typical_points
        errors.append(
            np.abs(density.pdf(points) / density.marginal(0).model.exact(points) - 1).max()
        )
    print(f"\nOver all densities, pdf is within {max(errors):.2%} of the exact sum of its kernels.")


def by_density(options: Options) -> None:
    """The cost of scoring, refits included, over all densities and other kinds of stream."""
    samples = {
        name: t.sample(300_000, options.seeds[0])
        for name, t in densities.load(options.data).items()
    }

    def spread(label: str, values: Callable[[Floats], float]) -> list[object]:
        ranked = sorted((values(x), name) for name, x in samples.items())
        ends = (f"{value:.3g} ({name})" for value, name in (ranked[0], ranked[-1]))
        return [label, float(np.median([value for value, _ in ranked])), *ends]

    def rows() -> Iterator[list[object]]:
        yield spread("300,000 values, millions/s", lambda x: _scoring_rate(as_in_a_job, x, 1) / 1e6)
        yield spread(
            "30,000 values, millions/s", lambda x: _scoring_rate(as_in_a_job, x[:30_000]) / 1e6
        )
        yield spread("400 values, ms", lambda x: 400e3 / _scoring_rate(as_in_a_job, x[:400], 9))
        yield spread("100 values, ms", lambda x: 100e3 / _scoring_rate(as_in_a_job, x[:100], 9))

    table(
        "A new stream with the jobs' half-life", ["Stream", "Median", "Lowest", "Highest"], rows()
    )
    x, seed = samples["MIX8"], options.seeds[0]
    others: dict[str, tuple[Callable[[], Gleam], Floats]] = {
        "MIX8, window=20,000": (partial(Gleam, window=20_000), x),
        "MIX8, window=1,000": (partial(Gleam, window=1_000), x[:50_000]),
        "MIX8, Gleam.paper()": (Gleam.paper, x),
        "random walk": (as_in_a_job, (x - x.mean()).cumsum()),
        "counter": (as_in_a_job, np.arange(float(len(x)))),
        **{
            f"{d} dimensions": (
                as_in_a_job,
                joint_truths(d)["4 apart, correlation 0.95"].sample(100_000, seed),
            )
            for d in (2, 5)
        },
    }
    rates = ([name, _scoring_rate(new, values, 1)] for name, (new, values) in others.items())
    table("Other streams", ["Stream", "Values/s"], rates)


def per_call(options: Options) -> None:
    """The fixed costs that a job pays per stream."""
    x = densities.PAPER["MIX4"].sample(40_000, options.seeds[0])

    def costs(count: int) -> dict[str, float]:
        estimator = as_in_a_job()
        estimator.score_then_learn(x[:count])
        saved, density = estimator.to_bytes(), estimator.scoring_density
        assert density is not None
        one, shares = density.marginal(0), np.linspace(0.1, 0.9, 9)
        work: dict[str, Callable[[], object]] = {
            "from_settings": partial(Gleam.from_settings, estimator.settings),
            "score_then_learn of 1 value": partial(estimator.score_then_learn, x[:1]),
            "to_bytes": estimator.to_bytes,
            "from_bytes": partial(Gleam.from_bytes, saved),
            "from_bytes and the first score": lambda: Gleam.from_bytes(saved).score_then_learn(
                x[:1]
            ),
            "a snapshot": lambda: (
                one.curve(128),
                one.modes(),
                one.regions(),
                one.quantile(shares),
            ),
        }
        return {name: 1e6 * seconds(call, 101) for name, call in work.items()}

    young, old = costs(100), costs(30_000)
    rows = ([name, young[name], old[name]] for name in young)
    table("Microseconds a call, on MIX4", ["Call", "At 100 values", "At 30,000"], rows)


def state(options: Options) -> None:
    """The largest stored state over all densities, taken every 64 values."""
    truths = densities.load(options.data).values()
    samples = [truth.sample(200_000, options.seeds[0]) for truth in truths]

    def largest(new: Callable[[], Gleam], x: Floats) -> int:
        estimator, sizes = new(), []
        for block in np.array_split(x, len(x) // 64 or 1):
            estimator.score_then_learn(block)
            sizes.append(len(estimator.to_bytes()))
        return max(sizes)

    kinds: dict[str, Callable[[], Gleam]] = {
        "Gleam()": Gleam,
        "jobs' half-life": as_in_a_job,
        "window=50,000": partial(Gleam, window=50_000),
        "Gleam.paper()": Gleam.paper,
        "Gleam.paper(window=50,000)": partial(Gleam.paper, window=50_000),
    }
    rows = (
        [name, *(max(largest(new, x[:count]) for x in samples) for count in (100, 200_000))]
        for name, new in kinds.items()
    )
    table("Bytes of state, at most", ["Estimator", "At 100 values", "Up to 200,000"], rows)
