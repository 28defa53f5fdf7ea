"""One stream's pictures: its density, how that moved, and its values with their outliers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from densiflow.reports import charts
from densiflow.reports.charts import BLUE, ORANGE, RED, Clock, Trace, dots, numbers
from densiflow.reports.density import curves
from densiflow.reports.density.unusual import BURSTING
from densiflow.reports.sample import Columns
from densiflow.reports.scales import Scale
from densiflow.reports.streams import Floats
from densiflow.reports.views import Card, Fact, moment, number, table, whole
from densiflow.schemas.messages import Score, Snapshot

LISTED_OUTLIERS = 8
# Outliers within this many values of a listed one are left to the picture.
BURST = 50
DRAWN_DIMENSIONS = 4
_FEW_POINTS = 1500
_SIDES = {
    "at": "at a mode",
    "low": "below all modes",
    "high": "above all modes",
    "between": "between modes",
}


@dataclass(frozen=True)
class Stream:
    """What a report has kept of one stream: `values` of its `rows`, `outliers` of its `flagged`."""

    names: list[str]
    dimensions: int
    rows: int
    flagged: int
    values: Columns
    outliers: Columns
    snapshots: list[Snapshot]
    alarming: bool
    live: bool

    @property
    def kept(self) -> int:
        return len(self.values.get("ordinal", ()))

    @property
    def marked(self) -> int:
        return len(self.outliers.get("ordinal", ()))

    def known(self, j: int) -> Floats:
        """The values that are kept along dimension `j`, if it is one of the snapshots' too."""
        if not self.kept or len(self.snapshots[-1].dimensions) != self.dimensions:
            return np.empty(0)
        column = self.values["value"][:, j]
        return np.asarray(column[np.isfinite(column)])

    def step(self, j: int) -> float:
        """The smallest gap between two values, or a gap that suits a constant."""
        distinct = np.unique(self.known(j))
        if len(distinct) == 1:
            return float(abs(distinct[0]) / 10 or 1)
        return float(np.diff(distinct).min()) if len(distinct) else 0

    def name(self, dimension: int) -> str:
        names = self.names
        if not names and self.snapshots and len(self.snapshots[-1].dimensions) == self.dimensions:
            names = [marginal.name for marginal in self.snapshots[-1].dimensions]
        if dimension < len(names):
            return names[dimension]
        return "value" if self.dimensions == 1 else f"value {dimension + 1}"


def facts(stream: Stream) -> list[Fact]:
    if not stream.snapshots or len(stream.snapshots[-1].dimensions) != 1:
        return []
    (marginal,) = stream.snapshots[-1].dimensions
    at = {quantile.q: quantile.value for quantile in marginal.quantiles}
    if not at.keys() >= {0.05, 0.5, 0.95}:
        return []
    middle, known = np.array([at[0.05], at[0.5], at[0.95]]), stream.known(0)
    if len(known) and np.all(known % 1 == 0):  # A density spreads each integer over its neighbours.
        middle = middle.round() + 0.0
    low, median, high = curves.told_apart(middle.tolist(), max(np.ptp(middle), stream.step(0)))
    return [("Median", median), ("Middle 90%", f"{low} to {high}")]


def cards(stream: Stream) -> list[Card]:
    width = stream.values["value"].shape[1] if stream.kept else 0
    found = []
    if stream.snapshots:
        for j in range(min(len(stream.snapshots[-1].dimensions), DRAWN_DIMENSIONS)):
            found += curves.from_snapshots(stream.snapshots, j, stream.step(j))
    else:
        for j in range(width):
            found += curves.from_values(stream.values, j, stream.name(j))
    if width > 1:
        found.insert(0, _plane(stream))
    found += [_series(stream, j) for j in range(width)]
    return [*found, _outlier_list(stream)] if stream.marked else found


def _series(stream: Stream, j: int) -> Card:
    values, outliers = stream.values, _outliers_in_view(stream)
    clock = Clock.of(np.r_[values["time"], outliers["time"]], "values so far")
    scale, y = _value_axis(stream, outliers, j)
    places = clock.places(values["time"], values["ordinal"])
    trace = _cloud(clock.x(places), scale.place(values["value"][:, j]))
    trace["hovertemplate"] = "%{x}<br>%{y}<extra></extra>"
    if scale.unit:
        trace["customdata"] = numbers(values["value"][:, j])
        trace["hovertemplate"] = "%{x}<br>%{customdata}<extra></extra>"
    if (stream.live or stream.kept == stream.rows) and _is_smooth(places, values["value"][:, j]):
        _join(trace, places)
    x = clock.x(clock.places(outliers["time"], outliers["ordinal"]))
    marks = _marks(x, scale.place(outliers["value"][:, j]), outliers)
    several, traces, amber = stream.dimensions > 1, [trace, marks], ""
    # A young or changing stream can be unusual with few values flagged, so this shows why it is.
    suspects = values["suspect"] & ~np.isin(values["ordinal"], outliers["ordinal"])
    if stream.alarming and suspects.any():
        heights = scale.place(values["value"][suspects, j])
        traces.insert(1, dots(clock.x(places[suspects]), heights, ORANGE, 5, hoverinfo="skip"))
        amber = f" Amber marks other p-values under {BURSTING}."
    return Card(
        f"{stream.name(j)}: values and outliers" if several else "Values and outliers",
        f"Red marks an outlier: a value that was very unlikely, given those before it"
        f"{', in all dimensions together' * several}.{amber} {_coverage(stream, outliers)}",
        charts.figure(traces, clock.axis(), y, height=240 if several else 300),
        wide=True,
    )


