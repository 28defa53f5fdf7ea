"""The density step as a Flink function."""

import math
from collections.abc import Iterator
from typing import Any

from pyflink.common import Row
from pyflink.datastream import KeyedProcessFunction

from densiflow.operators import worker
from densiflow.operators.density.scores import score_columns
from densiflow.operators.flink.sharded import Sharded, with_dead_letters
from densiflow.operators.output import Output
from densiflow.schemas.decoded import DECODED_VALUES
from densiflow.schemas.density_job import DensityJob

COUNTERS = ("outliers", "warming_up", "alerts")


class DensityFunction(Sharded, KeyedProcessFunction):  # type: ignore[misc]
    def __init__(self, job: DensityJob) -> None:
        super().__init__(job)
        self._job = job

    def open(self, context: Any) -> None:
        worker.restore_print()
        from densiflow.operators.density.silence import Limits
        from densiflow.operators.density.step import DensityStep

        job, alerts = self._job, self._job.alerts
        limits = Limits(
            least_seconds=max(alerts.silence_seconds or math.inf, alerts.min_seconds),
            accept_seconds=alerts.accept_after_seconds,
            most_warming_up=math.ceil(job.max_warming_streams / job.shards),
        )
        every = job.snapshot_every if job.output.snapshots else None
        step = DensityStep(job.monitor, job.input.dimensions, every, self._cache_bytes, limits)
        self._models = self._step = step
        self._open(context, COUNTERS, {"open_alerts": lambda: step.open_incidents})

    def process_element(self, value: Any, ctx: Any) -> Iterator[Any]:
        shard = self._shard(ctx)
        decoded = DECODED_VALUES.unpack(value)
        output = with_dead_letters(decoded)
        # A part with nothing in it says that other shards have had values.
        if (not decoded.queries and not decoded.dead_letters) or decoded.block:
            self._step.pulse(shard, ctx.timer_service().current_processing_time() / 1000, output)
        if block := decoded.block:
            scores = self._step.score(shard, block, output)
            if self._job.output.scores:
                columns = score_columns(block, scores, self._job.input.dimensions)
                for batch in self._encoder.columns("scores", block.key_list(), columns):
                    yield Row(*batch)
        for key, query in decoded.queries:
            output.add("answers", key, self._step.answer(shard, query))
        yield from self._emit(output)

    def on_timer(self, timestamp: int, ctx: Any) -> Iterator[Any]:
        output = Output()
        if self._due(ctx, timestamp):
            self._step.send_alerts(self._shard(ctx), output)
        return self._emit(output)
