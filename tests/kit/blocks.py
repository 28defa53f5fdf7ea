"""Generated blocks, for trying the steps with no Flink."""

from itertools import pairwise

import msgspec
import numpy as np

from densiflow.schemas.block import objects
from densiflow.schemas.classify_job import Features
from densiflow.schemas.feature_block import FeatureBlock
from densiflow.schemas.mapping import numbered_rows

FEATURES = Features(numeric=["a", "b"], categorical=["c"])


def values(count, streams, dimensions=1, seed=0):
    random, block = np.random.default_rng(seed), numbered_rows(np.arange(count))
    block.streams = objects(f"s{stream}" for stream in random.integers(streams, size=count))
    block.numbers = random.lognormal(size=(count, dimensions))
    block.times = 1.7e12 + 1000.0 * np.arange(count)
    return block


def in_turn(streams, rounds):
    """As a scrape gives them: one value of each stream, every minute."""
    block, rows = values(streams * rounds, 1), np.arange(streams * rounds)
    block.streams = objects(f"s{stream}" for stream in range(streams))[rows % streams]
    block.times = 1.7e12 + 60_000.0 * (rows // streams)
    return block


def daily(days, step_minutes=5, seed=0):
    """One stream of traffic, lowest at midnight UTC and highest at noon."""
    minutes = np.arange(0, days * 1440, step_minutes)
    block = values(len(minutes), 1, seed=seed)
    block.times = 1_767_225_600_000 + 60_000.0 * minutes
    traffic = 1000 - 700 * np.cos(2 * np.pi * minutes / 1440)
    block.numbers[:, 0] = np.random.default_rng(seed).normal(traffic, 0.03 * traffic).round(2)
    return block


def labeled_rows(count, streams, seed=0):
    """One row in five has a label. A third class first appears halfway."""
    random, block = np.random.default_rng(seed + 1), values(count, streams, 2, seed)
    categories = random.choice(objects(["x", "y", None]), (count, 1))
    late = (block.numbers[:, 1] > 3) & (np.arange(count) > count // 2)
    labels = np.where(late, "late", (block.numbers[:, 0] > 1).astype(object))
    labels = np.where(random.random(count) < 0.2, labels, None)
    return FeatureBlock(*msgspec.structs.astuple(block), categories=categories, labels=labels)


def pieces(block, cuts):
    edges = [0, *sorted(cuts), len(block)]
    return [block[start:stop] for start, stop in pairwise(edges)]


def by_stream(output):
    """Each output's messages as JSON, in order within each stream."""
    return {
        name: [msgspec.json.encode(m) for m in sorted(messages, key=lambda m: m.stream)]
        for name, messages in output.messages.items()
        if messages
    }
