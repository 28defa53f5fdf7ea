"""Small charts for the streams that a report does not draw in full."""

from collections import defaultdict
from math import isnan

import numpy as np

from densiflow.reports import charts
from densiflow.reports.charts import BLUE, GREEN, Clock, numbers, showable
from densiflow.reports.density.outline import Outline
from densiflow.reports.density.placing import COUNTED, Placed
from densiflow.reports.density.series import BAND, KEYS, VALUE_HOVER
from densiflow.reports.sample import Columns, taken
from densiflow.reports.streams import Floats
from densiflow.reports.views import Card, Sketch
from densiflow.schemas.block import Indexes

# The first so many sketches have a band and more points. The others share a budget of buckets.
FINE_SKETCHES = 500
_FINE_BUCKETS = 64
_SHARED_BUCKETS = 200_000
_CLOCKS = (Clock(False, COUNTED), Clock(True, COUNTED))


def blanks(name: str) -> list[Card]:
    """One for streams in order, and one for streams in time."""
    marker = {"size": 4, "color": BLUE}
    values = charts.line([], [], BLUE, 1, mode="lines+markers", marker=marker)
    traces = [values | {"hovertemplate": VALUE_HOVER}, charts.line([], [], GREEN, 0, **BAND)]
    reading = (
        "A sketch: the highest, the lowest and a random value of each stretch. For every value "
        "and the density, make a report of this stream's rows alone."
    )
    y = charts.axis(name, fit=True)
    return [
        Card("Values", reading, charts.figure(traces, x, y), legend=[KEYS["values"]], wide=True)
        for x in (clock.axis() for clock in _CLOCKS)
    ]


def sketches(outline: Outline, codes: Indexes, incidents: Placed, timed: bool) -> list[Sketch]:
    """`timed` says which clock the incidents are placed on."""
    spans = defaultdict(list)
    for incident, start, end in zip(*incidents, strict=True):
        spans[incident.code].append([float(start), float(end)])
    found = {code: Sketch(int(timed), spans=spans.get(code, [])) for code in codes.tolist()}
    shared = min(max(_SHARED_BUCKETS // max(len(codes), 1), 1), _FINE_BUCKETS)
    fine, coarse = np.split(codes, [FINE_SKETCHES])
    for some, buckets in ((fine, _FINE_BUCKETS), (coarse, shared)):
        if len(some) and (rows := outline.all()):
            rows = taken(rows, np.isin(rows["code"], some))
            _fill(found, taken(rows, outline.shaping(rows, buckets)), banded=some is fine)
    return list(found.values())


def _fill(found: dict[int, Sketch], rows: Columns, banded: bool) -> None:
    starts = np.flatnonzero(np.diff(rows["code"], prepend=-1))
    if not len(starts):
        return
    stops = np.r_[starts[1:], len(rows["code"])]
    times = rows["time"]
    first, last = np.minimum.reduceat(times, starts), np.maximum.reduceat(times, starts)
    timed = showable(first) & showable(last) & ((first < last) | (stops - starts == 1))
    places = np.where(np.repeat(timed, stops - starts), times, rows["ordinal"])
    order = np.lexsort((places, rows["code"]))
    x, y = places[order].astype(np.int64).tolist(), _short(rows["value"][order, 0])
    low, high = rows["low"][order, 0], rows["high"][order, 0]
    for code, start, stop, in_time in zip(
        *(column.tolist() for column in (rows["code"][starts], starts, stops, timed)), strict=True
    ):
        sketch = found[code]
        sketch.spans = sketch.spans if sketch.blank == in_time else []
        sketch.blank, sketch.traces = int(in_time), [(x[start:stop], y[start:stop])]
        if banded:
            run = start + np.flatnonzero(np.isfinite(low[start:stop] + high[start:stop]))
            around = [x[row] for row in np.r_[run, run[::-1]].tolist()]
            sketch.traces.append((around, numbers(np.r_[low[run], high[run[::-1]]])))


def _short(values: Floats) -> list[float | None]:
    """Five digits, or all those before the point."""
    return [
        None
        if isnan(value)
        else round(value)
        if 1e4 <= abs(value) < 1e15
        else float(f"{value:.5g}")
        for value in values.tolist()
    ]
