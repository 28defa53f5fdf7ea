"""A pair over time: its accuracy, its drifts and its mix of classes."""

from typing import Any

import numpy as np

from densiflow.reports import charts
from densiflow.reports.charts import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, Clock, dots, line, tint
from densiflow.reports.classify.pair import Pair
from densiflow.reports.classify.quality import RARE_SHARE
from densiflow.reports.streams import Floats
from densiflow.reports.views import Card, Key, moment, percent, table, whole
from densiflow.schemas.messages import Event

EVENT_NAMES = {
    "target_shift": "Target moved",
    "source_shift": "Source moved",
    "label_drift": "Errors rose",
    "retrain": "Trained",
}
DRIFTS = ("target_shift", "source_shift", "label_drift")
LISTED_DRIFTS = 6
_COLOURS = dict(zip(EVENT_NAMES, (ORANGE, PURPLE, RED, GREY), strict=True))
_SLICES = 60
_FEWEST_PER_SLICE = 25
# These charts are read one above the other, so their plots start at the same place.
_ALIGNED: dict[str, Any] = {
    "margin": charts.MARGIN | {"l": 115},
    "narrow": {"margin": charts.MARGIN},
}


def cards(pair: Pair) -> list[Card]:
    every = pair.statuses + [event for events in pair.events.values() for event in events]
    if not every:
        return _class_mix(pair)
    clock = Clock.of(np.array([e.time for e in every], np.float64), "records, source and target")
    places = _places(clock, every)
    margin = np.ptp(places) / 100 or 1
    x = clock.axis(range=[places.min() - margin, places.max() + margin])
    return _accuracy(pair, clock, x) + _drifts(pair, clock, x) + _class_mix(pair) + _latest(pair)


def _places(clock: Clock, events: list[Event]) -> Floats:
    return clock.places([e.time for e in events], [e.count for e in events])


def _accuracy(pair: Pair, clock: Clock, axis: dict[str, Any]) -> list[Card]:
    healths = [status.health for status in pair.statuses if status.health]
    measured = [h.measured.accuracy if h.measured else None for h in healths]
    if not pair.live:  # A file's last status measures the whole file, and not that moment.
        measured[-1:] = [None]
    lines = {
        Key("On the source", GREY): [h.source_accuracy for h in healths],
        Key("Estimated", BLUE): [h.estimated_target_accuracy for h in healths],
        Key("Measured on late labels", GREEN): measured,
    }
    lines = {key: y for key, y in lines.items() if len(y) - y.count(None) > 1}
    if not lines:
        return []
    x = clock.x(_places(clock, pair.statuses))
    mode = "lines+markers" if len(x) < 30 else "lines"
    traces = [
        line(x, np.array(y, np.float64), colour, 2, name=name, mode=mode)
        for (name, colour), y in lines.items()
    ]
    legend = list(lines)
    low, high = np.array([(h.accuracy_low, h.accuracy_high) for h in healths], np.float64).T
    if len(known := np.flatnonzero(np.isfinite(low + high))):
        around = [x[row] for row in np.r_[known, known[::-1]]]
        fill = {"fill": "toself", "fillcolor": tint(BLUE, 0.13), "hoverinfo": "skip"}
        traces.insert(0, line(around, np.r_[low[known], high[known[::-1]]], BLUE, 0, **fill))
        legend.append(Key("The estimate's range", tint(BLUE, 0.25)))
    y = charts.axis(tickformat=".1~%", maxallowed=1.01)
    reading = "The estimate uses no target labels, so it misses a change that only they would show."
    figure = charts.figure(traces, axis, y, 230, hovermode="x", **_ALIGNED)
    return [Card("Accuracy", reading, figure, legend=legend, wide=True)]


