"""Pictures of a density along one dimension: the latest, and how it moved."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from densiflow.reports import charts
from densiflow.reports.charts import BLUE, GREEN, INK, Clock, Trace, dots, line, numbers, tint
from densiflow.reports.sample import Columns
from densiflow.reports.scales import Scale
from densiflow.reports.streams import Floats
from densiflow.reports.views import Card, Figure, moment, number, percent, whole
from densiflow.schemas.density_messages import Marginal, Region
from densiflow.schemas.messages import Snapshot

RIDGES = 10
LABELED_MODES = 5
REGION_LANES = 3
SMALLEST_REGION = 0.005
# A curve needs more room for its middle half than a series does.
_LONG_TAIL = 9
_HEIGHT = 330
_LANE = 0.075
_CELLS = 200
_BLUR = np.exp(-0.5 * (np.arange(-5, 6) / 1.5) ** 2)
# A curve has a spike if blurring would change it somewhere by this share of its height.
_SPIKE = 0.25
_FEWEST_PER_HISTOGRAM = 40


class Curve(NamedTuple):
    """In places on a scale."""

    x: Floats
    y: Floats
    widened: bool = False


class _Bar(NamedTuple):
    lane: int
    left: float
    right: float
    share: str
    hint: str


def from_snapshots(snapshots: list[Snapshot], j: int, step: float) -> list[Card]:
    """`step` is how finely the values are spaced. The picture zooms in no further than that."""
    last = snapshots[-1]
    alike = [s for s in snapshots if len(s.dimensions) == len(last.dimensions)]
    # A model that was not refitted between two snapshots would look like a stream at rest.
    alike = [a for a, b in pairwise(alike) if a.dimensions != b.dimensions] + [last]
    chosen = [
        alike[i] for i in np.unique(np.linspace(0, len(alike) - 1, RIDGES).round().astype(int))
    ]
    marginal = last.dimensions[j]
    if not all(s.dimensions[j].x and s.dimensions[j].quantiles for s in chosen):
        return []
    scale = _scale(marginal, step)
    prefix = f"{marginal.name}: " * (len(last.dimensions) > 1)
    low, high = _span(marginal, scale, step)
    curve = _curve(marginal, scale, low, high)
    cards = [
        Card(
            _titled(prefix, "density"),
            f"Values are common where the curve is high. Dots mark its modes, and green bars its "
            f"main regions. As of {whole(last.count)} values."
            + " Spikes are widened to be seen."
            * curve.widened,
            _density(marginal, curve, scale, low, high),
            wide=len(chosen) == 1,
        )
    ]
    if len(chosen) > 1:
        marginals = [snapshot.dimensions[j] for snapshot in chosen]
        labels = _labels([s.time for s in chosen], [s.count for s in chosen])
        # A young density has wide tails, which would squeeze the later ones.
        cores = scale.place([_quantile(m, np.array([0.05, 0.95])) for m in marginals])
        margin = np.ptp(cores) / 10
        low, high = min(low, cores.min() - margin), max(high, cores.max() + margin)
        x = scale.axis(marginal.name, low, high, range=[low, high])
        cards.append(
            Card(
                _titled(prefix, "how it moved"),
                "The density at each moment, the latest at the bottom. A ridge that slides, "
                "widens or splits is a change in the stream.",
                _ridges([_curve(m, scale, low, high) for m in marginals], labels, x),
            )
        )
    return cards


def from_values(rows: Columns, j: int, name: str) -> list[Card]:
    """Histograms, for a stream that has no snapshot."""
    known = np.isfinite(rows["value"][:, j])
    values, times, ordinals = rows["value"][known, j], rows["time"][known], rows["ordinal"][known]
    if len(values) < 2:
        return []
    low, high = np.percentile(values, [0.2, 99.8])
    scale = Scale.fitting(values, low, high, 2 * _LONG_TAIL)
    places, span = scale.place(values), scale.place([low, high])
    x = scale.axis(name, *span)
    prefix = f"{name}: " * (rows["value"].shape[1] > 1)
    parts = min(RIDGES, len(values) // _FEWEST_PER_HISTOGRAM)
    cards = [
        Card(
            _titled(prefix, "histogram"),
            "Values are common where it is high. It counts the values drawn below, since no "
            "snapshot of this stream's density has come.",
            charts.figure([_area(_histogram(places, span))], x, _height_axis(), _HEIGHT),
            wide=parts < 2,
        )
    ]
    if parts > 1:
        slices = np.array_split(np.arange(len(values)), parts)
        ends = [rows[-1] for rows in slices]
        labels = _labels(times[ends].tolist(), ordinals[ends].tolist())
        cards.append(
            Card(
                _titled(prefix, "how it moved"),
                "A histogram of the values up to each moment from the one before, the latest at "
                "the bottom.",
                _ridges([_histogram(places[rows], span) for rows in slices], labels, x),
            )
        )
    return cards


def told_apart(values: list[float], spread: float | None = None) -> list[str]:
    """With three digits, or as many more as a difference of `spread` needs."""
    spread = spread or max(values) - min(values)
    largest = max(map(abs, values))
    digits = (
        3 + int(np.clip(np.log10(largest) - np.log10(spread), 0, 12)) if spread and largest else 6
    )
    return [number(value, digits) for value in values]


def _titled(prefix: str, title: str) -> str:
    return prefix + title if prefix else title.capitalize()


def _quantile(marginal: Marginal, q: float | Floats) -> Floats:
    known = marginal.quantiles
    return np.asarray(np.interp(q, [k.q for k in known], [k.value for k in known]))


def _scale(marginal: Marginal, step: float) -> Scale:
    bulk = _quantile(marginal, np.linspace(0.01, 0.99, 99))
    return Scale.fitting(bulk, bulk[0], bulk[-1], _LONG_TAIL) if np.ptp(bulk) > step else Scale()


def _span(marginal: Marginal, scale: Scale, step: float) -> tuple[float, float]:
    """The curve's extent, without the part of a tail that is too thin and long to see."""
    least, low, high, most = scale.place(_quantile(marginal, np.array([0.001, 0.01, 0.99, 0.999])))
    width = (high - low) or abs(high) or 1
    low, high = max(least, low - width / 5) - width / 25, min(most, high + width / 5) + width / 25
    around = scale.place(_quantile(marginal, 0.5) + np.array([-2, 2]) * step)
    return float(min(low, around[0])), float(max(high, around[1]))


