"""Classifiers that see only the source rows. Each gives class probabilities for the target rows.

They are lightly configured, not tuned, and get features min-max scaled over the whole stream.
"""

import hashlib
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.metrics.pairwise import euclidean_distances

from benchmarks.fusion.protocol import min_max
from benchmarks.fusion.streams import Stream

Probabilities = NDArray[np.float64]

RIVER_PYTHON = Path(__file__).parents[2] / ".venv-river" / "bin" / "python"
_REFIT_EVERY = 1000
_REFIT_ROWS = 2000


def _blank(stream: Stream) -> Probabilities:
    return np.zeros((len(stream.y), stream.y.max() + 1))


def last_label(stream: Stream) -> Probabilities:
    rows = np.arange(len(stream.y))
    latest = np.maximum.accumulate(np.where(stream.is_source, rows, -1))
    said = _blank(stream)
    said[rows, stream.y[latest]] = latest >= 0
    return said[~stream.is_source]


def neighbours(stream: Stream, count: int, window: int) -> Probabilities:
    """Votes weighted by inverse distance, over the last `window` source rows."""
    X, said = min_max(stream.X), _blank(stream)
    source, seen = np.flatnonzero(stream.is_source), np.cumsum(stream.is_source)
    targets = np.flatnonzero(~stream.is_source & (seen > count))
    for rows in np.array_split(targets, len(targets) // 500 + 1):
        held = np.arange(max(seen[rows[0]] - window, 0), seen[rows[-1]])[::-1]
        distances = euclidean_distances(X[rows], X[source[held]])
        ages = seen[rows, None] - held
        distances[(ages < 1) | (ages > window)] = np.inf
        nearest = np.argpartition(distances, count, axis=1)[:, :count]
        votes = 1 / (np.take_along_axis(distances, nearest, axis=1) + 1e-9)
        votes /= votes.sum(axis=1, keepdims=True)
        np.add.at(said, (rows[:, None], stream.y[source[held[nearest]]]), votes)
    return said[~stream.is_source]


def refitted(stream: Stream, make: Callable[[], Any]) -> Probabilities:
    X, said = min_max(stream.X), _blank(stream)
    for start in range(_REFIT_EVERY, len(X), _REFIT_EVERY):
        rows = np.flatnonzero(stream.is_source[:start])[-_REFIT_ROWS:]
        block, classes = slice(start, start + _REFIT_EVERY), np.unique(stream.y[rows])
        if len(classes) > 1:
            said[block, classes] = make().fit(X[rows], stream.y[rows]).predict_proba(X[block])
        else:
            said[block, classes] = 1
    return said[~stream.is_source]


def river(stream: Stream, model: str) -> tuple[Probabilities, float]:
    """Run a river model in its own environment; also the seconds that its loop took."""
    if not RIVER_PYTHON.exists():
        raise SystemExit(
            "river needs its own environment. Fix: python3 -m venv .venv-river && "
            ".venv-river/bin/pip install -r benchmarks/requirements-river.txt"
        )
    with tempfile.TemporaryDirectory() as folder:
        rows, answers = Path(folder, "rows.npz"), Path(folder, "answers.npz")
        np.savez(rows, X=min_max(stream.X), y=stream.y, is_source=stream.is_source)
        script = Path(__file__).with_name("run_river.py")
        subprocess.run([RIVER_PYTHON, "-I", script, model, rows, answers], check=True)
        with np.load(answers) as result:
            return result["probabilities"], float(result["seconds"])


_TREES = partial(ExtraTreesClassifier, 100, random_state=0)
# Without the penalty, boosting diverges on windows that hold a class of a few rows.
_BOOSTING = partial(
    HistGradientBoostingClassifier,
    max_iter=30,
    learning_rate=0.2,
    max_leaf_nodes=15,
    l2_regularization=1.0,
)
BASELINES: dict[str, Callable[[Stream], Probabilities]] = {
    "last label": last_label,
    "5-NN": partial(neighbours, count=5, window=1000),
    "1-NN": partial(neighbours, count=1, window=500),
    "extra trees": partial(refitted, make=_TREES),
    "boosted trees": partial(refitted, make=_BOOSTING),
    "HAT": lambda stream: river(stream, "HAT")[0],
    "ARF": lambda stream: river(stream, "ARF")[0],
}


def cached(
    answer: Callable[[], Probabilities], cache: Path | None, name: str, *rows: NDArray[Any]
) -> Probabilities:
    """A peer's answers, kept in `cache` under a digest of its name and its rows."""
    if cache is None:
        return answer()
    digest = hashlib.sha256(name.encode())
    for column in rows:
        digest.update(column.tobytes())
    file = cache / f"{digest.hexdigest()[:24]}.npz"
    if not file.exists():
        cache.mkdir(parents=True, exist_ok=True)
        np.savez_compressed(file, said=answer())
    with np.load(file) as kept:
        return np.asarray(kept["said"])


def baseline(name: str, stream: Stream, cache: Path | None) -> Probabilities:
    return cached(partial(BASELINES[name], stream), cache, name, *stream[:3])
