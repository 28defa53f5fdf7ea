"""The jobs' graphs: records, decoded per shard, through the keyed step, to records again."""

from typing import Any

from pyflink.common import Configuration, Types
from pyflink.datastream import DataStream, StreamExecutionEnvironment
from pyflink.table import StreamTableEnvironment, Table

from densiflow.jobs import java
from densiflow.jobs.decoding import decoded
from densiflow.jobs.jars import connector_jars
from densiflow.jobs.kafka.tables import sink_table, source_table
from densiflow.operators.flink.classify import ClassifyFunction
from densiflow.operators.flink.density import DensityFunction
from densiflow.schemas.density_job import DensityJob
from densiflow.schemas.job import Job

SINK_UID = "output"
_BYTES = Types.PRIMITIVE_ARRAY(Types.BYTE())
_KAFKA_FACTORY = "org.apache.flink.streaming.connectors.kafka.table.KafkaDynamicTableFactory"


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
