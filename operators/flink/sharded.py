"""What both Flink functions share. They are keyed by shard.

What these hold on `self` is a cache of managed state. Flink makes a new Python process, and so a
new function, at every restart.
"""

from collections.abc import Iterator
from typing import Any

from pyflink.common import Row, Types
from pyflink.datastream.state import MapStateDescriptor

from densiflow.operators import worker
from densiflow.operators.encode import Encoder
from densiflow.operators.flink.metrics import Metrics
from densiflow.operators.output import Output
from densiflow.operators.state.models import Models
from densiflow.operators.state.shard import SWEEPS_PER_EXPIRY, Shard
from densiflow.schemas.decoded import Decoded
from densiflow.schemas.job import Job


class Sharded:
    """What both functions share: the shards' state, expiry, metrics and encoding."""

    _models: Models[Any]

    def __init__(self, job: Job) -> None:
        self._fixed = job.fixed()
        self._encoder = Encoder(job)
        self._cache_bytes = job.cache_mb * 2**20
        expiry = job.expire_after_seconds
        # Sweeps fall on even milliseconds and ticks on odd ones, so that timers tell them apart.
        self._sweep_ms = expiry and 2 * round(expiry * 500 / SWEEPS_PER_EXPIRY)

    def _open(self, context: Any) -> None:
        self._data, self._seen = (
            context.get_map_state(
                MapStateDescriptor(name, Types.STRING(), Types.PRIMITIVE_ARRAY(Types.BYTE()))
            )
            for name in ("data", "seen")
        )
        self._shards: dict[int, Shard] = {}
        self._metrics = Metrics(context.get_metrics_group())
        self._encoder.open()
        worker.use_one_thread()
        worker.tune_collector()
        worker.skip_state_sampling()

    def _shard(self, ctx: Any) -> Shard:
        key = ctx.get_current_key()
        if key not in self._shards:
            self._shards[key] = Shard(self._data, self._seen, self._fixed)
            self._plan_sweep(ctx, self._shards[key])
        return self._shards[key]

    def _plan_sweep(self, ctx: Any, shard: Shard) -> None:
        if self._sweep_ms:
            timers = ctx.timer_service()
            latest = (timers.current_processing_time() + self._sweep_ms) // 2 * 2
            timers.register_processing_time_timer(shard.plan_sweep(latest))

    def _sweep(self, ctx: Any, timestamp: int) -> None:
        shard = self._shard(ctx)
        # Any other timer was set under an earlier setting.
        if self._sweep_ms and timestamp == shard.header.next_sweep:
            for stream in shard.sweep():
                self._models.forget(shard, stream)
            self._plan_sweep(ctx, shard)

    def _emit(self, output: Output) -> Iterator[Any]:
        yield from (Row(*records) for records in self._encoder(output))
        self._metrics.add(output, sum(shard.header.streams for shard in self._shards.values()))


def with_dead_letters(decoded: Decoded[Any]) -> Output:
    output = Output()
    for key, letter in decoded.dead_letters:
        output.add("dead_letters", key, letter)
    return output
