"""One pair's pictures: its accuracy, its drifts and its classes."""

import json
from collections import Counter
from dataclasses import dataclass

import numpy as np

from densiflow.estimators.fusion.results import Label
from densiflow.reports import charts
from densiflow.reports.charts import BLUE, GREY, ORANGE, PALETTE, PURPLE, RED, Clock, dots, line
from densiflow.reports.classify import bias as bias_charts
from densiflow.reports.sample import Columns
from densiflow.reports.streams import Floats
from densiflow.reports.views import Card, Fact, moment, percent, table, whole
from densiflow.schemas.messages import Event

EVENT_NAMES = {
    "target_shift": "Target moved",
    "source_shift": "Source moved",
    "label_drift": "Errors rose",
    "retrain": "Trained",
}
DRIFTS = ("target_shift", "source_shift", "label_drift")
LISTED_DRIFTS = 6
LISTED_CLASSES = 12
_COLOURS = dict(zip(EVENT_NAMES, (ORANGE, PURPLE, RED, GREY), strict=True))
_SLICES = 60
_FEWEST_PER_SLICE = 25


@dataclass(frozen=True)
class Pair:
    """What a report has kept of one pair. A class is an index into `labels`."""

    labels: list[Label]
    class_counts: Counter[int]
    predictions: Columns
    statuses: list[Event]
    events: dict[str, list[Event]]
    event_counts: dict[str, int]
    live: bool

    def name(self, label: Label) -> str:
        """Text is quoted where labels of other types could be taken for it."""
        plain = label and all(type(other) is str for other in self.labels)
        return str(label) if plain else json.dumps(label, ensure_ascii=False)

    def colours(self) -> dict[int, str]:
        """For the commonest classes. In order of appearance, so that they hold on a live page."""
        common = sorted(k for k, _ in self.class_counts.most_common(len(PALETTE)))
        return dict(zip(common, PALETTE, strict=False))


def facts(pair: Pair) -> list[Fact]:
    health = pair.statuses[-1].health if pair.statuses else None
    if health is None:
        return []
    figures = {
        "Estimated accuracy": health.estimated_target_accuracy,
        "Accuracy on the source": health.source_accuracy,
    }
    return [(name, percent(figure)) for name, figure in figures.items() if figure is not None]


def cards(pair: Pair) -> list[Card]:
    health = pair.statuses[-1].health if pair.statuses else None
    bias = bias_charts.cards(health) if health else []
    if not health:
        reading = (
            "The features, the weights and the estimated accuracy come from status events. "
            "None has come yet."
        )
        bias = [Card("Source against target", reading, wide=True)]
    every = pair.statuses + [event for events in pair.events.values() for event in events]
    clock = Clock.of(np.array([e.time for e in every], np.float64), "records, source and target")
    timeline = _accuracy(pair, clock, every) + _drifts(pair, clock, every)
    return bias + _classes(pair) + timeline + _drift_list(pair) + _class_mix(pair)


def _places(clock: Clock, events: list[Event]) -> Floats:
    return clock.places(np.array([e.time for e in events], np.float64), [e.count for e in events])


def _shared_axis(clock: Clock, every: list[Event]) -> dict[str, object]:
    places = _places(clock, every)
    margin = np.ptp(places) / 100 or 1
    return clock.axis(range=clock.x(np.array([places.min() - margin, places.max() + margin])))


# Accuracy and drifts are read one above the other, so their plots start at the same place.
_ALIGNED = {"l": 120, "r": 14, "t": 10, "b": 10}


def _accuracy(pair: Pair, clock: Clock, every: list[Event]) -> list[Card]:
    healths = [status.health for status in pair.statuses if status.health]
    estimates = np.array([h.estimated_target_accuracy for h in healths], np.float64)
    measured = np.array([h.source_accuracy for h in healths], np.float64)
    if np.isfinite(measured).sum() < 2:
        return []
    x = clock.x(_places(clock, pair.statuses))
    mode = "lines+markers" if len(x) < 30 else "lines"
    traces = [
        line(x, measured, GREY, 1.5, name="Measured on the source", mode=mode),
        line(x, estimates, BLUE, 2.2, name="Estimated on the target", mode=mode),
    ]
    y = charts.axis(tickformat=".1~%", maxallowed=1.01)
    return [
        Card(
            "Accuracy",
            "The estimate comes from the model's confidence and uses no target labels, so it "
            "misses a change that only they would show.",
            charts.figure(
                traces, _shared_axis(clock, every), y, 260, hovermode="x", margin=_ALIGNED
            ),
            wide=True,
        )
    ]


