"""All streams' incidents against time."""

import numpy as np

from densiflow.reports import charts
from densiflow.reports.charts import ORANGE, RED, Clock, Trace, tint
from densiflow.reports.density.placing import Placed
from densiflow.reports.streams import Floats
from densiflow.reports.views import Card, Key, counted, stream_title, whole

LANES = 6
# Past this many, a lane's incidents are counted in slices of time. Those of the shared lane are
# counted sooner, since many at one moment would look like one.
_MOST_MARKS, _MOST_SHARED_MARKS = 300, 12
_SLICES = 120
_LANE_PIXELS = 21


def card(placed: Placed, clock: Clock, extent: Floats, total: int, live: bool) -> Card:
    """The incidents come first-ranked first, and `extent` holds places that must be in view."""
    titles = {i.code: stream_title(i.alert.stream) for i in placed.incidents}
    own = list(titles)[: LANES if len(titles) > LANES + 1 else None]
    lane_of = {code: lane for lane, code in enumerate(own)}
    lanes = np.array([lane_of.get(incident.code, LANES) for incident in placed.incidents])
    names = [titles[code] for code in own]
    names += [f"{whole(len(titles) - len(own))} others"] * (len(titles) > len(own))
    low, high = np.r_[extent, placed.starts].min(), np.r_[extent, placed.ends].max()
    traces = []
    for lane in range(len(names)):
        some = placed.where(lanes == lane)
        if len(some.incidents) > (_MOST_MARKS if lane < len(own) else _MOST_SHARED_MARKS):
            traces.append(_counts(some, lane, np.linspace(low, high, _SLICES + 1), clock))
            continue
        urgent = np.array([incident.is_open or not live for incident in some.incidents])
        for chosen, colour in ((~urgent, ORANGE), (urgent, RED)):
            traces += _marks(some.where(chosen), lane, clock, colour) if chosen.any() else []
    margin = (high - low) / 60 or 1000
    x = clock.axis(zoom="timeline", range=[low - margin, high + margin])
    y = charts.axis(range=[len(names) - 0.5, -0.5], **charts.named_ticks(names, 32))
    # There the names stand over their lanes, to leave those the whole width.
    over = {
        "ticklabelposition": "inside top",
        "ticklabelshift": 6,
        "range": [len(names) - 0.5, -0.9],
    }
    narrow = {"yaxis": y | over | charts.named_ticks(names, 40), "height": 60 + 34 * len(names)}
    shown = len(placed.incidents)
    return Card(
        "Timeline",
        f"Shown: {whole(shown)} of {counted(total, 'incident')}." * (shown < total),
        charts.figure(traces, x, y, 54 + _LANE_PIXELS * max(len(names), 2), narrow=narrow),
        legend=[Key("Open", RED), Key("Closed", ORANGE)] if live else [],
        wide=True,
    )


def _marks(placed: Placed, lane: int, clock: Clock, colour: str) -> list[Trace]:
    """A bar for how long each lasted, and a dot at its start that grows with its severity."""
    incidents = placed.incidents
    spans = zip(clock.x(placed.starts), clock.x(placed.ends), strict=True)
    x = [place for span in spans for place in (*span, None)]
    bars = charts.line(x, [lane] * len(x), tint(colour, 0.45), 8, hoverinfo="skip")
    severities = np.array([incident.alert.severity for incident in incidents])
    sizes = np.clip(8 + 2.5 * np.log2(np.fmax(severities, 1)), 8, 16).round(1)
    marker = {"size": sizes.tolist(), "opacity": 1, "line": {"color": "white", "width": 1}}
    hints = [
        charts.hint(stream_title(i.alert.stream), i.what, f"{i.when} · {i.lasted}")
        for i in incidents
    ]
    dots = charts.dots(clock.x(placed.starts), [lane] * len(incidents), colour, 0, marker=marker)
    links = [(incident.alert.stream, incident.alert.incident) for incident in incidents]
    return [bars, dots | {"hovertext": hints, "hoverinfo": "text", "links": links}]


def _counts(placed: Placed, lane: int, edges: Floats, clock: Clock) -> Trace:
    begun = np.searchsorted(np.sort(placed.starts), edges[1:], side="right")
    counts = begun - np.searchsorted(np.sort(placed.ends), edges[:-1])
    heights = 0.9 * np.sqrt(counts / max(counts.max(), 1))
    return {
        "type": "bar",
        "x": clock.x((edges[1:] + edges[:-1]) / 2),
        "y": charts.numbers(-heights),
        "base": lane + 0.45,
        "marker": {"color": tint(RED, 0.7)},
        "hovertext": [f"{counted(count, 'incident')} open" for count in counts],
        "hoverinfo": "text",
    }
