"""A stream's values against time, with what was expected of them and its incidents."""

from typing import Any

import numpy as np

from densiflow.reports import charts
from densiflow.reports.charts import BLUE, GREEN, RED, Trace, dots, numbers, tint
from densiflow.reports.density.outliers import describe
from densiflow.reports.density.stream import Stream
from densiflow.reports.sample import Columns, taken
from densiflow.reports.scales import Scale
from densiflow.reports.streams import Floats
from densiflow.reports.views import Card, Key, whole
from densiflow.schemas.density_messages import Point

VALUE_HOVER = "%{x}<br>%{customdata:,}<extra></extra>"
BAND = {"fill": "toself", "fillcolor": tint(GREEN, 0.2), "hoverinfo": "skip", "meta": "band"}
KEYS = {
    "values": Key("Values", BLUE),
    "band": Key("Expected range", tint(GREEN, 0.35)),
    "outliers": Key("Outlier", RED),
    "incidents": Key("Incident", tint(RED, 0.25)),
}
# The worst so many incidents of a stream are shaded, and can be zoomed to.
MOST_SHADED = 150
# A zoom to an incident shows this many values on each side of it, or more if it was long.
CONTEXT = 90
_FEW_POINTS = 1500
_HEIGHT = 270


def card(stream: Stream, j: int) -> Card:
    values, clock, several = stream.values, stream.clock, stream.dimensions > 1
    order = np.argsort(stream.places, kind="stable")
    places, rows = stream.places[order], taken(values, order)
    heights, pauses = rows["value"][:, j], _pauses(places)
    trace = _cloud(clock.x(places), heights) | {"hovertemplate": VALUE_HOVER, "meta": "values"}
    if _is_smooth(stream.known(j)):
        trace |= {"mode": "lines", "line": {"color": BLUE, "width": 1.2}}
        _break(trace, pauses)
    marked = _outliers_in_view(stream)
    marked_at = clock.places(marked["time"], marked["ordinal"])
    marks = _marks(clock.x(marked_at), marked["value"][:, j], marked)
    traces = [*_band(clock.x(places), rows, j, pauses), trace, marks, *_alerts(stream, j)]
    incidents = stream.incidents
    spans = np.c_[incidents.starts, incidents.ends][:MOST_SHADED].tolist()
    x = clock.axis()
    if len(places) > 1 and (margin := np.ptp(places) / 100):
        end = np.r_[places, incidents.ends].max()
        x["range"] = [places[0] - margin, end + margin]
    y = _value_axis(stream, marked, j) | {"fit": True}
    present = {trace["meta"] for trace in traces if trace["x"]} | {"incidents" * bool(spans)}
    return Card(
        f"{stream.name(j)}: values" if several else "Values",
        _coverage(stream, len(marked_at)),
        charts.figure(traces, x, y, 220 if several else _HEIGHT, spans=spans),
        legend=[key for name, key in KEYS.items() if name in present],
        wide=True,
    )


def windows(stream: Stream) -> list[tuple[str, str, list[float]]]:
    """For each incident, the zoom that shows it among its neighbours."""
    step = 60_000.0 if stream.clock.timed else 1.0
    if stream.kept > 1 and np.ptp(stream.places):
        # The gaps per row, since only some rows are kept.
        gaps = np.abs(np.diff(stream.places)) / np.diff(stream.values["ordinal"])
        step = float(np.median(gaps) or gaps.mean())
    found = []
    for incident, start, end in list(zip(*stream.incidents, strict=True))[:MOST_SHADED]:
        margin = max(CONTEXT * step, end - start)
        last = np.r_[stream.places, end].max() + margin / 10
        window = [float(start - margin), float(min(end + margin, last))]
        found.append((incident.alert.incident, stream.clock.zoom, window))
    return found


def plane(stream: Stream) -> Card:
    marked = _outliers_in_view(stream)
    x, y = (_value_axis(stream, marked, j) | {"zoom": f"plane{j}"} for j in (0, 1))
    values, flagged = stream.values["value"], marked["value"]
    cloud = _cloud(numbers(values[:, 0]), values[:, 1]) | {"hoverinfo": "skip"}
    marks = _marks(numbers(flagged[:, 0]), flagged[:, 1], marked)
    return Card(
        f"{stream.name(1)} against {stream.name(0)}",
        "An outlier can be ordinary along each axis alone."
        + f" The page draws {stream.width} of {stream.dimensions} dimensions."
        * (stream.dimensions > stream.width),
        charts.figure([cloud, marks], x, y, height=380),
        legend=[KEYS["values"], KEYS["outliers"]],
        wide=True,
    )


