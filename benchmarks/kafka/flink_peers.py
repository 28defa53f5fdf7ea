"""Plain Flink jobs on a job file's topics: `python -m benchmarks.kafka.flink_peers PEER JOB.yaml`.

They get the same delivery guarantee, checkpoints, JVM and Kafka client settings as Densiflow.
"""

import json
import os
import sys
from pathlib import Path

from pyflink.common import SimpleStringSchema, Types, WatermarkStrategy
from pyflink.datastream import KeyedProcessFunction
from pyflink.datastream.connectors import DeliveryGuarantee, kafka
from pyflink.datastream.state import ValueStateDescriptor
from pyflink.table import DataTypes, StreamTableEnvironment
from pyflink.table.expressions import col, lit, null_of

from densiflow.jobs import graph, settings
from densiflow.jobs.embedded.jvm import local_jvm
from densiflow.jobs.embedded.ports import free_port
from densiflow.jobs.kafka import tables
from densiflow.schemas.job_file import load_job


class RunningMean(KeyedProcessFunction):
    def open(self, context):
        kind = Types.TUPLE([Types.LONG(), Types.DOUBLE()])
        self.state = context.get_state(ValueStateDescriptor("mean", kind))

    def process_element(self, record, ctx):
        count, mean = self.state.value() or (0, 0.0)
        host, value = record
        mean += (value - mean) / (count + 1)
        self.state.update((count + 1, mean))
        yield json.dumps({"stream": host, "value": value, "mean": mean})


def parse(text):
    record = json.loads(text)
    return record["host"], record["timing"]["total_ms"]


def per_record(job, env, _):
    servers = job.kafka.bootstrap_servers
    source = (
        kafka.KafkaSource.builder()
        .set_bootstrap_servers(servers)
        .set_topics(job.input.topic)
        .set_properties(tables.CONSUMER)
        .set_value_only_deserializer(SimpleStringSchema())
    )
    serializer = (
        kafka.KafkaRecordSerializationSchema.builder()
        .set_topic(job.output.scores)
        .set_value_serialization_schema(SimpleStringSchema())
    )
    sink = (
        kafka.KafkaSink.builder()
        .set_bootstrap_servers(servers)
        .set_record_serializer(serializer.build())
        .set_delivery_guarantee(DeliveryGuarantee.EXACTLY_ONCE)
        .set_transactional_id_prefix(job.name)
    )
    for name, value in tables.PRODUCER.items():
        sink.set_property(name, value)
    (
        env.from_source(source.build(), WatermarkStrategy.no_watermarks(), "input")
        .map(parse, Types.TUPLE([Types.STRING(), Types.DOUBLE()]))
        .key_by(lambda record: record[0], Types.STRING())
        .process(RunningMean(), Types.STRING())
        .sink_to(sink.build())
    )


def copy(job, env, table_env):
    table_env.create_temporary_table("input", tables.source_table(job, "input", job.input))
    records = table_env.from_path("input")
    graph.write(
        job,
        env,
        table_env,
        records.select(
            col("key"),
            col("payload"),
            lit(job.output.scores),
            null_of(DataTypes.MAP(DataTypes.STRING(), DataTypes.BYTES())),
        ),
    )


def main(peer, job_file):
    job = load_job(job_file)
    options = settings.job_options(job)
    options["execution.checkpointing.dir"] = settings.state_uri(job)
    options = {name: value for name, value in options.items() if not name.startswith("python.")}
    options |= settings.embedded_options(job, free_port())
    # In their favour: state on the heap, and all of it cached in Python.
    options |= {"state.backend.type": "hashmap", "python.state.cache-size": "1000000"}
    if peer == "per-record-thread":
        options["python.execution-mode"] = "thread"
        os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)  # The JVM's Python sees no venv.
    elif peer == "per-record-tuned":
        options["python.fn-execution.bundle.size"] = str(settings.BUNDLE_RECORDS)
    with local_jvm(job, Path(job_file).with_suffix(".flink.log")):
        env = graph.environment(options)
        table_env = StreamTableEnvironment.create(env)
        (copy if peer == "copy" else per_record)(job, env, table_env)
        env.execute()


if __name__ == "__main__":
    main(*sys.argv[1:])