def _drifts(pair: Pair, clock: Clock, every: list[Event]) -> list[Card]:
    if not any(pair.events.values()):
        return []
    traces = []
    for lane, (kind, events) in enumerate(pair.events.items()):
        mark = {"symbol": "line-ns-open" if kind == "retrain" else "diamond"}
        hints = [f"{EVENT_NAMES[kind]}<br>{charts.text(_evidence(e), 120)}" for e in events]
        x, y = clock.x(_places(clock, events)), [lane] * len(events)
        hover = {"hovertext": hints, "hoverinfo": "text", "meta": kind}
        traces.append(dots(x, y, _COLOURS[kind], 10, marker=mark, **hover))
    lanes = charts.named_ticks(list(EVENT_NAMES.values()))
    y_axis = charts.axis(range=[len(EVENT_NAMES) - 0.5, -0.5], fixedrange=True, **lanes)
    shown, total = sum(map(len, pair.events.values())), sum(pair.event_counts.values())
    return [
        Card(
            "Drift timeline",
            "Each diamond is a change that was detected, and each tick a new model. Point at one "
            "for its evidence." + f" Shown: {whole(shown)} of {whole(total)}." * (shown < total),
            charts.figure(traces, _shared_axis(clock, every), y_axis, 190, margin=_ALIGNED),
            wide=True,
        )
    ]


def _evidence(event: Event) -> str:
    evidence = event.evidence
    if event.features:
        return "in " + ", ".join(event.features)
    if evidence.keys() >= {"error_before", "error_now"}:
        return f"from {percent(evidence['error_before'])} to {percent(evidence['error_now'])}"
    return ", ".join(f"{name.replace('_', ' ')} {value:,.5g}" for name, value in evidence.items())


def _drift_list(pair: Pair) -> list[Card]:
    drifts = sorted((e for kind in DRIFTS for e in pair.events[kind]), key=lambda e: -e.count)
    rows = [
        [whole(e.count), moment(e.time), f"{EVENT_NAMES[e.kind]} {_evidence(e)}"]
        for e in drifts[:LISTED_DRIFTS]
    ]
    listed = table(["Record", "Time (UTC)", "What changed"], rows, {"Record"})
    reading = "The newest first. The features that moved most are named first."
    return [Card("Latest drifts", reading, table=listed, wide=True)] if rows else []


def _classes(pair: Pair) -> list[Card]:
    if not (total := pair.class_counts.total()):
        return []
    health = pair.statuses[-1].health if pair.statuses else None
    recall = {(type(r.label), r.label): r.value for r in health.recall} if health else {}
    colours, common = pair.colours(), pair.class_counts.most_common(LISTED_CLASSES)
    names, words = [pair.name(pair.labels[k]) for k, _ in common], []
    for k, count in common:
        found = recall.get((type(pair.labels[k]), pair.labels[k]))
        words.append(percent(count / total) + ("" if found is None else f" · recall {found:.0%}"))
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": [count for _, count in common],
        "y": list(range(len(common))),
        "marker": {"color": [colours.get(k, GREY) for k, _ in common]},
        "text": words,
        "textposition": "outside",
        "cliponaxis": False,
        "hovertemplate": "%{x:,} rows<extra></extra>",
    }
    x = charts.axis("target rows", range=[0, 1.5 * common[0][1]], fixedrange=True)
    span = [max(len(common), 4) - 0.5, -0.5]
    y = charts.axis(range=span, fixedrange=True, showgrid=False, **charts.named_ticks(names))
    classes = len(pair.class_counts)
    return [
        Card(
            "Predicted labels",
            "How many target rows got each label."
            + " Recall is how much of that class the model finds in the source." * bool(recall)
            + f" Shown: {len(common)} of {classes} classes." * (classes > len(common)),
            charts.figure([bars], x, y, bias_charts.HEIGHT),
            wide=health is None,
        )
    ]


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
    bands = [(pair.name(pair.labels[k]), hue, rows["class"] == k) for k, hue in colours.items()]
    if len(pair.class_counts) > len(colours):
        bands.append(("(others)", GREY, ~np.isin(rows["class"], list(colours))))
    traces = []
    for name, colour, members in bands:
        shares = [members[part].mean().round(4) for part in [*parts, parts[-1]]]
        stacked = {"stackgroup": "mix", "fillcolor": charts.tint(colour, 0.85)}
        traces.append(
            line(x, shares, colour, 0, line={"shape": "hv"}, name=charts.text(name), **stacked)
        )
    y = charts.axis(tickformat=".0%", hoverformat=".1%", range=[0, 1], fixedrange=True)
    kept, total = len(places), pair.class_counts.total()
    choice = "the latest" if pair.live else "a random"
    return [
        Card(
            "Class mix",
            "Each band's thickness is that label's share of the target rows at that point."
            + f" From {choice} {whole(kept)} of {whole(total)} rows." * (kept < total),
            charts.figure(traces, clock.axis(), y, 260, hovermode="x unified", margin=_ALIGNED),
            wide=True,
        )
    ]
