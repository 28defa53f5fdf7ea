"""What the suites share: their options, scoring, and tables."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.fusion import streams
from benchmarks.fusion.baselines import BASELINES, baseline
from benchmarks.fusion.streams import Labeled, Stream
from densiflow.estimators import Fusion
from densiflow.estimators.fusion.results import Label, Replay

BIASES = ("hard", "mild")


class Options(NamedTuple):
    data: Path | None
    cache: Path | None
    seeds: int
    rows: int
    only: list[str]
    peers: bool = True

    @property
    def baselines(self) -> list[str]:
        return list(BASELINES) if self.peers else []

    def load(self, name: str) -> Labeled:
        """A data set from the data folder, or a generated one such as `SynRBF@0.002`."""
        if name.startswith("SynRBF@"):
            return streams.rbf(float(name.partition("@")[2]), self.rows)
        assert self.data
        return streams.read(self.data, name, self.rows)

    def present(self, names: Iterable[str]) -> list[str]:
        """Those of the names that were asked for and can be loaded."""
        return [name for name in names if self._has(name) and (name in self.only or not self.only)]

    def _has(self, name: str) -> bool:
        file = f"{name.partition('@')[0]}.csv.gz"
        return name.startswith("SynRBF@") or bool(self.data and (self.data / file).exists())


def right(stream: Stream, labels: Sequence[Label | None]) -> np.ndarray:
    """Per target row, whether its label is right."""
    return np.array(labels, dtype=object) == stream.y[~stream.is_source]


def accuracy(stream: Stream, labels: Sequence[Label | None]) -> float:
    return float(100 * right(stream, labels)[stream.scored].mean())


def run(stream: Stream, **settings: object) -> Replay:
    return Fusion(**settings).replay(*stream)


def baseline_accuracies(stream: Stream, options: Options) -> list[float]:
    answers = (baseline(name, stream, options.cache) for name in options.baselines)
    return [accuracy(stream, said.argmax(axis=1).tolist()) for said in answers]


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def row(*cells: object, digits: int = 1) -> None:
    shown = (f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(shown)} |", flush=True)