def _is_smooth(values: Floats) -> bool:
    """Whether neighbours are alike. A line through noise would hide where the values gather."""
    if len(values) < 3:
        return False
    return bool(np.median(np.abs(np.diff(values))) <= np.ptp(np.percentile(values, [25, 75])) / 3)


def _pauses(places: Floats) -> list[int]:
    """The rows that follow a gap in the stream."""
    steps = np.diff(places)
    if not len(steps):
        return []
    long = steps > max(10 * np.median(steps), steps.sum() / 100)
    return [int(row) + 1 for row in np.flatnonzero(long)]


def _break(trace: Trace, pauses: list[int]) -> None:
    for pause in reversed(pauses):
        trace["x"].insert(pause, None)
        trace["y"].insert(pause, None)


def _band(x: list[Any], rows: Columns, j: int, pauses: list[int]) -> list[Trace]:
    low, high, expected = (rows[name][:, j] for name in ("low", "high", "expected"))
    outline_x: list[Any] = []
    outline_y: list[float] = []
    for run in np.split(np.arange(len(x)), pauses):
        run = run[np.isfinite(low[run] + high[run])]
        if len(run):
            outline_x += [x[row] for row in np.r_[run, run[::-1]].tolist()] + [None]
            outline_y += [*low[run].tolist(), *high[run[::-1]].tolist(), np.nan]
    if not outline_x:
        return []
    hover = "%{x}<br>expected %{customdata:,}<extra></extra>"
    middle = charts.line(list(x), expected, tint(GREEN, 0.8), 1, hovertemplate=hover)
    _break(middle, pauses)
    return [charts.line(outline_x, outline_y, GREEN, 0, **BAND), middle | {"meta": "expected"}]


def _alerts(stream: Stream, j: int) -> list[Trace]:
    """What each alert saw, where the values around it are not there to show it."""
    placed = stream.incidents
    first = stream.places.min(initial=np.inf)
    incidents, starts, _ = placed.where(placed.ends < first)
    x = stream.clock.x(starts[:MOST_SHADED])
    alerts = [incident.alert for incident in incidents[:MOST_SHADED]]
    hints = [charts.hint(i.what, f"{i.when} · {i.lasted}") for i in incidents[:MOST_SHADED]]
    hover = {"hovertext": hints, "hoverinfo": "text", "meta": "incidents"}
    seen = dots(x, [_along(a.value, j) for a in alerts], RED, 9, marker={"symbol": "diamond"})
    dash = {"symbol": "line-ew-open", "line": {"width": 2}}
    expected = dots(x, [_along(a.expected, j) for a in alerts], GREEN, 14, marker=dash)
    return [expected | hover, seen | hover]


def _along(point: Point | None, j: int) -> float:
    values = np.atleast_1d(np.array(point, np.float64))
    return float(values[j]) if j < len(values) else np.nan


def _outliers_in_view(stream: Stream) -> Columns:
    first = stream.values["ordinal"][0] if stream.live and stream.kept else 0
    alike = stream.outliers["is_rate"] == stream.is_counter
    return taken(stream.outliers, alike & (stream.outliers["ordinal"] >= first))


def _value_axis(stream: Stream, marked: Columns, j: int) -> dict[str, Any]:
    every = np.r_[stream.values["value"][:, j], marked["value"][:, j]]
    every = every[np.isfinite(every)]
    low, high = (every.min(), every.max()) if len(every) else (0, 0)
    scale = Scale.fitting(stream.known(j), low, high, finest=stream.step(j))
    return scale.axis(stream.axis_name(j), low, high)


def _cloud(x: list[Any], y: Floats) -> Trace:
    size, opacity = (3, 0.45) if len(x) > _FEW_POINTS else (4.5, 0.6)
    return dots(x, y, tint(BLUE, opacity), size)


def _marks(x: list[Any], y: Floats, outliers: Columns) -> Trace:
    hints = [charts.hint(*describe(score)) for score in outliers["score"]]
    return dots(x, y, RED, 5.5, hovertext=hints, hoverinfo="text", meta="outliers")


def _coverage(stream: Stream, marked: int) -> str:
    if not stream.kept:
        return "Without scores, a diamond shows what an alert saw, and a dash what it expected."
    words = []
    if stream.kept < stream.rows:
        count = f"{whole(stream.kept)} of {whole(stream.rows)} values"
        words.append(f"the latest {count}" if stream.live else f"{count}, with the extremes")
    if marked < stream.flagged:
        choice = "latest" if stream.live else "furthest"
        words.append(f"the {choice} {whole(marked)} of {whole(stream.flagged)} outliers")
    return f"Shown: {', and '.join(words)}." * bool(words)
