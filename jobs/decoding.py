"""The jobs' first stage: a table of records, decoded a batch at a time and cut by shard."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from pyflink.common import Types
from pyflink.datastream import DataStream
from pyflink.table import DataTypes, StreamTableEnvironment, Table
from pyflink.table.expression import Expression
from pyflink.table.expressions import col
from pyflink.table.udf import ScalarFunction, udf

from densiflow.jobs import java
from densiflow.operators import worker
from densiflow.operators.decode import Decoder, KafkaRecords, decoders
from densiflow.schemas.decoded import Decoded, pack
from densiflow.schemas.density_job import DensityJob
from densiflow.schemas.job import Job

# While records flow, a shard that gets none is sent an empty part this often. It can then tell
# streams that have stopped from a topic that has.
PULSE_SECONDS = 1.0
_PULSE = pack(Decoded())
_KAFKA_COLUMNS = ("key", "payload", "partition", "offset", "timestamp", "topic", "schema_id")


class Watcher(Protocol):
    """Sees each batch of an input before it is decoded."""

    def open(self, context: Any) -> None: ...

    def __call__(self, records: KafkaRecords) -> None: ...


class Batches(Protocol):
    def open(self, context: Any) -> None: ...

    def __call__(self, *columns: Any) -> dict[int, Decoded[Any]]:
        """Each column is a pandas series."""


class Feed(NamedTuple):
    """One input of a job. `decode` is given `columns` of `table`."""

    table: Table
    columns: list[Expression]
    decode: Batches


def decoded(
    job: Job,
    tables: StreamTableEnvironment,
    inputs: dict[str, Table],
    watch: Callable[[], Watcher] | None = None,
) -> dict[str, DataStream]:
    """Each input, a table of Kafka records, decoded and cut by shard."""
    columns = list(map(col, _KAFKA_COLUMNS))
    feeds = {
        name: Feed(inputs[name], columns, _KafkaBatches(decoder, watch() if watch else None))
        for name, decoder in decoders(job).items()
    }
    return by_shard(job, tables, feeds)


def by_shard(
    job: Job, tables: StreamTableEnvironment, feeds: dict[str, Feed]
) -> dict[str, DataStream]:
    """Rows of a shard's key and what a batch holds for it."""
    shard_keys = java.even_keys(job.shards)
    parts = DataTypes.MAP(DataTypes.INT().not_null(), DataTypes.BYTES())
    row = Types.ROW([Types.INT(), Types.PRIMITIVE_ARRAY(Types.BYTE())])
    streams = {}
    for name, feed in feeds.items():
        pulses = isinstance(job, DensityJob) and name == "input"
        batcher = _Batcher(feed.decode, shard_keys, pulses)
        decode = udf(batcher, result_type=parts, func_type="pandas", name=f"decode_{name}")
        batches = feed.table.select(decode(*feed.columns).alias("parts"))
        rows = tables.sql_query(
            f"SELECT shard, decoded FROM {batches} CROSS JOIN UNNEST(parts) AS part(shard, decoded)"
        )
        streams[name] = tables.to_append_stream(rows, row)
    return streams


class _KafkaBatches:
    def __init__(self, decoder: Decoder, watcher: Watcher | None) -> None:
        self._decoder = decoder
        self._watcher = watcher

    def open(self, context: Any) -> None:
        if self._watcher:
            self._watcher.open(context)

    def __call__(self, *columns: Any) -> dict[int, Decoded[Any]]:
        key, payload, partition, offset, timestamp, topic, schema_id = columns
        records = KafkaRecords(
            keys=key.to_numpy(),
            payloads=payload.to_numpy(),
            partitions=partition.to_numpy(np.int64),
            offsets=offset.to_numpy(),
            timestamps=timestamp.array.as_unit("ms").asi8,
            topics=topic.to_numpy(),
            schema_ids=schema_id.to_numpy(),
        )
        if self._watcher:
            self._watcher(records)
        return self._decoder(records)


class _Batcher(ScalarFunction):  # type: ignore[misc]
    """A pandas function sees a whole Arrow batch, and answers for each row. The first row's answer
    maps each shard's key to its part, and the others are null.

    Flink flushes the batch before each checkpoint, so no record is held outside its state.
    """

    def __init__(self, decode: Batches, shard_keys: list[int], pulses: bool) -> None:
        self._decode = decode
        self._shard_keys = shard_keys
        self._next_pulse = -np.inf if pulses else np.inf

    def is_deterministic(self) -> bool:
        """Otherwise the planner may run it twice."""
        return False

    def open(self, context: Any) -> None:
        worker.restore_print()
        worker.free_batches_at_once()
        worker.skip_state_sampling()
        self._decode.open(context)

    def eval(self, *columns: Any) -> Any:
        # A constant comes as one value and not as a column.
        rows = next(column.index for column in columns if isinstance(column, pd.Series))
        parts = {
            self._shard_keys[shard]: pack(part)
            for shard, part in self._decode(*(pd.Series(c, rows) for c in columns)).items()
        }
        if (now := time.monotonic()) >= self._next_pulse:
            self._next_pulse = now + PULSE_SECONDS
            parts = dict.fromkeys(self._shard_keys, _PULSE) | parts
        answers = np.full(len(rows), None)
        answers[0] = list(parts.items())
        return pd.Series(answers)
