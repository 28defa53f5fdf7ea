"""`densiflow init`: a job file from a sample of a file or a topic."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from densiflow.cli.options import as_flags
from densiflow.cli.work.features import Choices, check_label, find_features
from densiflow.cli.work.feed import check_topic_name
from densiflow.cli.work.init_sample import TopicSample, sample_topics
from densiflow.cli.work.summary import Skipped, Summary, listed
from densiflow.cli.work.yaml_lines import block_list, inline, line, one_or_list, section
from densiflow.estimators.fusion.settings import FusionSettings
from densiflow.estimators.gleam.settings import DEFAULT_HALF_LIFE, GleamSettings
from densiflow.jobs.kafka.topics import Cluster
from densiflow.schemas.density_job import Alerts
from densiflow.schemas.errors import UserError
from densiflow.schemas.inputs import SchemaRegistry, as_list
from densiflow.schemas.job_file import load_job
from densiflow.schemas.kafka_section import Kafka
from densiflow.schemas.mapping import Mapping
from densiflow.tables.blocks import BlockReader
from densiflow.tables.formats import STANDARD_STREAM, open_table
from densiflow.tables.reading import Reading
from densiflow.tables.table import Table

# Leaves room in the job's name and its topics' names for what is added to them.
_NAME_LENGTH = 80
_OFFERED = {
    Alerts: ("false_alarm_every", "side"),
    GleamSettings: ("estimator", "half_life", "window", "outlier_rate"),
    FusionSettings: ("estimator", "source_window", "false_alarm_every"),
}
_EXAMPLES = {"half_life": DEFAULT_HALF_LIFE, "window": 10_000, "source_window": 2000}


@dataclass(frozen=True)
class Request:
    files: list[Path]
    topics: list[str]
    target_topics: list[str]
    mapping: Mapping
    """With a label, the job is `classify`."""
    choices: Choices
    kafka: Kafka
    registry: SchemaRegistry | None


def write_job_file(request: Request, reading: Reading, path: Path) -> Summary:
    _check(request, path)
    sample, paths = None, request.mapping.paths
    if not request.files:
        sample = sample_topics(Cluster(request.kafka), request.topics, request.registry)
        if sample is None:
            raise UserError(
                f"The topic {request.topics[0]!r} has no records to sample. "
                "Name a FILE of its rows."
            )
    summary = Summary()
    opened = (
        sample.as_table(reading, paths) if sample else open_table(request.files, reading, paths)
    )
    with opened as table:
        draft = _Draft(request, table, sample, summary)
        text = "\n".join(draft.lines()) + "\n"
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None
    try:
        load_job(path)
    except UserError:
        path.unlink()
        raise
    summary.add("Wrote", str(path))
    for command in draft.next_steps(path):
        summary.add("Next", shlex.join(["densiflow", *command]))
    return summary


def _check(request: Request, path: Path) -> None:
    mapping = request.mapping
    if sum(map(bool, (mapping.values, mapping.each, mapping.label))) > 1:
        raise UserError(
            "Give one of --value or --each for a density job, or --label for a classify job."
        )
    if not mapping.label and (request.target_topics or request.choices != Choices()):
        raise UserError("Features and a target topic belong to a classify job. Give --label COL.")
    if not (request.files or request.topics):
        raise UserError("Name what to sample: a FILE, or --topic NAME.")
    if path.exists() or path.is_symlink():
        raise UserError(f"{path} exists, and is not overwritten. Name another file with -o.")
    for topic in (*request.topics, *request.target_topics):
        check_topic_name(topic)


class _Draft:
    """`sample` is None if `table` is of files."""

    def __init__(
        self, request: Request, table: Table, sample: TopicSample | None, summary: Summary
    ) -> None:
        self._request, self._table, self._sample, self._summary = request, table, sample, summary
        self._reader = reader = BlockReader(table, request.mapping)
        self._mapping = mapping = replace(
            reader.mapping, time=reader.time.name if reader.time else None
        )
        self._topics = request.topics or [_topic_for(request.files[0])]
        self._name = _as_name(self._topics[0])
        self._targets = request.target_topics or [f"{self._name}-target"]
        roles = reader.roles() | dict.fromkeys([*mapping.values, *mapping.each], "the value")
        self._found = find_features(table, request.choices, roles)

    def lines(self) -> list[str]:
        is_classify = self._mapping.label is not None
        kind = "classify" if is_classify else "density"
        wire_format = f", as {self._sample.format}" if self._sample else ""
        self._summary.add("Job", f"{kind}, on {listed(map(repr, self._topics))}{wire_format}")
        return [
            "# `densiflow check` tries this file, and `densiflow run` runs it.",
            f"job: {kind}",
            line(f"name: {inline(self._name)}", "No two running jobs may share a name."),
            *section("kafka", self._request.kafka),
            *section("schema_registry", self._request.registry),
            line("state_dir: ./state", "Checkpoints and savepoints: a folder or a Flink URI."),
            line(
                "# start: 2026-01-01T00:00:00Z", "Or latest. Unset: a first run reads everything."
            ),
            line("# stop: end", "Finish at the topics' present end."),
            "",
            *(self._classify() if is_classify else self._density()),
            "",
            *_offered("model", FusionSettings if is_classify else GleamSettings),
        ]

    def next_steps(self, path: Path) -> Iterator[list[str]]:
        mapping = self._mapping
        if files := self._request.files:
            flags = ["--job", str(path)]
            flags += [part for key in mapping.keys for part in ("--key", key)]
            flags += ["--time", mapping.time] if mapping.time else []
            flags += as_flags(self._table.reading)
            yield ["feed", *map(str, files), "--topic", self._topics[0], *flags]
            if mapping.label:
                yield ["feed", "TARGET_FILE", "--topic", self._targets[0], *flags]
        yield ["run", str(path)]

    def _density(self) -> list[str]:
        table, others, mapping = self._table, self._found.numeric, self._mapping
        if not mapping.is_density:
            if not others:
                raise UserError(
                    f"Found no number to score in {table.name}. Give --value COL, "
                    f"or --label COL to classify. Its columns: {listed(table.names, 60)}."
                )
            others = sorted(others, key=self._unlikeliness)
            mapping, others = replace(mapping, values=others[:1]), others[1:]
            self._summary.add(
                "Job", f"it scores {mapping.values[0]!r}; --value COL or --each COL chooses others"
            )
        one_stream = self._try(mapping) and not mapping.key
        hint = f"Other numbers: {listed(others)}." if others else "A list gives more dimensions."
        return [
            "input:",
            *_topics(self._topics, self._sample, "The records to score."),
            line(f"  each: {inline(mapping.each)}", "A stream for each of these fields.")
            if mapping.each
            else line(f"  value: {one_or_list(mapping.values)}", hint),
            *[line("  one_stream: true", "The Kafka keys are ids, and name no streams.")]
            * one_stream,
            *self._fields(
                "In place of `one_stream`: a stream for each."
                if one_stream
                else "A stream for each. Unset: the Kafka key."
            ),
            *self._outputs(
                alerts="When an incident opens, and when it closes.",
                scores="One for each value. The job is quicker without.",
                snapshots="Curve, modes and quantiles.",
            ),
            line("# time_zone: Europe/Berlin", "Of the streams' days and weeks. Unset: UTC."),
            "",
            *_offered("alerts", Alerts),
        ]

    def _unlikeliness(self, name: str) -> tuple[bool, bool]:
        """Of a numeric column being the one to score."""
        return name.strip("_").lower() != "value", len(set(self._table.sample(name))) <= 2

    def _classify(self) -> list[str]:
        label, found = str(self._mapping.label), self._found
        check_label(self._table, label)
        found.features(self._table)
        self._try(replace(self._mapping, numeric=found.numeric, categorical=found.categorical))
        found.describe(self._summary)
        fields = self._fields("One classifier for each. Unset: there is one.")
        target = self._sample
        if target and set(self._targets) <= set(target.cluster.partitions):
            target = sample_topics(target.cluster, self._targets, self._request.registry) or target
        return [
            "source:",
            *_topics(self._topics, self._sample, "Labeled records."),
            f"  label: {inline(label)}",
            *fields,
            "target:",
            *_topics(self._targets, target, "The records to label. The topic must exist."),
            *fields,
            line("features:", f"Left out: {'; '.join(found.reasons())}."),
            *block_list("numeric", found.numeric),
            *block_list("categorical", found.categorical),
            *self._outputs(predictions="One for each target record.", events="Drift and health."),
        ]

    def _try(self, mapping: Mapping) -> bool:
        """Refuses fields under which every sampled record would be a dead letter. Returns whether
        nearly each record would be a stream of its own."""
        reader = BlockReader(self._table, replace(mapping, time=self._request.mapping.time))
        block, letters = (reader.values if mapping.is_density else reader.features)(
            self._table.head
        )
        skipped = Skipped(self._table)
        skipped.add(letters, len(block))
        skipped.require_rows()
        skipped.describe(self._summary, "Sampled")
        if self._sample is None:
            return False
        self._sample.require_fit(mapping)
        if not self._sample.streams_are_ids(mapping):
            return False
        if mapping.key:
            why = f"{listed(mapping.keys)} hardly ever repeats, so no model would leave its warm-up"
            self._summary.add("Warning", why)
        else:
            why = "the Kafka keys hardly ever repeat, so all records are one stream; see --key"
            self._summary.add("Streams", why)
        return True

    def _fields(self, key_comment: str) -> list[str]:
        left_out, mapping = self._found.left_out, self._mapping
        times = [name for name, reason in left_out.items() if reason == "a time"]
        ids = [name for name, reason in left_out.items() if reason == "an id"]
        offers = [
            ("key", mapping.keys, self._found.categorical, key_comment),
            (
                "time",
                as_list(mapping.time),
                times,
                "ISO text or an epoch. Unset: the Kafka timestamp.",
            ),
            ("id", as_list(mapping.id), ids, "Unset: topic:partition:offset."),
        ]
        return [
            line(
                f"  {'' if chosen else '# '}{key}: {one_or_list(chosen or [*likely, key][:1])}",
                comment,
            )
            for key, chosen, likely, comment in offers
        ]

    def _outputs(self, **comments: str) -> list[str]:
        comments["dead_letters"] = "Each refused record, with the reason."
        return [
            line("output:", "A run creates these topics."),
            *(
                line(f"  {output}: {inline(self._name + '-' + output.replace('_', '-'))}", comment)
                for output, comment in comments.items()
            ),
        ]


def _topic_for(file: Path) -> str:
    return _as_name("input" if file == STANDARD_STREAM else file.name.partition(".")[0])


def _topics(topics: list[str], sample: TopicSample | None, comment: str) -> list[str]:
    wire_format = [f"  format: {sample.format}"] if sample and sample.format != "json" else []
    return [line(f"  topic: {one_or_list(topics)}", comment), *wire_format]


def _as_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", text).strip("._-")[:_NAME_LENGTH] or "input"


def _offered(key: str, struct: Any) -> Iterator[str]:
    yield line(f"# {key}:", "Remove the # from this line and from those that you change.")
    for field in msgspec.structs.fields(struct):
        if field.name in _OFFERED[struct]:
            value = _EXAMPLES.get(field.name, field.default)
            yield line(f"#   {field.name}: {value}", field.type.__metadata__[-1].description)
