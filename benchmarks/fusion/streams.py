"""The streams that the benchmarks run on: public data sets, and generators whose truth is known."""

import csv
import gzip
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from benchmarks.fusion.protocol import Bias, biased_split

Labeled = tuple[NDArray[np.float64], NDArray[np.int64]]

ROWS = 40_000
REAL = (
    "covertype",
    "covertype@50000",
    "covertype@100000",
    "electricity",
    "weather",
    "kdd",
    "kdd@40000",
    "shuttle",
    "insects_abrupt",
)


class Stream(NamedTuple):
    """Interleaved rows in raw units. Text columns hold sorted integer codes."""

    X: NDArray[np.float64]
    y: NDArray[np.int64]
    is_source: NDArray[np.bool_]
    times: NDArray[np.float64] | None = None

    @property
    def scored(self) -> NDArray[np.bool_]:
        """Which of the target rows count: all but those of the warm-up."""
        warm_up = 5000 if len(self.y) > 10_000 else 1000
        return np.flatnonzero(~self.is_source) >= warm_up

    @property
    def truth(self) -> NDArray[np.int64]:
        return self.y[~self.is_source][self.scored]


def _codes(column: tuple[str, ...]) -> NDArray[np.int64]:
    return np.unique(column, return_inverse=True)[1]


def _numbers(column: tuple[str, ...]) -> NDArray[np.float64]:
    try:
        return np.array(column, dtype=np.float64)
    except ValueError:
        return _codes(column).astype(np.float64)


@cache
def read(data: Path, name: str, rows: int = ROWS) -> Labeled:
    """Rows of `data`/NAME.csv.gz, whose last column is the label. NAME@N starts at row N."""
    file, _, start = name.partition("@")
    first = 1 + int(start or 0)
    with gzip.open(data / f"{file}.csv.gz", "rt", newline="") as text:
        *features, labels = zip(*csv.reader(islice(text, first, first + rows)), strict=True)
    return np.column_stack([_numbers(column) for column in features]), _codes(labels)


@cache
def rbf(speed: float, rows: int = ROWS, features: int = 70, seed: int = 0) -> Labeled:
    """After MOA's RandomRBFGeneratorDrift: 50 centroids of 7 classes, each moving `speed` a row."""
    rng = np.random.default_rng(seed)
    starts, classes = rng.random((50, features)), rng.integers(7, size=50)
    shares, spreads, headings = rng.random(50), rng.random(50), _unit(rng.random((50, features)))
    chosen = rng.choice(50, size=rows, p=shares / shares.sum())
    travelled = starts[chosen] + headings[chosen] * speed * np.arange(rows)[:, None]
    reflected = 1 - np.abs(travelled % 2 - 1)
    radii = rng.normal(size=rows) * spreads[chosen]
    return reflected + _unit(rng.normal(size=(rows, features))) * radii[:, None], classes[chosen]


def _unit(vectors: NDArray[np.float64]) -> NDArray[np.float64]:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def split(rows: Labeled, bias: Bias, seed: int) -> Stream:
    return Stream(*rows, biased_split(rows[0], bias, seed))


def parabola(features: int, seed: int, rows: int = 20_000) -> Stream:
    """The class is x1 > x0² - 1. The source sees the left arm and the target the right."""
    rng = np.random.default_rng(seed)
    is_source = rng.random(rows) < 0.1
    X = rng.normal(size=(rows, features))
    X[:, 0] = np.where(is_source, X[:, 0] - 0.5, 1 + 0.5 * X[:, 0])
    return Stream(X, (X[:, 1] > X[:, 0] ** 2 - 1).astype(np.int64), is_source)


def clusters(seed: int, rows: int = 200_000) -> Labeled:
    """Class 1 lies in three clusters, apart from class 0 in 6 of 20 features."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(rows, 20)), (rng.random(rows) < 0.1).astype(np.int64)
    X[y == 1, :6] += 4 * _unit(rng.normal(size=(3, 6)))[rng.integers(3, size=y.sum())]
    return X, y


def payments(seed: int, rows: int) -> Labeled:
    """About 2% of rows are fraud, by a few noisy rules on 7 of 20 features."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 20))
    X[:, 0], X[:, 1], X[:, 2] = np.exp(3 + X[:, 0]), rng.integers(24, size=rows), X[:, 2] > 1
    amount, hour, abroad, velocity, age, distance, device = X.T[:7]
    log_odds = (
        -7.2
        + 4 * (amount > 80) * (hour < 6)
        + 3.5 * abroad * (age < -0.5)
        + 2.5 * np.maximum(velocity - 0.5, 0)
        + 1.2 * np.abs(distance * device)
    )
    return X, (rng.logistic(size=rows) < log_odds).astype(np.int64)


def rare(
    data: Labeled,
    positive: int,
    oversampling: float,
    seed: int,
    rows: int = 60_000,
    rate: float = 0.005,
) -> Stream:
    """Rows drawn so that `rate` of the target is of class `positive`, and more of the source."""
    rng = np.random.default_rng(seed)
    is_source = rng.random(rows) < 0.1
    y = rng.random(rows) < np.where(is_source, rate * oversampling, rate)
    chosen = np.empty(rows, np.int64)
    for label in False, True:
        pool = rng.permutation(np.flatnonzero((data[1] == positive) == label))
        chosen[y == label] = np.resize(pool, np.count_nonzero(y == label))
    return Stream(data[0][chosen], y.astype(np.int64), is_source)


def delayed(stream: Stream, rows: int, burst: int = 1) -> Stream:
    """Each source row comes `rows` late, then waits for the next multiple of `burst`."""
    happened = np.arange(len(stream.y), dtype=np.float64)
    comes = np.where(stream.is_source, np.ceil((happened + rows) / burst) * burst, happened)
    order = np.argsort(comes, kind="stable")
    order = order[comes[order] < len(happened)]
    return Stream(stream.X[order], stream.y[order], stream.is_source[order], happened[order])


def gaussians(features: int, seed: int, rows: int, correlation: float = 0.0) -> Stream:
    """Stationary, with the target offset by 0.5 in each feature. Rows follow an AR(1) process."""
    rng = np.random.default_rng(seed)
    is_source = rng.random(rows) < 0.1
    noise = rng.normal(size=(rows + 500, features)) * np.sqrt(1 - correlation**2)
    X = lfilter([1], [1, -correlation], noise, axis=0)[500:] + 0.5 * ~is_source[:, None]
    y = X[:, 0:4:2].sum(axis=1) + 0.5 * rng.normal(size=rows) > 0
    return Stream(X, y.astype(np.int64), is_source)


def shuffled(data: Labeled, seed: int, rows: int) -> Stream:
    """Stationary: rows drawn at random, a tenth of them for the source."""
    rng = np.random.default_rng(seed)
    chosen = rng.integers(len(data[1]), size=rows)
    return Stream(data[0][chosen], data[1][chosen], rng.random(rows) < 0.1)


def shifted(stream: Stream, start: int, source: bool) -> Stream:
    """From `start` on, the second feature of one stream is higher by a standard deviation."""
    X = stream.X.copy()
    X[start:, 1] += X[:, 1].std() * (stream.is_source[start:] == source)
    return stream._replace(X=X)


def relabeled(stream: Stream, start: int) -> Stream:
    """From `start` on, each class takes the next one's label."""
    y = stream.y.copy()
    y[start:] = (y[start:] + 1) % (y.max() + 1)
    return stream._replace(y=y)