def _curve(marginal: Marginal, scale: Scale, low: float, high: float) -> Curve:
    """A spike too thin to see is widened with its area kept, or it would flatten all else."""
    edges = np.linspace(low, high, _CELLS + 1)
    x = np.union1d(marginal.x, scale.value(edges))
    density = np.interp(x, marginal.x, marginal.density, left=0, right=0)
    below = np.r_[0, np.cumsum(np.diff(x) * (density[1:] + density[:-1]) / 2)]
    shares = np.diff(np.interp(scale.value(edges), x, below))
    blurred = np.convolve(shares, _BLUR / _BLUR.sum(), "same")
    spiky = bool(np.abs(blurred - shares).max() > _SPIKE * blurred.max())
    heights = blurred if spiky else shares
    return Curve((edges[1:] + edges[:-1]) / 2, (heights / (heights.max() or 1)).round(4), spiky)


def _histogram(places: Floats, span: Floats) -> Curve:
    bins = int(np.clip(2 * np.sqrt(len(places)), 5, 60))
    margin = 0 if span[1] - span[0] > 1e-12 * abs(span[0]) else max(abs(span[0]) / 100, 0.5)
    edges = np.linspace(span[0] - margin, span[1] + margin, bins + 1)
    counts, _ = np.histogram(places, edges)
    return Curve(np.repeat(edges, 2), np.r_[0, np.repeat(counts / len(places), 2), 0])


def _area(curve: Curve) -> Trace:
    fill = {"fill": "tozeroy", "fillcolor": tint(BLUE, 0.14), "hoverinfo": "skip"}
    return line(numbers(curve.x), curve.y, BLUE, 2, meta="curve", **fill)


def _height_axis(**settings: Any) -> dict[str, object]:
    return charts.axis(showticklabels=False, showgrid=False, fixedrange=True, **settings)


