"""The classify step as a Flink function."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pyflink.datastream import KeyedCoProcessFunction, TimeDomain

from densiflow.operators import worker
from densiflow.operators.classify.ordering import OrderBuffer
from densiflow.operators.classify.patience import Patience
from densiflow.operators.classify.waiting import WaitingRoom
from densiflow.operators.flink.sharded import Sharded, with_dead_letters
from densiflow.operators.output import Output
from densiflow.schemas.classify_job import ClassifyJob
from densiflow.schemas.decoded import DECODED_FEATURES

END_OF_INPUT = 2**63 - 2
_TICKS_PER_WAIT = 8


@dataclass
class _Queues:
    order: OrderBuffer
    patience: Patience
    waiting: WaitingRoom
    next_tick: int | None = None


class ClassifyFunction(Sharded, KeyedCoProcessFunction):  # type: ignore[misc]
    def __init__(self, job: ClassifyJob) -> None:
        super().__init__(job)
        self._job = job
        self._tick_seconds = min(1.0, job.wait.order_seconds / _TICKS_PER_WAIT)

    def open(self, context: Any) -> None:
        worker.restore_print()
        from densiflow.operators.classify.step import ClassifyStep

        job = self._job
        self._step = ClassifyStep(
            job.model,
            job.features,
            (job.source or job.target).title,
            job.output.topics,
            self._cache_bytes,
        )
        self._models = self._step.models
        self._queues: dict[int, _Queues] = {}
        self._open(context)

    def process_element1(self, value: Any, ctx: Any) -> Iterator[Any]:
        decoded = DECODED_FEATURES.unpack(value)
        output = with_dead_letters(decoded)
        if decoded.block:
            self._queues_of(ctx).order.hold(decoded.block)
        yield from self._emit(output)
        yield from self._release(ctx, ctx.timer_service().current_watermark())

    process_element2 = process_element1

    def on_timer(self, timestamp: int, ctx: Any) -> Iterator[Any]:
        queues, output = self._queues_of(ctx), Output()
        until = ctx.timer_service().current_watermark()
        if ctx.time_domain() == TimeDomain.PROCESSING_TIME:
            if timestamp % 2 == 0:
                self._sweep(ctx, timestamp)
            elif timestamp == queues.next_tick:
                queues.next_tick = None
                until = queues.patience.tick(self._tick_seconds, until, queues.order.last)
                queues.waiting.pass_time(self._tick_seconds, self._job.wait.model_seconds, output)
        yield from self._emit(output)
        yield from self._release(ctx, until)

    def _queues_of(self, ctx: Any) -> _Queues:
        key, shard, wait = ctx.get_current_key(), self._shard(ctx), self._job.wait
        if key not in self._queues:
            self._queues[key] = _Queues(
                OrderBuffer(shard, wait.order_rows),
                Patience(wait.order_seconds),
                WaitingRoom(shard, wait.model_rows),
            )
            ctx.timer_service().register_event_time_timer(END_OF_INPUT)
        return self._queues[key]

    def _release(self, ctx: Any, until: int) -> Iterator[Any]:
        queues, timers = self._queues_of(ctx), ctx.timer_service()
        for block in queues.order.release(until):
            output = Output()
            self._step.process(self._shard(ctx), queues.waiting, block, output)
            yield from self._emit(output)
        if until >= END_OF_INPUT:
            output = Output()
            queues.waiting.close(output)
            yield from self._emit(output)
        queues.waiting.save()
        if queues.order:
            timers.register_event_time_timer(queues.order.first)
        else:
            queues.patience = Patience(self._job.wait.order_seconds)
        if (queues.order or queues.waiting) and queues.next_tick is None:
            queues.next_tick = timers.current_processing_time() + int(self._tick_seconds * 1000) | 1
            timers.register_processing_time_timer(queues.next_tick)
