"""False alarms on still streams, and how soon a planted change is found."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.fusion import streams
from benchmarks.fusion.measure import Options, heading, row, run
from benchmarks.fusion.streams import Stream

_STILL_ROWS = 100_000
_CHANGE_AT = 5000
_WATCHED_ROWS = 2000
_TRIALS = 10
_CHANGES = {
    "target_shift": partial(streams.shifted, source=False),
    "source_shift": partial(streams.shifted, source=True),
    "label_drift": streams.relabeled,
}


def _still(options: Options) -> dict[str, Callable[[int, int], Stream]]:
    makers = {
        "Gaussian, 2 features": partial(streams.gaussians, 2),
        "Gaussian, 10 features": partial(streams.gaussians, 10),
        "SynRBF at rest": partial(streams.shuffled, options.load("SynRBF@0")),
    }
    for name in options.present(["covertype"]):
        makers[f"{name}, shuffled"] = partial(streams.shuffled, options.load(name))
    return makers


def alarms(options: Options) -> None:
    """Drift events per 10,000 rows of streams that do not drift."""
    heading("False alarms", "stream", "rows", "per 10,000 rows")
    wandering = {
        f"Gaussian, {features} features, autocorrelated at {correlation}": partial(
            streams.gaussians, features, correlation=correlation
        )
        for features, correlation in ((10, 0.95), (2, 0.999), (10, 0.999))
    }
    for name, make in (_still(options) | wandering).items():
        events = [e for seed in range(options.seeds) for e in run(make(seed, _STILL_ROWS)).events]
        rows = options.seeds * _STILL_ROWS
        row(name, f"{rows:,}", 1e4 * sum(e.kind != "retrain" for e in events) / rows, digits=2)


def _delay(make: Callable[[int, int], Stream], kind: str, trial: int) -> int | None:
    # Changes fall at every phase of the tests' schedule.
    start = _CHANGE_AT + 25 * trial
    stream = _CHANGES[kind](make(100 + trial, start + _WATCHED_ROWS), start)
    found = (e.row - start for e in run(stream).events if e.kind == kind and e.row >= start)
    return next(found, None)


def changes(options: Options) -> None:
    """One feature moves by a standard deviation, or every class takes another's label."""
    heading("Changes found, and the median delay in rows", "stream", *_CHANGES)
    for name, make in _still(options).items():
        cells = []
        for kind in _CHANGES:
            delays = [_delay(make, kind, trial) for trial in range(_TRIALS)]
            found = [delay for delay in delays if delay is not None]
            cells.append(f"{len(found)}/{_TRIALS}, {np.median(found or np.nan):.0f}")
        row(name, *cells)
