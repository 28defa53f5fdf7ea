"""The accuracy that a status reports without labels, against the truth."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.fusion import streams
from benchmarks.fusion.accuracy import SYNTHETIC
from benchmarks.fusion.measure import BIASES, Options, heading, right, row, run
from benchmarks.fusion.streams import Stream
from densiflow.estimators import Fusion
from densiflow.estimators.fusion.results import Status
from densiflow.estimators.fusion.state import CONFIDENCE_ROWS

Judged = Iterator[tuple[Status, float]]


def _streamed(stream: Stream) -> Judged:
    """Each status, and the true accuracy of the rows that it is about."""
    replay = run(stream)
    rows, hits = np.flatnonzero(~stream.is_source), right(stream, replay.labels)
    answered = np.array([label is not None for label in replay.labels])
    for status in replay.statuses:
        yield status, hits[answered & (rows <= status.row)][-CONFIDENCE_ROWS:].mean()


def _shifted(name: str, options: Options) -> Judged:
    assert options.data
    source, target = (
        pd.read_csv(options.data.parent / "shifted" / f"{name}_{side}.csv.gz")
        for side in ("source", "target")
    )
    for seed in range(options.seeds):
        fusion, X = Fusion(seed=seed), target.iloc[:, :-1]
        fusion.fit(source.iloc[:, :-1], source.iloc[:, -1], X)
        yield fusion.status(), np.mean(fusion.predict(X) == target.iloc[:, -1])


def _groups(options: Options) -> Iterator[tuple[str, list[tuple[Status, float]]]]:
    for (title, names), bias in product(
        {"real": streams.REAL, "SynRBF": SYNTHETIC}.items(), BIASES
    ):
        runs = product(options.present(names), range(options.seeds))
        splits = (streams.split(options.load(name), bias, seed) for name, seed in runs)
        yield f"{title}, {bias}", [judged for split in splits for judged in _streamed(split)]
    if options.data and (options.data.parent / "shifted").is_dir():
        for name in "wine", "heart":
            yield name, list(_shifted(name, options))


def ranges(options: Options) -> None:
    """How often the accuracy range holds the truth, and how wide it is."""
    columns = (
        "statuses",
        "held, %",
        "median width",
        "truth",
        "estimate",
        "its error",
        "uncovered, %",
    )
    heading("The accuracy range", "streams", *columns)
    groups = {name: judged for name, judged in _groups(options) if judged}
    real = [pair for name in groups if name.startswith("real") for pair in groups[name]]
    every = [pair for judged in groups.values() for pair in judged]
    for name, judged in (groups | {"**real**": real, "**all**": every}).items():
        figures = [
            (*s.accuracy_range, truth, s.estimated_target_accuracy, s.uncovered_share)
            for s, truth in judged
            if s.accuracy_range
        ]
        if figures:
            low, high, truth, estimate, uncovered = 100 * np.array(figures).T
            held, width = 100 * np.mean((low <= truth) & (truth <= high)), np.median(high - low)
            means = truth, estimate, np.abs(estimate - truth), uncovered
            row(name, len(figures), float(held), float(width), *(float(m.mean()) for m in means))
