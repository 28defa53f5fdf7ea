"""The jobs' graphs: records, decoded per shard, through the keyed step, to records again."""

from typing import Any

import numpy as np
import pandas as pd
from pyflink.common import Configuration, Types
from pyflink.datastream import DataStream, StreamExecutionEnvironment
from pyflink.table import DataTypes, StreamTableEnvironment, Table
from pyflink.table.expressions import col
from pyflink.table.udf import ScalarFunction, udf

from densiflow.jobs import java
from densiflow.jobs.jars import connector_jars
from densiflow.jobs.kafka.tables import sink_table, source_table
from densiflow.operators import worker
from densiflow.operators.decode import Decoder, KafkaRecords, decoders
from densiflow.operators.flink.classify import ClassifyFunction
from densiflow.operators.flink.density import DensityFunction
from densiflow.schemas.decoded import DECODED_VALUES
from densiflow.schemas.density_job import DensityJob
from densiflow.schemas.job import Job

SINK_UID = "output"
_BYTES = Types.PRIMITIVE_ARRAY(Types.BYTE())
_KAFKA_FACTORY = "org.apache.flink.streaming.connectors.kafka.table.KafkaDynamicTableFactory"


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


def as_configuration(options: dict[str, str]) -> Configuration:
    configuration = Configuration()
    for name, value in options.items():
        configuration.set_string(name, value)
    return configuration


def environments(options: dict[str, str]) -> tuple[Any, Any]:
    """The stream and table environments, with the Kafka connector at hand."""
    env = StreamExecutionEnvironment.get_execution_environment(as_configuration(options))
    if not java.has_class(_KAFKA_FACTORY):
        env.add_jars(*(jar.as_uri() for jar in connector_jars()))
    return env, StreamTableEnvironment.create(env)


def build(job: Job, env: StreamExecutionEnvironment, tables: StreamTableEnvironment) -> None:
    """Adds the whole job, from its topics to its topics."""
    inputs = {}
    for name, source in job.inputs.items():
        tables.create_temporary_table(f"{name}_topic", source_table(job, name, source))
        inputs[name] = tables.from_path(f"{name}_topic")
    streams = decoded(job, tables, inputs)
    for name, stream in streams.items():
        java.name_source(stream, name)
    write(job, env, tables, messages(job, tables, streams, f"densiflow-{job.kind}"))


def write(
    job: Job, env: StreamExecutionEnvironment, tables: StreamTableEnvironment, records: Table
) -> None:
    """Sends a table of key, payload and topic to Kafka."""
    tables.create_temporary_table("output_topics", sink_table(job))
    statements = tables.create_statement_set()
    statements.add_insert("output_topics", records)
    statements.attach_as_datastream()
    java.name_last_sink(env, SINK_UID)


def decoded(
    job: Job, tables: StreamTableEnvironment, inputs: dict[str, Table]
) -> dict[str, DataStream]:
    """Each input, a table of Kafka records, decoded and cut by shard."""
    shard_keys = java.even_keys(job.shards)
    return {
        name: _decode(tables, inputs[name], _Batcher(decoder, shard_keys), name)
        for name, decoder in decoders(job).items()
    }


def messages(
    job: Job, tables: StreamTableEnvironment, streams: dict[str, DataStream], uid: str
) -> Table:
    """The job's output, as a table of key, payload and topic. `uid` names its state."""
    pairs = Types.OBJECT_ARRAY(Types.OBJECT_ARRAY(_BYTES))
    batch = Types.ROW_NAMED(["topic", "pairs"], [Types.STRING(), pairs])
    if isinstance(job, DensityJob):
        values, *queries = streams.values()
        merged = values.union(*queries) if queries else values
        batches = java.key_by_first_field(merged).process(DensityFunction(job), batch)
    else:
        source, target = map(java.key_by_first_field, streams.values())
        batches = source.connect(target).process(ClassifyFunction(job), batch)
    batches.uid(uid).name(job.kind).set_max_parallelism(job.shards)
    batches.disable_chaining()  # The sink then writes one batch while Python works on the next.
    # Not an array of keys beside one of payloads: Flink would copy it whole for each element.
    return tables.sql_query(
        "SELECT pair[1] AS `key`, pair[2] AS payload, topic "
        f"FROM {tables.from_data_stream(batches)} CROSS JOIN UNNEST(pairs) AS message(pair)"
    )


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
