"""The jobs' first stage: a table of records, decoded a batch at a time and cut by shard."""

from typing import Any

import numpy as np
import pandas as pd
from pyflink.common import Types
from pyflink.datastream import DataStream
from pyflink.table import DataTypes, StreamTableEnvironment, Table
from pyflink.table.expressions import col
from pyflink.table.udf import ScalarFunction, udf

from densiflow.jobs import java
from densiflow.operators import worker
from densiflow.operators.decode import Decoder, KafkaRecords, decoders
from densiflow.schemas.block import objects
from densiflow.schemas.decoded import DECODED_VALUES
from densiflow.schemas.job import Job

_BYTES = Types.PRIMITIVE_ARRAY(Types.BYTE())


def decoded(
    job: Job, tables: StreamTableEnvironment, inputs: dict[str, Table]
) -> dict[str, DataStream]:
    """Each input, a table of Kafka records, decoded and cut by shard."""
    shard_keys = java.even_keys(job.shards)
    return {
        name: _decode(tables, inputs[name], _Batcher(decoder, shard_keys), name)
        for name, decoder in decoders(job).items()
    }


class _Batcher(ScalarFunction):  # type: ignore[misc]
    """A pandas function sees a whole Arrow batch. It answers with a row per shard, then null rows.

    Flink flushes the batch before each checkpoint, so no record is held outside its state.
    """

    def __init__(self, decoder: Decoder, shard_keys: list[int]) -> None:
        self._decoder = decoder
        self._shard_keys = shard_keys
        # With `each` there may be more shards than records, so the first row holds a map of all.
        self.fans_out = bool(decoder.mapping and decoder.mapping.each)

    def is_deterministic(self) -> bool:
        """Otherwise the planner may run it again after the filter, and lose records."""
        return False

    def open(self, context: Any) -> None:
        worker.free_batches_at_once()
        worker.skip_state_sampling()

    def eval(
        self,
        key: Any,
        payload: Any,
        partition: Any,
        offset: Any,
        timestamp: Any,
        topic: Any,
        schema_id: Any,
    ) -> Any:
        # A constant, as in a stage that reads no topic, comes as one value and not as a column.
        key, partition, offset, topic, schema_id = (
            pd.Series(c, payload.index) for c in (key, partition, offset, topic, schema_id)
        )
        records = KafkaRecords(
            key.to_numpy(object, na_value=None),
            payload.to_numpy(),
            partition.to_numpy(np.int64),
            offset.to_numpy(),
            timestamp.array.as_unit("ms").asi8,
            topic.to_numpy(object),
            schema_id.to_numpy(object, na_value=None),
        )
        parts = {
            self._shard_keys[shard]: DECODED_VALUES.pack(part)
            for shard, part in self._decoder(records).items()
        }
        if self.fans_out:
            return pd.Series([list(parts.items()), *[None] * (len(key) - 1)])
        shards, packed = np.full(len(key), -1, np.int32), np.full(len(key), None)
        shards[: len(parts)], packed[: len(parts)] = list(parts), objects(parts.values())
        return pd.DataFrame({"shard": shards, "decoded": packed})


def _decode(
    tables: StreamTableEnvironment, records: Table, batcher: _Batcher, name: str
) -> DataStream:
    columns = map(col, ("key", "payload", "partition", "offset", "timestamp", "topic", "schema_id"))
    shard, part = DataTypes.INT(), DataTypes.BYTES()
    answer = DataTypes.ROW([DataTypes.FIELD("shard", shard), DataTypes.FIELD("decoded", part)])
    if batcher.fans_out:
        answer = DataTypes.MAP(shard.not_null(), part)
    decode = udf(batcher, result_type=answer, func_type="pandas", name=f"decode_{name}")
    if batcher.fans_out:
        maps = records.select(decode(*columns).alias("parts"))
        filled = tables.sql_query(
            f"SELECT shard, decoded FROM {maps} CROSS JOIN UNNEST(parts) AS part(shard, decoded)"
        )
    else:
        filled = records.map(decode(*columns)).alias("shard", "decoded").where(col("shard") >= 0)
    return tables.to_append_stream(filled, Types.ROW([Types.INT(), _BYTES]))