def _is_smooth(places: Floats, values: Floats) -> bool:
    """Whether neighbours are alike. A line through noise would hide where the values gather."""
    if len(values) < 3 or np.any(np.diff(places) < 0):
        return False
    return bool(np.median(np.abs(np.diff(values))) < np.ptp(np.percentile(values, [25, 75])) / 3)


def _join(trace: Trace, places: Floats) -> None:
    """Turns dots into a line, which breaks where the stream paused."""
    trace |= {"mode": "lines+markers", "line": {"color": charts.tint(BLUE, 0.7), "width": 1}}
    if len(places) > _FEW_POINTS // 5:
        trace["marker"]["size"] = 2
    steps = np.diff(places)
    for gap in np.flatnonzero(steps > max(10 * np.median(steps), steps.sum() / 100))[::-1]:
        for column in trace.keys() & {"x", "y", "customdata"}:
            trace[column].insert(gap + 1, None)


def _plane(stream: Stream) -> Card:
    outliers = _outliers_in_view(stream)
    (across, x), (up, y) = (_value_axis(stream, outliers, j) for j in (0, 1))
    values, flagged = stream.values["value"], outliers["value"]
    cloud = _cloud(numbers(across.place(values[:, 0])), up.place(values[:, 1]))
    marks = _marks(numbers(across.place(flagged[:, 0])), up.place(flagged[:, 1]), outliers)
    drawn = values.shape[1]
    return Card(
        f"{stream.name(1)} against {stream.name(0)}",
        "Each dot is a value. An outlier, in red, can be ordinary along each axis alone."
        + f" The page draws {drawn} of {stream.dimensions} dimensions."
        * (stream.dimensions > drawn),
        charts.figure([cloud | {"hoverinfo": "skip"}, marks], x, y, height=400),
        wide=True,
    )


def _outliers_in_view(stream: Stream) -> Columns:
    if not stream.marked:
        return {name: column[:0] for name, column in stream.values.items()} | {"score": np.empty(0)}
    shown = stream.outliers["ordinal"] >= (stream.values["ordinal"][0] if stream.live else 0)
    return {name: column[shown] for name, column in stream.outliers.items()}


def _value_axis(stream: Stream, outliers: Columns, j: int) -> tuple[Scale, dict[str, object]]:
    bulk = stream.values["value"][:, j]
    every = np.r_[bulk, outliers["value"][:, j]]
    every = every[np.isfinite(every)]
    low, high = (every.min(), every.max()) if len(every) else (0, 0)
    scale = Scale.fitting(bulk[np.isfinite(bulk)], low, high)
    return scale, scale.axis(stream.name(j), *scale.place([low, high]))


def _cloud(x: list[Any], y: Floats) -> Trace:
    size, opacity = (3, 0.4) if len(x) > _FEW_POINTS else (4.5, 0.55)
    return dots(x, y, charts.tint(BLUE, opacity), size)


def _marks(x: list[Any], y: Floats, outliers: Columns) -> Trace:
    hints = [
        f"{number(s.value)}<br>p-value {_p_value(s)}<br>id {charts.text(str(s.id), 80)}"
        for s in outliers["score"]
    ]
    return dots(x, y, RED, 6.5, hovertext=hints, hoverinfo="text", meta="outliers")


def _coverage(stream: Stream, outliers: Columns) -> str:
    marked = len(outliers["ordinal"])
    values = f"all {whole(stream.rows)} values" if stream.rows > 1 else "the only value"
    if stream.kept < stream.rows:
        choice = "the latest" if stream.live else "a random"
        values = f"{choice} {whole(stream.kept)} of {whole(stream.rows)} values"
    if marked == stream.flagged:
        return (
            f"Shown: {values}{' and every outlier' * (marked > 0 and stream.kept < stream.rows)}."
        )
    choice = "latest" if stream.live else "least likely"
    return f"Shown: {values}, and the {choice} {whole(marked)} of {whole(stream.flagged)} outliers."


def _outlier_list(stream: Stream) -> Card:
    scores: list[Score] = []
    listed: list[float] = []
    for ordinal, score in zip(stream.outliers["ordinal"], stream.outliers["score"], strict=True):
        if len(scores) < LISTED_OUTLIERS and all(abs(ordinal - o) > BURST for o in listed):
            scores.append(score)
            listed.append(ordinal)
    rows = [
        [
            str(score.id),
            moment(score.time),
            number(score.value),
            "" if score.mode is None else number(score.mode, 4),
            _p_value(score),
            _SIDES.get(score.side or "", "") if stream.dimensions == 1 else "",
        ]
        for score in scores
    ]
    columns = ["Id", "Time (UTC)", "Value", "Nearest mode", "p-value", "Where"]
    return Card(
        "Latest outliers" if stream.live else "Least likely values",
        "One from each burst. A p-value of 1e-04 says that 1 ordinary value in 10,000 is as rare.",
        table=table(columns, rows, {"Value", "Nearest mode", "p-value"}),
        wide=True,
    )


def _p_value(score: Score) -> str:
    return f"{score.p_value:.1e}" if score.p_value else "0"
