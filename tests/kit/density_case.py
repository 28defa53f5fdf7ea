"""A density job with generated input."""

import numpy as np

from densiflow.operators.density.step import DensityStep
from densiflow.operators.output import Output
from densiflow.operators.state.shard import Shard
from tests.kit.cases import Case


class DensityCase(Case):
    results = ("scores", "snapshots")
    streams = 7

    def defaults(self):
        return {
            "job": "density",
            "input": {"topic": f"{self.name}-in", "value": "timing.ms"},
            "output": self.topics("scores", "snapshots", "dead_letters"),
            "snapshot_every": 1000,
        }

    def feed(self, count):
        values = self.random.lognormal(size=count).tolist()
        for row, value in enumerate(values, self.rows):
            stream = row % self.streams
            payload = b'{"timing":{"ms":%r}}' % (value * (stream % 7 + 1))
            self.send("input", payload, "scores", key=f"host-{stream}")
        self.rows += count
        self.producer.poll(0)

    def finish(self):
        self.flush()

    def undisturbed(self):
        job, output = self.job, Output()
        step = DensityStep(job.monitor, job.input.dimensions, job.snapshot_every, np.inf)
        step.process(Shard.in_memory({}), self.block("input"), output)
        return output