def _drifts(pair: Pair, clock: Clock, axis: dict[str, Any]) -> list[Card]:
    if not any(pair.events[kind] for kind in DRIFTS):
        return []
    traces = []
    for lane, (kind, events) in enumerate(pair.events.items()):
        mark = {"symbol": "line-ns-open" if kind == "retrain" else "diamond"}
        hints = [charts.hint(moment(e.time), EVENT_NAMES[kind], _evidence(e)) for e in events]
        x, y = clock.x(_places(clock, events)), [lane] * len(events)
        hover = {"hovertext": hints, "hoverinfo": "text", "meta": kind}
        traces.append(dots(x, y, _COLOURS[kind], 10, marker=mark, **hover))
    lanes = charts.named_ticks(list(EVENT_NAMES.values()))
    y_axis = charts.axis(range=[len(EVENT_NAMES) - 0.5, -0.5], **lanes)
    shown, total = sum(map(len, pair.events.values())), sum(pair.event_counts.values())
    reading = "Each diamond is a change that was detected, and each tick a new model."
    reading += f" Shown: {whole(shown)} of {whole(total)}." * (shown < total)
    figure = charts.figure(traces, axis, y_axis, 160, **_ALIGNED)
    return [Card("Drift timeline", reading, figure, wide=True)]


def _evidence(event: Event) -> str:
    evidence = event.evidence
    if event.features:
        unseen = f"; new: {', '.join(event.categories)}" * bool(event.categories)
        return f"in {', '.join(event.features)}{unseen}"
    if evidence.keys() >= {"error_before", "error_now"}:
        return f"from {percent(evidence['error_before'])} to {percent(evidence['error_now'])}"
    return ", ".join(f"{name.replace('_', ' ')} {value:,.5g}" for name, value in evidence.items())


def _latest(pair: Pair) -> list[Card]:
    """By time, since the count starts again when a job loses its state."""
    drifts = [event for kind in DRIFTS for event in pair.events[kind]]
    drifts.sort(key=lambda event: (event.time or 0, event.count), reverse=True)
    rows = [
        [moment(e.time), whole(e.count), f"{EVENT_NAMES[e.kind]} {_evidence(e)}"]
        for e in drifts[:LISTED_DRIFTS]
    ]
    listed = table(["Time", "Record", "What changed"], rows, {"Record"})
    reading = "The newest first. The features that moved most are named first."
    return [Card("Latest drifts", reading, table=listed, wide=True)] if rows else []


def _class_mix(pair: Pair) -> list[Card]:
    rows = pair.predictions
    slices = min(_SLICES, len(rows.get("class", ())) // _FEWEST_PER_SLICE)
    if slices < 2:
        return []
    clock = Clock.of(rows["time"], "target row")
    places = clock.places(rows["time"], rows["ordinal"])
    parts = np.array_split(np.argsort(places, kind="stable"), slices)
    x = clock.x(np.r_[[places[part[0]] for part in parts], places.max()])
    colours = pair.colours()
    bands = {
        Key(pair.name(pair.classes[k][1]), hue): rows["class"] == k for k, hue in colours.items()
    }
    if len(pair.class_counts) > len(colours):
        bands[Key("(others)", GREY)] = ~np.isin(rows["class"], list(colours))
    reading = "Each band's thickness is that label's share of the predictions at that point."
    y = charts.axis(tickformat=".1~%", hoverformat=".1%", range=[0, 1])
    commonest = max(bands, key=lambda key: bands[key].sum())
    if len(bands) > 1 and bands[commonest].mean() > 1 - RARE_SHARE:
        # It would leave the others no room.
        del bands[commonest], y["range"]
        reading += f" The rest are {commonest.name}."
    traces = []
    names = charts.named_ticks([key.name for key in bands])["ticktext"]
    for name, ((_, colour), members) in zip(names, bands.items(), strict=True):
        shares = [members[part].mean().round(4) for part in [*parts, parts[-1]]]
        stacked = {"stackgroup": "mix", "fillcolor": tint(colour, 0.85), "line": {"shape": "hv"}}
        traces.append(line(x, shares, colour, 0, name=name, **stacked))
    if (kept := len(places)) < (total := pair.class_counts.total()):
        choice = "the latest" if pair.live else "a random"
        reading += f" From {choice} {whole(kept)} of {whole(total)} rows."
    axis = clock.axis(zoom="time" if clock.timed else "target")
    figure = charts.figure(traces, axis, y, 220, hovermode="x unified", **_ALIGNED)
    return [Card("Predictions over time", reading, figure, legend=list(bands), wide=True)]
