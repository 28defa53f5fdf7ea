"""The parts that figures are made of.

A figure is Plotly's, with every position in the data's own units and times in milliseconds.
cards.js places them, and reads these additions:

- an axis's `zoom` names its zoom, which axes of the same name share; without one it is fixed
- an axis's `scale` compresses it (scales.py), and `fit` fits it to the points in view
- a trace's `links` hold the stream and incident that a click on each point opens
- the layout's `spans` are shaded, and its `narrow` replaces parts of it on a narrow screen
"""

import html
import textwrap
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from densiflow.reports.streams import Floats
from densiflow.reports.views import EARLIEST_MS, Figure
from densiflow.schemas.limits import LATEST_MS

BLUE, ORANGE, GREEN, RED, PURPLE = "#2563b8", "#e08a1e", "#178a72", "#d1352b", "#8556b5"
INK, GREY, GRID = "#1d2733", "#8793a2", "#e9edf2"
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, "#d4679f", "#58b4dd", "#8c6239", "#b5b832")
FONT = 'system-ui, -apple-system, "Segoe UI", Roboto, "Liberation Sans", sans-serif'
MARGIN = {"l": 4, "r": 10, "t": 8, "b": 4}

Trace = dict[str, Any]
_BURST_MS = 60_000
_HINT_WIDTH = 44


def text(words: str, longest: int = 40) -> str:
    """Text from the data, for Plotly, which reads tags in labels. Never for a hover template."""
    return html.escape(_cut(words, longest), quote=False)


def hint(*lines: str) -> str:
    """A hover label that holds the whole of each line, wrapped to fit a phone."""
    wrapped = (part for words in lines for part in textwrap.wrap(words, _HINT_WIDTH, max_lines=8))
    return "<br>".join(html.escape(part, quote=False) for part in wrapped)


def shortened(names: list[str], longest: int) -> list[str]:
    """Names that differ stay different, even if one must then be longer."""
    alike = defaultdict(list)
    for name in names:
        alike[_cut(name, longest)].append(name)
    short = {}
    for cut, group in alike.items():
        shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*group, strict=False))
        start = max(len(list(shared)) - longest // 4, 0)
        for name in group:
            differing = "…" * bool(start) + name[start : start + longest - 2] + "…"
            short[name] = cut if len(group) == 1 else differing
    uses = Counter(short.values())
    return [short[name] if uses[short[name]] == 1 else name for name in names]


def _cut(words: str, longest: int) -> str:
    """Out of the middle, since a name's end tells more than its start."""
    head = longest // 3
    return words if len(words) <= longest else f"{words[:head]}…{words[head + 1 - longest :]}"


def tint(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity:.2f})"


def numbers(values: ArrayLike) -> list[float | None]:
    """With only the digits that a chart can show, however far from zero the values cluster."""
    array = np.asarray(values, np.float64)
    finite = array[np.isfinite(array)]
    digits = 6
    if len(finite):
        low, middle, high = np.percentile(finite, [25, 50, 75])
        if (spread := (high - low) or np.ptp(finite)) and abs(middle) > spread:
            digits += int(np.log10(abs(middle) / spread))
        elif not spread:
            digits = 15
    return [float(f"{v:.{digits}g}") if v - v == 0 else None for v in array.tolist()]


def axis(title: str = "", **settings: Any) -> dict[str, Any]:
    return {
        "title": {"text": text(title), "standoff": 8} if title else {},
        "gridcolor": GRID,
        "zeroline": False,
        "automargin": True,
        "exponentformat": "SI",
        "ticklabelstandoff": 4,
        **settings,
    }


def named_ticks(names: list[str], longest: int = 24) -> dict[str, Any]:
    """Names at 0, 1, ... As categories, Plotly would merge equal ones and read some as dates."""
    labels = [html.escape(name, quote=False) for name in shortened(names, longest)]
    return {"tickvals": list(range(len(names))), "ticktext": labels}


def line(x: list[Any], y: ArrayLike, colour: str, width: float = 2, **settings: Any) -> Trace:
    style = {"color": colour, "width": width, **settings.pop("line", {})}
    return {"x": x, "y": numbers(y), "mode": "lines", "line": style, **settings}


def dots(x: list[Any], y: ArrayLike, colour: str, size: float, **settings: Any) -> Trace:
    style = {"color": colour, "size": size, **settings.pop("marker", {})}
    return {"x": x, "y": numbers(y), "mode": "markers", "marker": style, **settings}


def figure(
    traces: list[Trace], x: dict[str, Any], y: dict[str, Any], height: int = 300, **layout: Any
) -> Figure:
    return {
        "data": traces,
        "layout": {
            "xaxis": x,
            "yaxis": y,
            "height": height,
            "margin": MARGIN,
            # Or a low chart would drop the date under its times, to keep 64 pixels to draw in.
            "minreducedheight": 20,
            "font": {"family": FONT, "size": 12, "color": INK},
            "showlegend": False,
            "hovermode": "closest",
            "hoverlabel": {"namelength": -1, "align": "left"},
            **layout,
        },
    }


def showable(times: Any) -> NDArray[np.bool_]:
    """Which times are known, and within the calendar."""
    known = np.asarray(times, np.float64)
    return (known >= EARLIEST_MS) & (known <= LATEST_MS)


@dataclass(frozen=True)
class Clock:
    """A horizontal axis: time where every row has one and they differ, or else the rows' order."""

    timed: bool
    counted: str

    @classmethod
    def of(cls, times: ArrayLike, counted: str) -> "Clock":
        known = np.asarray(times, np.float64)
        span = np.ptp(known) if len(known) and showable(known).all() else 0
        # As when a file is fed to a topic: the times then tell only of the sending.
        burst = span < _BURST_MS and 2 * len(np.unique(known)) < len(known)
        return cls(bool(span > 0 and not burst), counted)

    def places(self, times: Any, ordinals: ArrayLike) -> Floats:
        return np.asarray(times if self.timed else ordinals, np.float64)

    @property
    def zoom(self) -> str:
        return "time" if self.timed else "order"

    def x(self, places: ArrayLike) -> list[Any]:
        whole = np.clip(np.nan_to_num(np.asarray(places, np.float64)), EARLIEST_MS, LATEST_MS)
        return list(whole.astype(np.int64).tolist())

    def axis(self, **settings: Any) -> dict[str, Any]:
        settings = {"zoom": self.zoom, "tickangle": 0, **settings}
        if self.timed:
            return axis(type="date", hoverformat="%Y-%m-%d %H:%M:%S UTC", **settings)
        return axis(self.counted, type="linear", hoverformat=",.0f", **settings)
