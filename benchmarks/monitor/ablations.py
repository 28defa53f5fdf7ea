"""What each part is worth. A part is taken out by changing a constant before it is compiled."""

import math
import multiprocessing
import os
import tempfile
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module

import numpy as np

from benchmarks.gleam.report import FIRST_SEED, table
from benchmarks.monitor import quality
from benchmarks.monitor.streams import HEALTHY, minutes
from densiflow.estimators.gleam.numerics import Floats, Indices
from densiflow.estimators.monitor.lanes import Lanes
from densiflow.estimators.monitor.settings import MonitorSettings
from densiflow.estimators.monitor.steps import signs

STREAMS, LENGTH = 2, 50_000


def _without(sign: int) -> dict[str, object]:
    margins = tuple(1e30 if own == sign else margin for own, margin in enumerate(signs.MARGINS))
    return {"signs.MARGINS": margins}


PARTS: dict[str, dict[str, object]] = {
    "Nothing": {},
    "The seasons": {"forecast.NO_GAIN": 1e9, "forecast.FULL_GAIN": 2e9},
    "The leeway of new seasons": {
        "alerting.SEASON_LEEWAY": 0.0,
        "alerting.NEW_WEEKDAY_SWING": 0.0,
        "alerting.NEW_WEEKDAY_HEIGHT": 0.0,
    },
    "Lower thresholds for bursty streams": {"bursts.CHANCE_BURSTINESS": math.inf},
    "The pull of the highest peaks": {"peaks.HIGHEST_PULL": 0.0, "peaks.SECOND_PULL": 0.0},
    "The error": _without(signs.ERROR),
    "The scaled error": _without(signs.SCALED_ERROR),
    "The value": _without(signs.VALUE),
    "The offset": _without(signs.OFFSET),
    "The long mean": _without(signs.LONG_MEAN),
    "The scaled mean": _without(signs.SCALED_MEAN),
    "The streak": {"signs.STREAK_VALUES": math.inf},
}


def _opened(values: Floats, times: Floats) -> Indices:
    """Alerts do not depend on the density of the values, so none is fitted."""
    lanes = Lanes(MonitorSettings(), fits=False)
    lanes.reserve(1)
    return quality.opening_rows(lanes.advance(np.zeros(len(values), np.int64), values, times)[1])


def _measure(options: Namespace, part: str) -> list[object]:
    for name, value in PARTS[part].items():
        module, constant = name.split(".")
        setattr(import_module(f"densiflow.estimators.monitor.steps.{module}"), constant, value)
    false = sum(
        len(_opened(make(np.random.default_rng(FIRST_SEED + seed), LENGTH), minutes(LENGTH)))
        for make in HEALTHY.values()
        for seed in range(STREAMS)
    )
    return [
        part,
        *quality.scored(quality.groups_in(options), lambda s: _opened(s.values, s.times)),
        false,
    ]


def ablations(options: Namespace) -> None:
    """The labeled sets and the healthy streams, with one part taken out at a time."""

    def row(part: str) -> list[object]:
        # A process and a cache of its own, so that the loops are compiled anew and then dropped.
        with tempfile.TemporaryDirectory() as cache:
            os.environ["NUMBA_CACHE_DIR"] = cache
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                result = process.submit(_measure, options, part).result()
            del os.environ["NUMBA_CACHE_DIR"]
        return result

    header = ["Without", *quality.HEADER, f"False alerts in {len(HEALTHY) * STREAMS * LENGTH:,}"]
    table("Ablations", header, map(row, PARTS))
