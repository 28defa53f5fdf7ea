"""The keys that both jobs' files have."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta

from densiflow.schemas.inputs import Input, OutputFormat, SchemaRegistry
from densiflow.schemas.kafka_section import Kafka
from densiflow.schemas.messages import OUTPUTS
from densiflow.schemas.sections import Section, Setting, Topic, refuse_repeats


class Outputs(Section, frozen=True, kw_only=True):
    dead_letters: Topic
    format: OutputFormat = "json"

    @property
    def topics(self) -> dict[str, str]:
        """The topic of each output that is on."""
        return {name: topic for name in OUTPUTS if (topic := getattr(self, name, None))}


class BaseJob(Section, frozen=True, kw_only=True, tag_field="job"):
    name: Annotated[
        str,
        Meta(
            pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$(?!\n)",
            description="Names the state, the consumer group and the transactions. "
            "No two running jobs may share it.",
        ),
    ]
    kafka: Kafka
    state_dir: Annotated[
        str, Meta(min_length=1, description="A folder, or any URI that Flink knows.")
    ]
    schema_registry: SchemaRegistry | None = None
    start: Annotated[
        str, Meta(description="Where a job without state begins: earliest, latest or an ISO time.")
    ] = "earliest"
    stop: Annotated[
        Literal["never", "end"],
        Meta(description="`end` finishes at the topics' current end, and keeps the models."),
    ] = "never"
    load_model: Annotated[
        str | None, Meta(description="A `--save-model` file, for a job that starts afresh.")
    ] = None
    delivery: Literal["exactly_once", "at_least_once"] = "exactly_once"
    checkpoint_seconds: Annotated[float, Meta(ge=0.5, le=300)] = 5
    parallelism: Annotated[
        Annotated[int, Meta(ge=1)] | None, Meta(description="Unset: 1, or the cluster's default.")
    ] = None
    shards: Annotated[
        int, Meta(ge=1, le=4096, description="The most parallelism that the job can ever have.")
    ] = 16
    expire_after_seconds: Annotated[
        Annotated[float, Meta(ge=1, le=1e10)] | None,
        Meta(description="Forget a stream after this long without a record. Unset: never."),
    ] = None
    cache_mb: Annotated[
        float, Meta(ge=0, le=1e7, description="Models kept in memory by each parallel worker.")
    ] = 2048
    metrics_port: Annotated[
        Annotated[int, Meta(ge=1, le=65535)] | None,
        Meta(description="Where `densiflow run` serves Prometheus metrics."),
    ] = None
    flink: Annotated[dict[str, Setting], Meta(description="Flink options; these win.")] = {}

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def start_time(self) -> datetime | None:
        if self.start in ("earliest", "latest"):
            return None
        with suppress(ValueError):
            if (time := datetime.fromisoformat(self.start)).tzinfo:
                return time
        raise ValueError(
            "`start` is earliest, latest, or a time with its zone, as in 2026-03-01T00:00:00Z"
        )

    def _check(self, inputs: dict[str, Input], output: Outputs) -> None:
        read = [topic for source in inputs.values() for topic in source.topics]
        refuse_repeats([*read, *output.topics.values()], "topic")
        for source in inputs.values():
            for topic in (*read, *output.topics.values()):
                if source.topic_pattern and source.reads(topic):
                    raise ValueError(f"`topic_pattern` also matches the job's topic {topic!r}")
        formats = [source.format for source in inputs.values() if source.needs_registry]
        formats += [output.format] * (output.format != "json")
        if formats and self.schema_registry is None:
            raise ValueError(f"`format: {formats[0]}` needs a `schema_registry` section")
        if (self.parallelism or 1) > self.shards:
            raise ValueError(f"`parallelism` cannot be above `shards` ({self.shards})")
        _ = self.start_time
