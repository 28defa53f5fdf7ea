"""Labeled metrics, and the two ways of scoring the rows on which alerts open."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from densiflow.estimators.gleam.numerics import Floats, Indices

SETS = ("nab", "microsoft", "aiops")
# Labeled rows this close are one incident, and an alert this near to one finds it.
SAME_INCIDENT, NEAR = 30, 5
FALSE_ALERT_COST = 0.11


class Series(NamedTuple):
    name: str
    values: Floats
    times: Floats
    labeled: Indices

    @property
    def first_scored(self) -> int:
        return min(int(0.15 * len(self.values)), 750)

    def spans(self, apart: int) -> list[tuple[int, int]]:
        """The first and last row of each run of labeled rows that are at most `apart` apart."""
        runs = np.split(self.labeled, np.flatnonzero(np.diff(self.labeled) > apart) + 1)
        return [(int(run[0]), int(run[-1])) for run in runs if len(run)]


class Tally(NamedTuple):
    incidents: int
    found: int
    false: int

    @property
    def f1(self) -> float:
        return 2 * self.found / (self.incidents + self.found + self.false)


def load(data: Path, name: str) -> list[Series]:
    frame = pd.read_parquet(data / "incidents" / f"{name}.parquet")
    return [
        Series(
            str(series),
            rows["value"].to_numpy(float, copy=True),
            rows["time"].to_numpy(float, copy=True),
            np.flatnonzero(rows["incident"]),
        )
        for series, rows in frame.groupby("series", sort=False)
    ]


def tally(group: Sequence[Series], opened: Sequence[Indices]) -> Tally:
    incidents = found = false = 0
    for series, rows in zip(group, opened, strict=True):
        rows = rows[rows >= series.first_scored]
        true = np.zeros(len(rows), bool)
        for first, last in series.spans(SAME_INCIDENT):
            if last >= series.first_scored:
                inside = (rows >= first - NEAR) & (rows <= last + NEAR)
                incidents, found, true = incidents + 1, found + bool(inside.any()), true | inside
        false += int((~true).sum())
    return Tally(incidents, found, false)


def nab_score(group: Sequence[Series], opened: Sequence[Indices]) -> float:
    """The Numenta Anomaly Benchmark's standard profile: 0 for no alerts, 100 at best."""
    total, windows = 0.0, 0
    for series, rows in zip(group, opened, strict=True):
        rows, spans = rows[rows >= series.first_scored], series.spans(1)
        windows += len(spans)
        for first, last in spans:
            inside = rows[(rows >= first) & (rows <= last)]
            place = (inside[0] - last - 1) / (last + 1 - first) if len(inside) else None
            total += -1 if place is None else _sigmoid(place) / _sigmoid(-1)
        for row in np.setdiff1d(rows, series.labeled):
            past = [(row - last) / (last + 1 - first) for first, last in spans if last < row]
            total += FALSE_ALERT_COST * (_sigmoid(past[-1]) if past else -1)
    return 100 * (total + windows) / (2 * windows)


def _sigmoid(place: float) -> float:
    return -1.0 if place > 3 else float(2 / (1 + np.exp(5 * place)) - 1)
