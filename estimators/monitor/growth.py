"""The turns in a lane's life that need a sort or new memory, which the compiled pass lacks."""

import math

import numpy as np

from densiflow.estimators.gleam.numerics import Floats
from densiflow.estimators.monitor.steps import peaks, ranks, seasons
from densiflow.estimators.monitor.steps.clock import DAY, JUMP, MINUTE
from densiflow.estimators.monitor.steps.layout import GROWN, PENDING, STREAM, YOUTH
from densiflow.estimators.monitor.steps.records import Records

_BLANK = np.zeros(1, STREAM)[0]
# The medians that a lane starts again from are worth this many values.
MEDIANS_AGE = 4
# Edges are set from at least this many values, and again when a share has drifted this far.
FEWEST_FOR_EDGES, MOST_DRIFT = 240, 0.15


def grow(stream: np.void) -> Records:
    """Sets a lane back to learn its young values again, and returns its new `Grown` record.

    It starts from their medians this time, so that a wild value among them leaves no trace.
    """
    values, times = stream["young_values"], stream["young_times"]
    gaps = times[1:] - times[:-1]
    gaps = gaps[gaps > 0]
    records = np.zeros(1, GROWN)
    grown = records[0]
    middle = _median(times)
    step_seconds = _median(gaps) if len(gaps) else MINUTE
    if abs(times[1] - times[0]) > JUMP * step_seconds:  # The clock could not doubt the first.
        times[0] = times[1] - step_seconds
    seasons.lay_out(grown["seasons"], step_seconds, middle)
    grown["first_day_ends"] = middle - step_seconds * YOUTH / 2 + DAY
    grown["hour_factors"] = 1.0

    early = values[: peaks.RUN]
    stream["origin"] = origin = _median(early)
    stream["forecast"] = _BLANK["forecast"]
    forecast, repeats = stream["forecast"], stream["repeats"]
    forecast["age"] = MEDIANS_AGE
    forecast["baseline_spread"] = _median(np.abs(early - origin))
    forecast["fast_spread"] = forecast["slow_spread"] = _median(np.abs(values[1:] - values[:-1]))
    forecast["losses"] = forecast["slow_spread"]
    repeats["count"] = repeats["changes"] = repeats["run"] = 0
    repeats["longest"] = repeats["second_longest"] = 0.0
    return records


def restart(stream: np.void) -> None:
    """Makes a lane young again, when it turns out to be a counter or not to be one."""
    for part in ("repeats", "forecast", "table", "grown_address", "advantage"):
        stream[part] = _BLANK[part]
    stream["incident"]["is_open"] = False


def first_advantage(stream: np.void, values: Floats) -> float:
    """About what the forecast has gained on these values, before any density has scored them."""
    scatter, spread = _median(np.abs(values - _median(values))), stream["forecast"]["slow_spread"]
    return min(math.log(scatter / spread), 1.0) if scatter > spread > 0 else 0.0


def latest(handover: np.void, count: int) -> Floats:
    """The last values that were learnt, oldest first."""
    total, ring = int(handover["total"]), handover["values"]
    count, end = min(count, total), total % PENDING
    return np.concatenate([ring[PENDING + min(end - count, 0) :], ring[max(end - count, 0) : end]])


def set_edges(grown: np.void) -> None:
    """Sets the quantiles at which a changed distribution is looked for, unless they still serve."""
    own, handover = grown["ranks"], grown["handover"]
    if own["weight"] and np.abs(own["usual"] - own["first"]).max() < MOST_DRIFT:
        return
    count = min(int(grown["signs"]["runs"]) * peaks.RUN, PENDING)
    if count >= FEWEST_FOR_EDGES:
        values = np.sort(latest(handover, count))
        own["edges"] = values[(np.array(ranks.QUANTILES) * len(values)).astype(int)]
        own["first"] = own["usual"] = own["recent"] = values.searchsorted(
            own["edges"], "right"
        ) / len(values)
        own["weight"], own["runs"], own["count"], own["under"] = len(values), 0, 0, 0.0
        own["shift"] = 0.0


def _median(values: Floats) -> float:
    return float(np.sort(values)[len(values) // 2])
