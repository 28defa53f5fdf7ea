"""Speed on one core beside river's ARF, and the size of the state."""

import time

import numpy as np

from benchmarks.fusion import streams
from benchmarks.fusion.baselines import river
from benchmarks.fusion.measure import Options, heading, row
from benchmarks.fusion.streams import Stream
from densiflow.estimators import Fusion

_REPEATS = 3
_LONE_ROWS = 10_000


def _batch_seconds(stream: Stream) -> float:
    started = time.perf_counter()
    Fusion().replay(*stream)
    return time.perf_counter() - started


def _lone_seconds(stream: Stream) -> np.ndarray:
    """Of each of the last rows, given one call each."""
    X, y, is_source, _ = stream
    first, fusion, seconds = max(len(y) - _LONE_ROWS, 1), Fusion(), []
    fusion.replay(X[:first], y[:first], is_source[:first])
    for at in range(first, len(y)):
        one = slice(at, at + 1)
        started = time.perf_counter()
        fusion.replay(X[one], y[one], is_source[one])
        seconds.append(time.perf_counter() - started)
    return np.array(seconds)


def _largest_state(stream: Stream) -> int:
    fusion, sizes = Fusion(), []
    for rows in np.array_split(np.arange(len(stream.y)), 37):
        fusion.replay(stream.X[rows], stream.y[rows], stream.is_source[rows])
        sizes.append(len(fusion.to_bytes()))
    return max(sizes)


def speed(options: Options) -> None:
    """54 features, mild bias, retraining included; the best of three."""
    columns = "rows/s", "ARF's rows/s", "ratio", "one row, median µs", "mean µs", "mean / ARF's"
    heading("Speed at 54 features", "stream", *columns, "largest state, MB")
    data = {name: options.load(name) for name in options.present(["covertype", "covertype@100000"])}
    data["SynRBF@0.002, 54 features"] = streams.rbf(0.002, options.rows, features=54)
    for name, rows in data.items():
        stream = streams.split(rows, "mild", seed=0)
        pairs = [(_batch_seconds(stream), river(stream, "ARF")[1]) for _ in range(_REPEATS)]
        ours, theirs = np.min(pairs, axis=0) / len(stream.y)
        lone = _lone_seconds(stream)
        row(
            name,
            f"{1 / ours:,.0f}",
            f"{1 / theirs:,.0f}",
            theirs / ours,
            round(1e6 * np.median(lone)),
            round(1e6 * lone.mean()),
            lone.mean() / theirs,
            _largest_state(stream) / 1e6,
        )


def growth(options: Options) -> None:
    """How time and state grow with the rows and the features."""
    heading("Growth", "rows", "features", "µs per row", "largest state, MB")
    for rows, features in (20_000, 20), (200_000, 20), (20_000, 200):
        stream = streams.gaussians(features, seed=0, rows=rows)
        state = _largest_state(stream) / 1e6
        row(f"{rows:,}", features, 1e6 * _batch_seconds(stream) / rows, state)


def labels(options: Options) -> None:
    """State and the longest pause as labels come, 1,000 a call, at 54 dense features."""
    heading("Labels", "labels", "state, MB", "µs per label", "longest call, s")
    stream, fusion, seconds = streams.gaussians(54, seed=0, rows=120_000), Fusion(), []
    for rows in np.split(np.arange(120_000), 120):
        started = time.process_time()
        fusion.learn_source(stream.X[rows], stream.y[rows])
        seconds.append(time.process_time() - started)
        if fusion.count in (2000, 10_000, 60_000, 120_000):
            # The first call loads the compiled loops and LightGBM.
            each, longest = round(1000 * float(np.mean(seconds[1:]))), max(seconds[1:])
            row(f"{fusion.count:,}", fusion.nbytes / 1e6, each, longest)
