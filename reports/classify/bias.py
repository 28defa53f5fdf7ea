"""Pictures of how the source differs from the target, and of the weights that correct it."""

import numpy as np

from densiflow.estimators.fusion.results import FeatureComparison
from densiflow.reports import charts
from densiflow.reports.charts import BLUE, GREY, ORANGE, Trace, line, numbers, tint
from densiflow.reports.views import Card, Figure, whole
from densiflow.schemas.classify_messages import Health

HEIGHT = 280
_PER_ROW = 3
_ROW_HEIGHT = 200


def cards(health: Health) -> list[Card]:
    found = []
    if health.features:
        reading = (
            "The features that differ most, in the latest rows. The weights work where the blue "
            "line has moved from the grey source towards the orange target."
        )
        found.append(Card("Source against target", reading, _features(health.features), wide=True))
    if sum(health.weight_histogram.counts):
        found.append(_weights(health))
    return found


def _features(features: list[FeatureComparison]) -> Figure:
    traces, axes = [], {}
    for place, feature in enumerate(features):
        suffix = str(place + 1) if place else ""
        on_axes = {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}", "showlegend": not place}
        traces += [t | on_axes | {"legendgroup": t["name"]} for t in _comparison(feature)]
        ticks = charts.named_ticks(feature.categories, 12) if feature.categories else {}
        axes[f"xaxis{suffix}"] = charts.axis(feature.name, showgrid=False, **ticks)
        axes[f"yaxis{suffix}"] = charts.axis(tickformat=".0%", rangemode="tozero", nticks=4)
    rows, columns = -(-len(features) // _PER_ROW), min(len(features), _PER_ROW)
    grid = {"rows": rows, "columns": columns, "pattern": "independent", "xgap": 0.16, "ygap": 0.36}
    x, y = axes.pop("xaxis"), axes.pop("yaxis")
    return charts.figure(traces, x, y, 50 + _ROW_HEIGHT * rows, grid=grid, **axes)


def _comparison(feature: FeatureComparison) -> list[Trace]:
    sides = [
        ("Source", feature.source, GREY),
        ("Target", feature.target, ORANGE),
        ("Source, weighted", feature.weighted, BLUE),
    ]
    hover = {"hovertemplate": "%{y:.1%}"}
    if not feature.edges:
        return [
            {"type": "bar", "name": name, "y": shares, "marker": {"color": colour}, **hover}
            for name, shares, colour in sides
        ]
    traces = []
    for name, shares, colour in sides:
        fill = {} if colour == BLUE else {"fill": "tozeroy", "fillcolor": tint(colour, 0.3)}
        steps = {"line": {"shape": "hv"}, "name": name, **fill, **hover}
        width = 2 if colour == BLUE else 1
        traces.append(line(numbers(feature.edges), shares + shares[-1:], colour, width, **steps))
    return traces


def _weights(health: Health) -> Card:
    edges, counts = np.array(health.weight_histogram.edges), health.weight_histogram.counts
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
    if (worth := health.effective_sample_size) is not None:
        reading += f" These {whole(sum(counts))} rows are worth {whole(worth)} of equal weight."
    x, y = charts.axis("weight", showgrid=False), charts.axis("source rows")
    return Card("Weights", reading, charts.figure([bars], x, y, HEIGHT, bargap=0.06, shapes=[even]))
