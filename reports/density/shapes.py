"""Pictures of a stream's shape: its density, how that moved, and its day and week."""

from itertools import pairwise
from typing import Any

import numpy as np

from densiflow.reports import charts
from densiflow.reports.charts import BLUE, GREEN, GREY, INK, Clock, Trace, dots, line, numbers, tint
from densiflow.reports.density import seasons
from densiflow.reports.density.curves import CELLS, Curve, Frame
from densiflow.reports.density.stream import DRAWN_DIMENSIONS, Stream
from densiflow.reports.streams import Floats
from densiflow.reports.views import Card, Key, moment, number, percent, told_apart, whole
from densiflow.schemas.density_messages import Marginal, Region
from densiflow.schemas.messages import Snapshot

RIDGES = 8
LABELED_MODES = 5
REGION_LANES = 3
SMALLEST_REGION = 0.005
_HEIGHT = 240
# Of the curve's height.
_LANE = 0.05
_FEWEST_PER_HISTOGRAM = 40
_YEAR_MS = 365 * 86_400_000
_VALUES = tint(GREY, 0.35)


def cards(stream: Stream) -> list[Card]:
    # A counter's snapshots describe its readings, which say nothing of its rate.
    snapshots = [] if stream.is_counter else _spread(stream.snapshots)
    if snapshots:
        names = [marginal.name for marginal in snapshots[-1].dimensions[:DRAWN_DIMENSIONS]]
    else:
        names = [stream.axis_name(j) for j in range(stream.width)]
    densities, movements = [], []
    for j, name in enumerate(names):
        # Principal components have no values of their own to draw.
        has_values = stream.has_sample and j < stream.width
        has_values &= not snapshots or _of_values(snapshots[-1], stream)
        values, step = (stream.known(j), stream.step(j)) if has_values else (np.empty(0), 0.0)
        marginals = [snapshot.dimensions[j] for snapshot in snapshots]
        if not marginals and len(values) < 2:
            continue
        frame, prefix = Frame.around(marginals, values, step), f"{name}: " * (len(names) > 1)
        x = frame.axis(name, zoom=f"density{j}")
        bars = frame.histogram(values, step) if len(values) else None
        densities.append(_density(prefix, marginals[-1] if marginals else None, bars, frame, x))
        if len(marginals) > 1:
            labels = _labels([s.time for s in snapshots], [s.count for s in snapshots])
            movements.append(_ridges(prefix, list(map(frame.curve, marginals)), labels, x))
        elif not marginals and len(values) >= 2 * _FEWEST_PER_HISTOGRAM:
            movements.append(_ridges(prefix, *_histograms(stream, j, frame), x))
    learned = stream.snapshots[-1].seasons if stream.snapshots else []
    shapes = [
        seasons.card(season, f"{season.name}: " * (stream.dimensions > 1), _HEIGHT)
        for season in learned[: 2 * DRAWN_DIMENSIONS]
    ]
    return densities + shapes + movements


def _of_values(snapshot: Snapshot, stream: Stream) -> bool:
    return [m.name for m in snapshot.dimensions] == list(map(stream.name, range(stream.dimensions)))


def _spread(snapshots: list[Snapshot]) -> list[Snapshot]:
    """Up to `RIDGES`, ending in the last."""
    usable = [
        s for s in snapshots if s.dimensions and all(m.x and m.quantiles for m in s.dimensions)
    ]
    alike = [s for s in usable if len(s.dimensions) == len(usable[-1].dimensions)]
    # A model that was not refitted between two snapshots would look like a stream at rest.
    alike = [a for a, b in pairwise(alike) if a.dimensions != b.dimensions] + alike[-1:]
    places = np.linspace(0, len(alike) - 1, min(RIDGES, len(alike))).round().astype(int)
    return [alike[place] for place in places]


