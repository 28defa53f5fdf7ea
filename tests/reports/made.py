"""Messages for the reports: made up, or from the real steps."""

from functools import cache

import numpy as np

from densiflow.estimators.fusion.settings import FusionSettings
from densiflow.estimators.gleam.settings import GleamSettings
from densiflow.operators.classify.step import ClassifyStep
from densiflow.operators.classify.waiting import WaitingRoom
from densiflow.operators.density.step import DensityStep
from densiflow.operators.output import Output
from densiflow.operators.state.shard import Shard
from densiflow.schemas.block import Block, objects
from densiflow.schemas.classify_job import Features
from densiflow.schemas.feature_block import FeatureBlock
from densiflow.schemas.messages import Prediction, Score

START_MS = 1_767_225_600_000  # 2026-01-01 00:00 UTC
MARKUP = '</script><b>b</b><a href="x">a</a>&amp;%{x}$title<!--'


def score(stream="", value=0.0, p_value=0.5, time=None, record=0):
    return Score(record, stream, time, value, 0.1, p_value, p_value < 0.001, None, None, "ok")


def prediction(label, stream="", time=None):
    return Prediction(0, stream, time, label, 0.75, None, "ok")


def density_output(values, streams=None, names=("ms",), timed=True):
    count = len(values)
    times = START_MS + 60_000.0 * np.arange(count) if timed else np.full(count, np.nan)
    numbers = np.asarray(values, float).reshape(count, -1)
    block = Block(objects(range(count)), objects(streams or [""] * count), times, numbers)
    output = Output()
    step = DensityStep(GleamSettings(), list(names), 500, np.inf)
    step.process(Shard.in_memory({}), block, output)
    return output


@cache
def three_hosts():
    """Each has modes at 20 and 40. The host `faulty` has a burst of far values near its end."""
    random = np.random.default_rng(0)
    values = random.normal(size=(1500, 3)) + random.choice([20, 40], (1500, 3))
    values[1400:1420, 1] = random.uniform(100, 150, 20)
    return density_output(values.ravel(), ["calm", "faulty", "quiet"] * 1500)


@cache
def orders(feature="price", category="north", labels=("keep", "return")):
    """The source sees mostly low prices, and the target's prices rise halfway."""
    random, count = np.random.default_rng(0), 4000
    is_source = random.random(count) < 0.3
    numbers = random.normal(size=(count, 2))
    numbers[:, 0] += np.where(is_source, -0.7, 2.0 * (np.arange(count) > count / 2))
    regions = objects([category, "south"])[random.integers(2, size=(count, 1))]
    truth = np.digitize(numbers[:, 1], np.linspace(-1, 1, len(labels) + 1)[1:-1])
    given = objects(labels[k] if known else None for k, known in zip(truth, is_source, strict=True))
    times = START_MS + 60_000.0 * np.arange(count)
    ids, streams = objects(range(count)), objects([""] * count)
    features = Features(numeric=[feature, "size"], categorical=["region"])
    step = ClassifyStep(FusionSettings(status_every=500), features, "source", [], np.inf)
    shard, output = Shard.in_memory({}), Output()
    block = FeatureBlock(ids, streams, times, numbers, categories=regions, labels=given)
    step.process(shard, WaitingRoom(shard, count), block, output)
    return output


def filled(report, output):
    for messages in output.messages.values():
        report.add(messages)
    return report


def cards(report, stream=None):
    (view,) = report.live_contents(stream).streams
    return {card.title: card for card in view.cards}


def facts(report, stream=None):
    (view,) = report.live_contents(stream).streams
    return dict(view.facts)


def traces(card, meta):
    return [trace for trace in card.figure["data"] if trace.get("meta") == meta]
