"""A classify job with generated input."""

import time

import numpy as np

from densiflow.operators.classify.step import ClassifyStep
from densiflow.operators.classify.waiting import WaitingRoom
from densiflow.operators.output import Output
from densiflow.operators.state.shard import Shard
from densiflow.schemas.feature_block import FeatureBlock
from tests.kit.cases import Case


def classified(rows, features, model):
    """The step's output for any `FeatureBlock`, from a fresh start."""
    shard, output = Shard.in_memory({}), Output()
    step = ClassifyStep(model, features, "source", [], np.inf)
    step.process(shard, WaitingRoom(shard, 10_000), rows, output)
    return output


class ClassifyCase(Case):
    """Its rows go to the partitions in turn, so that the watermark alone orders them."""

    results = ("predictions", "events")
    pairs = 3
    width = 4
    step_ms = 7

    def __init__(self, *arguments, **settings):
        super().__init__(*arguments, **settings)
        self.start_ms = int(time.time() - 40 * 86400) * 1000

    def defaults(self):
        return {
            "job": "classify",
            "source": {"topic": f"{self.name}-source", "label": "kind", "key": "shop"},
            "target": {"topic": f"{self.name}-target", "key": "shop"},
            "features": {"numeric": [f"x{j}" for j in range(self.width)], "categorical": ["soil"]},
            "output": self.topics("predictions", "events", "dead_letters"),
            "model": {"status_every": 1000},
            # No partition is taken for quiet, however slow this machine is.
            "wait": {"order_seconds": 600, "model_seconds": 6000},
        }

    def feed(self, count, partition=None):
        features = self.random.normal(size=(count, self.width)).round(4)
        labeled = self.random.random(count) < 0.15
        features[labeled, 0] -= 0.5
        for row, (x, is_source) in enumerate(
            zip(features.tolist(), labeled, strict=True), self.rows
        ):
            record = {f"x{j}": value for j, value in enumerate(x)}
            record |= {"soil": "abc"[row % 5 % 3], "shop": row % self.pairs}
            place = {
                # Pairs of rows share a timestamp, so that ties matter.
                "timestamp": self.start_ms + row // 2 * 2 * self.step_ms,
                "partition": row % self.partitions if partition is None else partition,
                "key": f"order-{row}",
            }
            if is_source:
                self.send("source", record | {"kind": int(x[0] + x[1] > 0)}, None, **place)
            else:
                self.send("target", record, "predictions", **place)
        self.rows += count
        self.producer.poll(0)

    def finish(self):
        """Moves every partition's watermark past the rows so far, with a record that is refused."""
        self.rows += 2
        for name in self.job.inputs:
            for partition in range(self.partitions):
                timestamp = self.start_ms + (self.rows - 1) * self.step_ms
                self.send(name, b"end", "dead_letters", partition=partition, timestamp=timestamp)
        self.flush()

    def undisturbed(self):
        job, output, shard = self.job, Output(), Shard.in_memory({})
        rows = FeatureBlock.join([self.block("source"), self.block("target")])
        order = sorted(
            zip(
                rows.places[:, 0],
                ~rows.is_source,
                *rows.places.T[1:],
                range(len(rows)),
                strict=True,
            )
        )
        step = ClassifyStep(job.model, job.features, job.source.topic, job.output.topics, np.inf)
        waiting = WaitingRoom(shard, job.wait.model_rows)
        step.process(shard, waiting, rows[np.array([place[-1] for place in order])], output)
        return output
