"""Either operator as a stage in a PyFlink job of your own: tables in, a table of messages out."""

from collections.abc import Sequence

from pyflink.common import Configuration
from pyflink.table import DataTypes, StreamTableEnvironment, Table
from pyflink.table.expressions import col, current_timestamp, lit, null_of

from densiflow.estimators.fusion.settings import FusionSettings
from densiflow.estimators.gleam.settings import GleamSettings
from densiflow.jobs import graph, java
from densiflow.jobs.decoding import decoded
from densiflow.jobs.settings import block_options
from densiflow.schemas.classify_job import ClassifyJob, ClassifyOutputs, Features, Source
from densiflow.schemas.density_job import DensityJob, DensityOutputs, Values
from densiflow.schemas.inputs import KeyedInput
from densiflow.schemas.job import Job
from densiflow.schemas.kafka_section import Kafka

# A stage reads no topic and leaves checkpoints to your job, so these are never used.
_NO_KAFKA = Kafka(bootstrap_servers="unused")
_NO_FOLDER = "unused"


def configuration(fields: int = 50) -> Configuration:
    """The Flink options that make the stages fast. Make your environment from it.

    `fields` is the most values or features that a stage reads from a row.
    """
    return graph.as_configuration(block_options(fields))


def density_stage(
    tables: StreamTableEnvironment,
    rows: Table,
    *,
    id: str,
    value: str | list[str],
    key: str | None = None,
    time: str | None = None,
    model: GleamSettings | None = None,
    name: str = "density",
) -> Table:
    """Arguments name columns of `rows`; `time` is a TIMESTAMP_LTZ. `name` names the state.

    The result's `output` is scores, snapshots or dead_letters, and its `message` is JSON.
    """
    job = DensityJob(
        name=name,
        kafka=_NO_KAFKA,
        state_dir=_NO_FOLDER,
        input=Values(topic="input", id=id, value=value, key=key),
        output=DensityOutputs(scores="scores", snapshots="snapshots", dead_letters="dead_letters"),
        model=model or GleamSettings(),
    )
    records = _records(rows, [id, key, *job.input.values], time)
    return _messages(job, tables, {"input": records})


def classify_stage(
    tables: StreamTableEnvironment,
    source: Table,
    target: Table,
    *,
    id: str,
    time: str,
    label: str,
    numeric: Sequence[str] = (),
    categorical: Sequence[str] = (),
    key: str | None = None,
    model: FusionSettings | None = None,
    name: str = "classify",
) -> Table:
    """Arguments name columns of both tables; `time` is a TIMESTAMP_LTZ with a watermark.

    The result's `output` is predictions, events or dead_letters, and its `message` is JSON.
    """
    job = ClassifyJob(
        name=name,
        kafka=_NO_KAFKA,
        state_dir=_NO_FOLDER,
        source=Source(topic="source", id=id, key=key, label=label),
        target=KeyedInput(topic="target", id=id, key=key),
        features=Features(numeric=list(numeric), categorical=list(categorical)),
        output=ClassifyOutputs(
            predictions="predictions", events="events", dead_letters="dead_letters"
        ),
        model=model or FusionSettings(),
    )
    columns = [id, key, *numeric, *categorical]
    inputs = {
        "source": _records(source, [*columns, label], time),
        "target": _records(target, columns, time),
    }
    return _messages(job, tables, inputs)


def _records(rows: Table, columns: Sequence[str | None], time: str | None) -> Table:
    """The rows as a Kafka table would hold them."""
    names = list(dict.fromkeys(filter(None, columns)))
    return rows.select(
        null_of(DataTypes.BYTES()).alias("key"),
        java.json_object(names).cast(DataTypes.BYTES()).alias("payload"),
        lit(0).alias("partition"),
        lit(0).cast(DataTypes.BIGINT()).alias("offset"),
        (col(time) if time else current_timestamp())
        .cast(DataTypes.TIMESTAMP_LTZ(3))
        .alias("timestamp"),
        lit("input").alias("topic"),
        null_of(DataTypes.BYTES()).alias("schema_id"),
    )


def _messages(job: Job, tables: StreamTableEnvironment, inputs: dict[str, Table]) -> Table:
    streams = decoded(job, tables, inputs)
    return graph.messages(job, tables, streams, f"densiflow-{job.name}").select(
        col("topic").alias("output"), col("payload").cast(DataTypes.STRING()).alias("message")
    )