def _density(marginal: Marginal, curve: Curve, scale: Scale, low: float, high: float) -> Figure:
    regions = _regions(marginal.regions, scale, low, high)
    traces = [_area(curve), regions, _modes(marginal.modes, curve, scale, high - low)]
    x = scale.axis(marginal.name, low, high, range=[low, high])
    y = _height_axis(range=[min(regions["y"], default=0) - _LANE * 0.7, 1.12])
    return charts.figure(traces, x, y, _HEIGHT)


def _modes(modes: list[float], curve: Curve, scale: Scale, width: float) -> Trace:
    places = scale.place(modes)
    heights = np.interp(places, curve.x, curve.y, left=np.nan, right=np.nan)
    if curve.widened:  # Modes that have run together into one peak are left to the highest.
        peaks = np.interp(places[:, None] + np.linspace(-1, 1, 7) * width / 70, curve.x, curve.y)
        heights[heights < 0.9 * peaks.max(axis=1)] = np.nan
    near = np.diff(scale.value(places[:, None] + [0, width / 5]))[:, 0]
    words = [told_apart([mode], spread)[0] for mode, spread in zip(modes, near, strict=True)]
    labels = [""] * len(modes)
    labeled: list[float] = []
    for mode in np.argsort(-heights, kind="stable"):
        crowded = any(abs(places[mode] - other) < width / 9 for other in labeled)
        if np.isfinite(heights[mode]) and not crowded and len(labeled) < LABELED_MODES:
            labels[mode] = words[mode]
            labeled.append(places[mode])
    trace = dots(numbers(places), heights, INK, 7 if len(modes) < 10 else 5, meta="modes")
    return trace | {
        "mode": "markers+text",
        "text": labels,
        "textposition": "top center",
        "cliponaxis": False,
        "hovertext": [f"mode at {word}" for word in words],
        "hoverinfo": "text",
    }


def _regions(regions: list[Region], scale: Scale, low: float, high: float) -> Trace:
    """Regions overlap, so each goes in the first lane with room, the heaviest first."""
    bars: list[_Bar] = []
    for region in sorted(regions, key=lambda region: -region.weight):
        ends = [region.centre - region.radius, region.centre + region.radius]
        left, right = np.clip(scale.place(ends), low, high).tolist()
        right = max(right, left + (high - low) / _CELLS)
        taken = {bar.lane for bar in bars if bar.left < right and left < bar.right}
        free = [lane for lane in range(REGION_LANES) if lane not in taken]
        if free and region.weight >= SMALLEST_REGION:
            hint = f"{percent(region.weight)} of the values, around {' to '.join(told_apart(ends))}"
            share = f"{region.weight:.0%}" if right - left > (high - low) / 15 else ""
            bandwidth = number(region.bandwidth, 3)
            bars.append(_Bar(free[0], left, right, share, f"{hint}<br>bandwidth {bandwidth}"))
    return {
        "type": "bar",
        "orientation": "h",
        "base": [bar.left for bar in bars],
        "x": [bar.right - bar.left for bar in bars],
        "y": [-_LANE * (bar.lane + 0.9) for bar in bars],
        "width": _LANE * 0.85,
        "marker": {"color": tint(GREEN, 0.3), "line": {"width": 0}},
        "text": [bar.share for bar in bars],
        "textposition": "inside",
        "insidetextanchor": "middle",
        "constraintext": "none",
        "textangle": 0,
        "textfont": {"color": INK, "size": 10},
        "hovertext": [bar.hint for bar in bars],
        "hoverinfo": "text",
        "meta": "regions",
    }


def _labels(times: list[float | None], counts: list[float]) -> list[str]:
    """Times with no more detail than tells them apart, or else the counts."""
    if Clock.of(np.array(times, np.float64), "").timed:
        days = [moment(time)[:10] for time in times]
        start = 11 if len(set(days)) == 1 else 0
        for stop in (10, 16, 19):
            labels = [moment(time)[start:stop] for time in times]
            if len(set(labels)) == len(labels):
                return labels
    return [f"after {whole(count)}" for count in counts]


def _ridges(curves: list[Curve], labels: list[str], x: dict[str, object]) -> Figure:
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
    y = charts.axis(fixedrange=True, **charts.named_ticks(labels[::-1]))
    return charts.figure(traces, x, y, _HEIGHT)
