"""Many streams, a row each, scored a block at a time."""

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from densiflow.estimators.gleam.gleam import Gleam
from densiflow.estimators.gleam.inputs import as_values
from densiflow.estimators.gleam.numerics import Floats, Indices, Mask
from densiflow.estimators.gleam.parts import AnyDensity
from densiflow.estimators.monitor.results import Alert, MonitorScores, Range, Season
from densiflow.estimators.monitor.settings import MonitorSettings


class Monitors:
    """Streams that share their settings and number of dimensions."""

    def __init__(self, settings: MonitorSettings, dimensions: int = 1) -> None:
        self.settings, self.dimensions = settings, dimensions
        self._gleams: list[Gleam] = []

    @classmethod
    def from_bytes(cls, data: bytes) -> "Monitors":
        """The saved streams in rows 0, 1, 2..., under the settings that they were saved with."""
        layout = tuple[MonitorSettings, int, list[bytes]]
        settings, dimensions, gleams = msgspec.msgpack.decode(data, type=layout)
        monitors = cls(settings, dimensions)
        monitors._gleams = list(map(Gleam.from_bytes, gleams))
        return monitors

    def to_bytes(self, rows: Indices) -> bytes:
        gleams = [self._gleams[row].to_bytes() for row in rows]
        return msgspec.msgpack.encode((self.settings, self.dimensions, gleams))

    @property
    def nbytes(self) -> int:
        return sum(gleam.nbytes for gleam in self._gleams)

    def add(self, count: int) -> Indices:
        self._gleams += [Gleam.from_settings(self.settings.model) for _ in range(count)]
        return np.arange(len(self._gleams) - count, len(self._gleams))

    def adopt(self, gleam: Gleam) -> int:
        gleam.retune(self.settings.model)
        self._gleams.append(gleam)
        return len(self._gleams) - 1

    def extend(self, other: "Monitors") -> Indices:
        other.retune(self.settings)
        return np.array([self.adopt(gleam) for gleam in other._gleams], np.int64)

    def free(self, rows: Indices) -> None:
        for row in rows:
            self._gleams[row] = Gleam.from_settings(self.settings.model)

    def retune(self, settings: MonitorSettings) -> None:
        for gleam in self._gleams:
            gleam.retune(settings.model)
        self.settings = settings

    def score_then_learn(
        self, rows: Indices, x: ArrayLike, times: Floats | None = None
    ) -> MonitorScores:
        values = as_values(x, self.dimensions)
        n = len(values)
        columns = np.empty(n), np.empty(n), np.empty(n, bool), values * 0, np.empty(n, np.int8)
        for row in np.unique(rows):
            own = np.flatnonzero(rows == row)
            when = np.zeros(len(own)) if times is None else np.nan_to_num(times[own])
            scores = self._gleams[row].score_then_learn(values[own], when)
            for column, part in zip(columns, scores, strict=True):
                column[own] = part
        mode = columns[3]
        return MonitorScores(*columns, mode, mode, mode, mode * np.nan, np.zeros(n, np.uint8), [])

    def counts(self, rows: Indices) -> Indices:
        return np.array([self._gleams[row].count for row in rows], np.int64)

    def alerting(self, rows: Indices) -> Mask:
        return np.zeros(len(rows), bool)

    def scoring_density(self, row: int) -> AnyDensity | None:
        return self._gleams[row].scoring_density

    def density(self, row: int) -> AnyDensity:
        return self._gleams[row].density

    def expected_range(self, row: int, times: ArrayLike) -> Range:
        return Range(*np.full((3, np.size(times)), np.nan))

    def seasons(self, row: int) -> list[Season]:
        return []

    def patience(self, rows: Indices) -> Floats:
        return np.full(len(rows), np.inf)

    def last_times(self, rows: Indices) -> Floats:
        return np.full(len(rows), np.nan)

    def open_silence(self, rows: Indices, now: float) -> list[Alert]:
        return []
