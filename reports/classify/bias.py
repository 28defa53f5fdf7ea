"""Pictures of how the source differs from the target, and of the weights that correct it."""

from typing import NamedTuple

import numpy as np

from densiflow.estimators.fusion.results import FeatureComparison, Histogram
from densiflow.reports import charts
from densiflow.reports.charts import BLUE, GREY, ORANGE, line, numbers, tint
from densiflow.reports.views import Card, Key, whole

_SIDES = (Key("Source", GREY), Key("Target", ORANGE), Key("Source, weighted", BLUE))


class Bias(NamedTuple):
    features: list[FeatureComparison]
    weights: Histogram
    effective_size: float | None
    rows: str
    """Which rows these describe, in words."""


def cards(bias: Bias) -> list[Card]:
    found = []
    if bias.features:
        reading = (
            f"The features that differ most, in {bias.rows}. The weights work where blue has "
            "moved from the source towards the target."
        )
        parts = list(map(_feature, bias.features))
        title = "Source against target"
        found.append(Card(title, reading, legend=list(_SIDES), parts=parts, wide=True))
    if sum(bias.weights.counts):
        found.append(_weights(bias))
    return found


def _feature(feature: FeatureComparison) -> Card:
    traces = []
    sides = feature.source, feature.target, feature.weighted
    for (name, colour), shares in zip(_SIDES, sides, strict=True):
        if feature.edges:
            fill = {} if colour == BLUE else {"fill": "tozeroy", "fillcolor": tint(colour, 0.3)}
            steps = {"line": {"shape": "hv"}, "hovertemplate": "%{y:.1%}", **fill}
            width = 2 if colour == BLUE else 1
            trace = line(numbers(feature.edges), shares + shares[-1:], colour, width, **steps)
        else:
            trace = {"type": "bar", "y": shares, "marker": {"color": colour}}
            trace["hovertext"] = [charts.hint(category) for category in feature.categories or []]
            trace["hovertemplate"] = "%{hovertext}<br>%{y:.1%}"
            trace["textposition"] = "none"
        traces.append(trace | {"name": name})
    ticks = charts.named_ticks(feature.categories, 14) if feature.categories else {}
    x = charts.axis(showgrid=False, **ticks)
    y = charts.axis(tickformat=".0%", rangemode="tozero", nticks=4)
    return Card(feature.name, figure=charts.figure(traces, x, y, 160))


def _weights(bias: Bias) -> Card:
    edges, counts = np.array(bias.weights.edges), bias.weights.counts
    bars = {
        "type": "bar",
        "x": numbers((edges[1:] + edges[:-1]) / 2),
        "y": counts,
        "marker": {"color": tint(BLUE, 0.75)},
        "hovertemplate": "%{y:,} rows near %{x:.2f}<extra></extra>",
    }
    even = {"type": "line", "x0": 1, "x1": 1, "y0": 0, "y1": 1, "yref": "paper"}
    even["line"] = {"color": charts.INK, "width": 1, "dash": "dot"}
    reading = "A source row weighs over 1 where the target has more rows like it."
    if (worth := bias.effective_size) is not None:
        reading += f" These {whole(sum(counts))} rows are worth {whole(worth)} of equal weight."
    if np.count_nonzero(counts) == 1:
        return Card("Weights", "The source rows all weigh about the same.", wide=True)
    x, y = charts.axis("weight", showgrid=False), charts.axis("source rows")
    return Card("Weights", reading, charts.figure([bars], x, y, 220, bargap=0.06, shapes=[even]))
