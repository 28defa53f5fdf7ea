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
        shards = np.full(len(key), -1, np.int32)
        packed = np.full(len(key), None)
        # There are never more shards in it than records.
        for row, (shard, part) in enumerate(self._decoder(records).items()):
            shards[row], packed[row] = self._shard_keys[shard], DECODED_VALUES.pack(part)
        return pd.DataFrame({"shard": shards, "decoded": packed})


def _decode(
    tables: StreamTableEnvironment, records: Table, batcher: _Batcher, name: str
) -> DataStream:
    shipment = DataTypes.ROW(
        [DataTypes.FIELD("shard", DataTypes.INT()), DataTypes.FIELD("decoded", DataTypes.BYTES())]
    )
    decode = udf(batcher, result_type=shipment, func_type="pandas", name=f"decode_{name}")
    columns = map(col, ("key", "payload", "partition", "offset", "timestamp", "topic", "schema_id"))
    filled = records.map(decode(*columns)).alias("shard", "decoded").where(col("shard") >= 0)
    return tables.to_append_stream(filled, Types.ROW([Types.INT(), _BYTES]))