def _histograms(stream: Stream, j: int, frame: Frame) -> tuple[list[Curve], list[str]]:
    sample = stream.sample
    known = np.flatnonzero(np.isfinite(sample["value"][:, j]))
    slices = np.array_split(known, min(RIDGES, len(known) // _FEWEST_PER_HISTOGRAM))
    ends, step = [rows[-1] for rows in slices], stream.step(j)
    labels = _labels(sample["time"][ends].tolist(), sample["ordinal"][ends].tolist())
    return [frame.histogram(sample["value"][rows, j], step) for rows in slices], labels


def _titled(prefix: str, title: str) -> str:
    return prefix + title if prefix else title.capitalize()


def _area(curve: Curve, colour: str, width: float, shade: str, meta: str) -> Trace:
    fill = {"fill": "tozeroy", "fillcolor": shade, "hoverinfo": "skip"}
    return line(numbers(curve.x), curve.y, colour, width, meta=meta, **fill)


def _density(
    prefix: str, marginal: Marginal | None, bars: Curve | None, frame: Frame, x: dict[str, Any]
) -> Card:
    traces, legend, reading = [], [], "How often each value came."
    top = bottom = 0.0
    if bars:
        traces.append(_area(bars, GREY, 0, _VALUES, "histogram"))
        legend.append(Key("Values", _VALUES))
        top = bars.y.max()
    if marginal:
        curve = frame.curve(marginal)
        top = max(top, curve.y.max())
        regions = _regions(marginal.regions, frame, top)
        traces += [_area(curve, BLUE, 2, tint(BLUE, 0.08), "curve"), regions]
        traces.append(_modes(marginal.modes, curve, frame))
        bottom = min(filter(None, regions["y"]), default=0) - _LANE * top
        legend += [Key("Model", BLUE), Key("Regions", tint(GREEN, 0.45))]
        reading = "The model favours recent values; dots are its modes."
        reading += " Spikes are widened." * curve.widened
    y = charts.axis(showticklabels=False, showgrid=False, range=[bottom, 1.15 * (top or 1)])
    figure = charts.figure(traces, x, y, _HEIGHT)
    return Card(_titled(prefix, "density"), reading, figure, legend=legend if marginal else [])


def _modes(modes: list[float], curve: Curve, frame: Frame) -> Trace:
    scale, width = frame.scale, frame.width
    at = np.maximum(modes, 0) if frame.from_zero else np.array(modes)
    places, along = scale.place(at), scale.place(curve.x)
    heights = np.interp(places, along, curve.y, left=np.nan, right=np.nan)
    if curve.widened:  # Modes that have run together into one peak are left to the highest.
        peaks = np.interp(places[:, None] + np.linspace(-1, 1, 7) * width / 70, along, curve.y)
        heights[heights < 0.9 * peaks.max(axis=1)] = np.nan
    near = scale.value(places + width / 5) - at
    words = [told_apart([mode], spread)[0] for mode, spread in zip(at, near, strict=True)]
    labels = [""] * len(modes)
    labeled: list[float] = []
    for mode in np.argsort(-heights, kind="stable"):
        crowded = any(abs(places[mode] - other) < width / 7 for other in labeled)
        if np.isfinite(heights[mode]) and not crowded and len(labeled) < LABELED_MODES:
            labels[mode] = words[mode]
            labeled.append(places[mode])
    trace = dots(numbers(at), heights, INK, 7 if len(modes) < 10 else 5, meta="modes")
    return trace | {
        "mode": "markers+text",
        "text": labels,
        "textposition": "top center",
        "cliponaxis": False,
        "hovertext": [f"mode at {word}" for word in words],
        "hoverinfo": "text",
    }


def _regions(regions: list[Region], frame: Frame, top: float) -> Trace:
    """Regions overlap, so each goes in the first lane with room, the heaviest first."""
    lanes: list[list[Floats]] = [[] for _ in range(REGION_LANES)]
    x: list[float] = []
    y: list[float] = []
    hints: list[str] = []
    for region in sorted(regions, key=lambda region: -region.weight):
        ends = [region.centre - region.radius, region.centre + region.radius]
        left, right = np.clip(frame.scale.place(ends), frame.low, frame.high)
        bar = np.array([left, max(right, left + frame.width / CELLS)])
        free = [
            k for k, bars in enumerate(lanes) if all(b[0] > bar[1] or b[1] < left for b in bars)
        ]
        if free and region.weight >= SMALLEST_REGION:
            lanes[free[0]].append(bar)
            x += [*frame.scale.value(bar), np.nan]
            y += [-_LANE * top * (free[0] + 1)] * 3
            hint = f"{percent(region.weight)} of the mass, around {' to '.join(told_apart(ends))}"
            hints += [f"{hint}<br>bandwidth {number(region.bandwidth, 3)}"] * 3
    hover = {"hovertext": hints, "hoverinfo": "text", "meta": "regions"}
    return line(numbers(x), y, tint(GREEN, 0.45), 5, **hover)


def _labels(times: list[float | None], counts: list[float]) -> list[str]:
    """Times with no more detail than tells them apart, or else the counts."""
    if Clock.of(np.array(times, np.float64), "").timed:
        days = [moment(time)[:10] for time in times]
        years = np.ptp(np.array(times, np.float64)) / _YEAR_MS
        start = len("2026-01-01 " if len(set(days)) == 1 else "2026-" if years < 1 else "")
        for stop in (10, 16, 19):
            labels = [moment(time)[start:stop] for time in times]
            if len(set(labels)) == len(labels):
                return labels
    return [f"after {whole(count)}" for count in counts]


def _ridges(prefix: str, curves: list[Curve], labels: list[str], x: dict[str, Any]) -> Card:
    rise = 1.6 if len(curves) > 4 else 1.1
    traces = []
    for age, curve in zip(range(len(curves) - 1, -1, -1), curves, strict=True):
        heights = (np.r_[0, curve.y / (curve.y.max() or 1), 0] * rise).round(3)
        # Of a flat stretch only the ends are needed.
        bends = np.r_[True, (heights[1:-1] != heights[:-2]) | (heights[1:-1] != heights[2:]), True]
        places = numbers(np.r_[curve.x[0], curve.x, curve.x[-1]][bends])
        shade = tint(BLUE, 0.4 - 0.3 * age / len(curves))
        fill = {"fill": "toself", "fillcolor": shade, "hoverinfo": "skip"}
        traces.append(line(places, age + heights[bends], BLUE, 1, **fill))
    y = charts.axis(**charts.named_ticks(labels[::-1]))
    reading = "The density over time, with the latest at the bottom."
    return Card(_titled(prefix, "how it moved"), reading, charts.figure(traces, x, y, _HEIGHT))
