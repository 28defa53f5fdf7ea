"""Messages for the reports: made up, or from the real estimators."""

from functools import cache

import numpy as np
from msgspec.structs import replace

from densiflow.estimators import Gleam
from densiflow.estimators.fusion.settings import FusionSettings
from densiflow.operators.density.snapshots import describe
from densiflow.schemas.block import objects
from densiflow.schemas.classify_job import Features
from densiflow.schemas.density_messages import Season
from densiflow.schemas.feature_block import FeatureBlock
from densiflow.schemas.messages import Alert, Event, Prediction, Score, Snapshot
from tests.kit.classify_case import classified

START_MS = 1_767_225_600_000  # 2026-01-01 00:00 UTC
MINUTE = 60_000
MARKUP = '</script><b>b</b><a href="x">a</a>&amp;%{x}$title<!--'
PODS = [f"prod/eu-west-1/checkout/pod-{n}7f9c/container/app/latency_ms" for n in "abc"]


def at(minute):
    return None if minute is None else START_MS + MINUTE * minute


def score(stream="", value=0.0, p_value=0.5, time=None, record=0, expected=None, **more):
    outlier = None if p_value is None else p_value < 0.001
    if expected is not None:
        more |= {"expected": expected, "low": expected - 10, "high": expected + 10}
    return Score(record, stream, time, value, 0.1, p_value, outlier, None, None, "ok", **more)


def incident(stream, start, end=None, severity=2.0, timed=True, **more):
    """The alerts of an incident between two minutes, which are also the rows' places from 0."""
    started = at(start) if timed else None
    fields = {"kind": "spike", "value": 900.0, "expected": 100.0, "incident": f"{start}"} | more
    counts = {"count": start + 1, "started_count": start + 1}
    opened = Alert(0, stream, started, "open", started=started, severity=1.5, **fields, **counts)
    if end is None:
        return [replace(opened, severity=severity)]
    time = at(end) if timed else None
    return [opened, replace(opened, state="closed", time=time, count=end + 1, severity=severity)]


def scores_of(values, stream="", expected=None, timed=True):
    """One a minute. A value is an outlier if it is over 10 from what is expected."""
    centres = np.broadcast_to(values if expected is None else expected, np.shape(values))
    far = (np.abs(values - centres) > 10).reshape(len(values), -1).any(axis=1)
    known = [None] * len(values) if expected is None else centres.tolist()
    return [
        score(stream, value, 1e-5 if far[n] else 0.5, at(n) if timed else None, n, known[n])
        for n, value in enumerate(np.asarray(values).tolist())
    ]


def snapshots_of(values, stream="", names=("ms",), parts=2, seasons=()):
    model, found, count = Gleam(), [], 0
    for part in np.array_split(np.asarray(values, float), parts):
        model.score_then_learn(part)
        count += len(part)
        marginals = describe(model.density, list(names))
        found.append(Snapshot(count, stream, at(count), count, marginals, list(seasons)))
    return found


def learned(values, stream="", names=("ms",)):
    values = np.asarray(values, float)
    return scores_of(values, stream) + snapshots_of(values, stream, names)


@cache
def hosts():
    """A day of four hosts. `faulty` is nine times normal for 15 minutes, and a pod has a blip."""
    random, minutes = np.random.default_rng(0), np.arange(1440)
    day = 100 + 40 * np.sin(2 * np.pi * minutes / 1440)
    season = Season("ms", "day", "Europe/Paris", day[::30].tolist())
    messages = []
    for name in ("calm", "faulty", *PODS):
        values = day + random.normal(size=len(day))
        if name == "faulty":
            values[600:615] *= np.r_[np.linspace(5, 9, 8), np.linspace(8, 4, 7)]
            messages += incident(name, 600, 615, 9.0, kind="departure", value=values.item(607))
        if name in PODS:
            messages += incident(name, 1000 + 50 * PODS.index(name), 1200, 1.5)
        messages += scores_of(values, name, day) + snapshots_of(values, name, seasons=[season])
    return messages


def prediction(label, stream="", time=None):
    return Prediction(0, stream, time, label, 0.75, None, "ok")


def feature_block(numbers, categories, labels, stream=""):
    count = len(numbers)
    ids, streams = objects(range(count)), objects([stream] * count)
    times = START_MS + float(MINUTE) * np.arange(count)
    return FeatureBlock(ids, streams, times, numbers, categories=categories, labels=labels)


@cache
def orders():
    """The source sees mostly low prices, and the target's prices rise halfway."""
    random, count = np.random.default_rng(0), 4000
    is_source = random.random(count) < 0.3
    numbers = random.normal(size=(count, 2))
    numbers[:, 0] += np.where(is_source, -0.7, 2.0 * (np.arange(count) > count / 2))
    regions = objects(["north", "south"])[random.integers(2, size=(count, 1))]
    labels = np.where(is_source, objects(["keep", "return"])[(numbers[:, 1] > 0) * 1], None)
    features = Features(numeric=["price", "size"], categorical=["region"])
    block = feature_block(numbers, regions, labels)
    output = classified(block, features, FusionSettings(status_every=500))
    return output.messages["predictions"] + output.messages["events"]


def status(stream="", **health):
    """The last status of `orders`, with these fields changed."""
    last = [message for message in orders() if type(message) is Event and message.health][-1]
    return replace(last, stream=stream, health=replace(last.health, **health))


def filled(report, messages):
    report.add(messages)
    return report


def cards(report, stream=None):
    (view,) = report.live_contents(stream).streams
    return {card.title: card for card in view.cards}


def facts(report, stream=None):
    (view,) = report.live_contents(stream).streams
    return dict(view.facts)


def trace(card, meta):
    (found,) = (trace for trace in card.figure["data"] if trace.get("meta") == meta)
    return found


def column(card, name):
    return [row[card.table.columns.index(name)] for row in card.table.rows]
