"""The density step as a Flink function."""

from collections.abc import Iterator
from typing import Any

from pyflink.datastream import KeyedProcessFunction

from densiflow.operators import worker
from densiflow.operators.flink.sharded import Sharded, with_dead_letters
from densiflow.operators.output import Output
from densiflow.schemas.decoded import DECODED_VALUES
from densiflow.schemas.density_job import DensityJob


class DensityFunction(Sharded, KeyedProcessFunction):  # type: ignore[misc]
    def __init__(self, job: DensityJob) -> None:
        super().__init__(job)
        self._job = job

    def open(self, context: Any) -> None:
        worker.restore_print()
        from densiflow.operators.density.step import DensityStep

        job = self._job
        every = job.snapshot_every if job.output.snapshots else None
        self._step = DensityStep(job.model, job.input.values, every, self._cache_bytes)
        self._models = self._step.models
        self._open(context)

    def process_element(self, value: Any, ctx: Any) -> Iterator[Any]:
        shard = self._shard(ctx)
        decoded = DECODED_VALUES.unpack(value)
        output = with_dead_letters(decoded)
        if decoded.block:
            self._step.process(shard, decoded.block, output)
        for key, query in decoded.queries:
            output.add("answers", key, self._step.answer(shard, query))
        return self._emit(output)

    def on_timer(self, timestamp: int, ctx: Any) -> Iterator[Any]:
        self._sweep(ctx, timestamp)
        return self._emit(Output())
