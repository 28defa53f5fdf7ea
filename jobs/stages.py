"""Either operator as a stage in a PyFlink job of your own: tables in, a table of messages out."""

from collections.abc import Sequence
from typing import Any

import msgspec
from pyflink.common import Configuration
from pyflink.table import DataTypes, StreamTableEnvironment, Table
from pyflink.table.expressions import col

from densiflow.estimators.fusion.settings import FusionSettings
from densiflow.estimators.gleam.settings import GleamSettings
from densiflow.estimators.monitor.settings import AlertSettings
from densiflow.jobs import graph
from densiflow.jobs.decoding import by_shard
from densiflow.jobs.settings import block_options
from densiflow.jobs.stage_rows import feed_of
from densiflow.operators.decode import decoders
from densiflow.schemas.classify_job import ClassifyJob
from densiflow.schemas.density_job import DensityJob
from densiflow.schemas.job import Job

# A stage reads no topic and leaves checkpoints to your job, so these are never used.
_UNUSED = {"name": "unused", "kafka": {"bootstrap_servers": "unused"}, "state_dir": "unused"}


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
    value: str | list[str] | None = None,
    each: list[str] | None = None,
    key: str | list[str] | None = None,
    time: str | None = None,
    model: GleamSettings | None = None,
    forecast: bool = True,
    time_zone: str = "UTC",
    alerts: AlertSettings | None = None,
    outputs: Sequence[str] = ("alerts", "scores", "snapshots"),
    shards: int | None = None,
    expire_after_seconds: float | None = None,
    name: str = "density",
) -> Table:
    """Arguments name columns of `rows`, or are the job file's keys. `time` is a TIMESTAMP_LTZ.
    `name` names the state.

    The result's `output` is one of `outputs` or dead_letters, and its `message` is JSON.
    """
    job = _job(
        DensityJob,
        outputs,
        input={"topic": "input", "id": id, "value": value, "each": each, "key": key},
        model=model,
        forecast=forecast,
        time_zone=time_zone,
        alerts=alerts,
        shards=shards,
        expire_after_seconds=expire_after_seconds,
    )
    return _messages(job, name, tables, {"input": rows}, time)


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
    key: str | list[str] | None = None,
    model: FusionSettings | None = None,
    shards: int | None = None,
    expire_after_seconds: float | None = None,
    name: str = "classify",
) -> Table:
    """Arguments name columns of both tables, or are the job file's keys. `time` is a TIMESTAMP_LTZ
    with a watermark.

    The result's `output` is predictions, events or dead_letters, and its `message` is JSON.
    """
    job = _job(
        ClassifyJob,
        ("predictions", "events"),
        source={"topic": "source", "id": id, "key": key, "label": label},
        target={"topic": "target", "id": id, "key": key},
        features={"numeric": list(numeric), "categorical": list(categorical)},
        model=model,
        shards=shards,
        expire_after_seconds=expire_after_seconds,
    )
    return _messages(job, name, tables, {"source": source, "target": target}, time)


def _job(kind: type[Job], outputs: Sequence[str], **keys: Any) -> Job:
    """Checked as a job file is."""
    given = {name: value for name, value in keys.items() if value is not None}
    given["output"] = {name: name for name in (*outputs, "dead_letters")}
    return msgspec.convert(msgspec.to_builtins(_UNUSED | given), kind)


def _messages(
    job: Job,
    state_name: str,
    tables: StreamTableEnvironment,
    inputs: dict[str, Table],
    time: str | None,
) -> Table:
    feeds = {
        name: feed_of(inputs[name], name, decoder, time) for name, decoder in decoders(job).items()
    }
    streams = by_shard(job, tables, feeds)
    return graph.messages(job, tables, streams, f"densiflow-{state_name}").select(
        col("topic").alias("output"), col("payload").cast(DataTypes.STRING()).alias("message")
    )
