"""Other detectors. Each gives the rows that it flags."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.monitor.labeled import SAME_INCIDENT, Series
from densiflow.estimators import Gleam
from densiflow.estimators.gleam.numerics import Indices
from densiflow.estimators.gleam.settings import DEFAULT_HALF_LIFE

FOREST = "software.amazon.randomcutforest:randomcutforest-{}:4.4.0"


def merged(rows: Indices) -> Indices:
    """Only the first of flags that follow each other closely."""
    return rows[np.diff(rows, prepend=-SAME_INCIDENT - 1) > SAME_INCIDENT]


def gleam_flags(series: Series) -> Indices:
    scores = Gleam(half_life=DEFAULT_HALF_LIFE).score_then_learn(series.values)
    return np.flatnonzero(scores.outlier)


def new_extremes(series: Series) -> Indices:
    """Values beyond all earlier ones by 5% of their range."""
    x = series.values
    low, high = np.minimum.accumulate(x)[:-1], np.maximum.accumulate(x)[:-1]
    margin = 0.05 * (high - low)
    return np.flatnonzero((x[1:] > high + margin) | (x[1:] < low - margin)) + 1


def forest_flags(name: str, group: Sequence[Series], cache: Path) -> list[Indices]:
    """ThresholdedRandomCutForest takes minutes, so its jars and flags are kept in `cache`."""
    kept = cache / f"forest-{name}.json"
    if not kept.exists():
        for part in ("core", "parkservices"):
            artifact, folder = f"-Dartifact={FOREST.format(part)}", f"-DoutputDirectory={cache}"
            subprocess.run(["mvn", "-q", "dependency:copy", artifact, folder], check=True)
        source = Path(__file__).with_name("Forest.java")
        lines = subprocess.run(
            ["java", "-XX:+UseSerialGC", "-cp", cache / "*", source],
            input="\n".join(" ".join(map(repr, series.values.tolist())) for series in group),
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout.splitlines()
        kept.write_text(json.dumps([list(map(int, line.split())) for line in lines]))
    return [np.array(rows, np.int64) for rows in json.loads(kept.read_text())]
