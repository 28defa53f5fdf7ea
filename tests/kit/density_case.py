"""A density job with generated input."""

import numpy as np

from densiflow.operators.density.step import DensityStep
from densiflow.operators.output import Output
from densiflow.operators.state.shard import Shard
from tests.kit.cases import Case

# In each cycle of its values, host-1 is a thousand times too slow for these.
CYCLE, INCIDENT = 4000, range(1300, 1800)


class DensityCase(Case):
    streams = 7

    @property
    def results(self):
        has_alerts = self.job.output.alerts and self.rows > self.streams * (INCIDENT.start + 10)
        return ("scores", "snapshots", "alerts") if has_alerts else ("scores", "snapshots")

    def defaults(self):
        return {
            "job": "density",
            "input": {"topic": f"{self.name}-in", "value": "timing.ms"},
            "output": self.topics("scores", "alerts", "snapshots", "dead_letters"),
            "alerts": {"silence_seconds": None},
            "snapshot_every": 1000,
        }

    def feed(self, count):
        values = self.random.lognormal(size=count).tolist()
        for row, value in enumerate(values, self.rows):
            stream = row % self.streams
            is_slow = stream == 1 and row // self.streams % CYCLE in INCIDENT
            payload = b'{"timing":{"ms":%r}}' % (value * (stream % 7 + 1) * 1000**is_slow)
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
