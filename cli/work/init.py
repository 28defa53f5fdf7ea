"""`densiflow init`: a job file from a sample of a file or a topic."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from densiflow.cli.options import as_flags
from densiflow.cli.work.features import Choices, check_label, find_features
from densiflow.cli.work.feed import check_topic_name
from densiflow.cli.work.summary import Skipped, Summary, listed
from densiflow.estimators.fusion.settings import FusionSettings
from densiflow.estimators.gleam.settings import DEFAULT_HALF_LIFE, GleamSettings
from densiflow.jobs.kafka.topics import Cluster
from densiflow.schemas import cells
from densiflow.schemas.codecs.codec import Codec
from densiflow.schemas.codecs.json import decode_json
from densiflow.schemas.codecs.registry import Registry
from densiflow.schemas.errors import UserError
from densiflow.schemas.inputs import SchemaRegistry
from densiflow.schemas.job_file import load_job
from densiflow.schemas.kafka_section import Kafka
from densiflow.schemas.mapping import Mapping, pluck
from densiflow.tables.blocks import BlockReader
from densiflow.tables.formats import STANDARD_STREAM, encode_row, open_table
from densiflow.tables.reading import Reading
from densiflow.tables.spelling import Spelling

_SAMPLE_PER_PARTITION = 1000
_MOST_SAMPLED = 10_000
# Leaves room in the job's name and its topics' names for what is added to them.
_NAME_LENGTH = 80
_PLAIN = re.compile(r"(?!(true|false|null|yes|no|on|off)$)[a-z_][\w.-]*", re.I | re.A)
_OFFERED = {
    GleamSettings: ("estimator", "half_life", "window", "outlier_rate"),
    FusionSettings: ("estimator", "source_window", "false_alarm_every"),
}
_EXAMPLES = {"half_life": DEFAULT_HALF_LIFE, "window": 10_000, "source_window": 2000}


@dataclass(frozen=True)
class Request:
    file: Path | None
    topic: str | None
    target_topic: str | None
    mapping: Mapping
    """With a label, the job is `classify`."""
    choices: Choices
    kafka: Kafka
    registry: SchemaRegistry | None


@dataclass(frozen=True)
class _Sample:
    spelling: Spelling
    topic: str
    is_avro: bool


def write_job_file(request: Request, reading: Reading, path: Path) -> Summary:
    if request.mapping.values and request.mapping.label:
        raise UserError("Give --value for a density job or --label for a classify job, not both.")
    if not request.mapping.label and (request.target_topic or request.choices != Choices()):
        raise UserError("Features and a target topic belong to a classify job. Give --label COL.")
    if path.exists() or path.is_symlink():
        raise UserError(f"{path} exists, and is not overwritten. Name another file with -o.")
    summary = Summary()
    with _sample(request, reading) as sample:
        draft = _Draft(request, sample, summary)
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


@contextmanager
def _sample(request: Request, reading: Reading) -> Iterator[_Sample]:
    for topic in filter(None, [request.topic, request.target_topic]):
        check_topic_name(topic)
    if request.file:
        stem = "input" if request.file == STANDARD_STREAM else request.file.name.partition(".")[0]
        with open_table(request.file, reading, request.mapping.paths) as table:
            yield _Sample(Spelling(table), request.topic or _as_name(stem), is_avro=False)
    elif request.topic:
        documents, is_avro = _latest_documents(request, request.topic)
        with TemporaryDirectory(prefix="densiflow-") as folder:
            path = Path(folder, "sample.jsonl")
            path.write_bytes(b"\n".join(map(encode_row, documents)))
            with open_table(path, reading) as table:
                table.name = f"the topic {request.topic!r}"
                yield _Sample(Spelling(table), request.topic, is_avro)
    else:
        raise UserError("Name what to sample: a FILE, or --topic NAME.")


def _latest_documents(request: Request, topic: str) -> tuple[list[Any], bool]:
    messages = Cluster(request.kafka).read(topic, last=_SAMPLE_PER_PARTITION)
    payloads = [value for m in islice(messages, _MOST_SAMPLED) if (value := m.value())]
    if not payloads:
        raise UserError(f"The topic {topic!r} has no records to sample. Name a FILE of its rows.")
    codec: Any = decode_json
    if is_avro := payloads[-1].startswith(b"\0"):
        if request.registry is None:
            raise UserError(f"The topic {topic!r} holds Avro. Give --schema-registry URL.")
        codec = Codec(Registry(request.registry))
    problems: cells.Problems = {}
    if not (documents := list(filter(None, codec(payloads, problems)))):
        reason = next(iter(problems.values()), "the record has no fields")
        raise UserError(f"No record of the topic {topic!r} can be read: {reason}.")
    return documents, is_avro


class _Draft:
    def __init__(self, request: Request, sample: _Sample, summary: Summary) -> None:
        self._request, self._sample, self._summary = request, sample, summary
        self._spelling = sample.spelling
        self._reader = BlockReader(sample.spelling, request.mapping)
        self._mapping = self._reader.mapping
        self._name = _as_name(sample.topic)
        self._target = request.target_topic or f"{self._name}-target"
        roles = self._reader.roles() | dict.fromkeys(self._mapping.values, "the value")
        self._found = find_features(sample.spelling, request.choices, roles)

    def lines(self) -> list[str]:
        is_classify = self._mapping.label is not None
        kind = "classify" if is_classify else "density"
        self._summary.add("Job", f"{kind}, on the topic {self._sample.topic!r}")
        return [
            "# `densiflow check` tries this file, and `densiflow run` runs it.",
            f"job: {kind}",
            _line(f"name: {_yaml(self._name)}", "No two running jobs may share a name."),
            *_section("kafka", self._request.kafka),
            *_section("schema_registry", self._request.registry),
            _line("state_dir: ./state", "Checkpoints and savepoints: a folder or a Flink URI."),
            _line(
                "# start: 2026-01-01T00:00:00Z", "Or latest. Unset: a first run reads everything."
            ),
            _line("# stop: end", "Finish at the topics' present end."),
            "",
            *(self._classify() if is_classify else self._density()),
            "",
            _line("# model:", "Remove the # from this line and from those that you change."),
            *_model_lines(FusionSettings if is_classify else GleamSettings),
        ]

    def next_steps(self, path: Path) -> Iterator[list[str]]:
        request, mapping = self._request, self._mapping
        if request.file:
            flags = ["--job", str(path)]
            flags += ["--key", *mapping.keys] if mapping.key else []
            flags += ["--time", self._reader.time.name] if self._reader.time else []
            flags += as_flags(self._spelling.table.reading)
            yield ["feed", str(request.file), "--topic", self._sample.topic, *flags]
            if mapping.label:
                yield ["feed", "TARGET_FILE", "--topic", self._target, *flags]
        yield ["run", str(path)]

    def _density(self) -> list[str]:
        table, others = self._spelling.table, self._found.numeric
        if not (values := self._mapping.values):
            if not others:
                raise UserError(
                    f"Found no number to score in {table.name}. Give --value COL, "
                    f"or --label COL to classify. Its columns: {listed(table.names, 60)}."
                )
            values, others = others[:1], others[1:]
            self._summary.add("Job", f"it scores {values[0]!r}; --value COL chooses another")
        self._try(replace(self._request.mapping, values=values))
        hint = f"Other numbers: {listed(others)}." if others else "A list gives more dimensions."
        return [
            "input:",
            *self._topic(self._sample.topic, "The records to score."),
            _line(f"  value: {_yaml(values[0] if len(values) == 1 else values)}", hint),
            *self._fields("One density for each. Unset: the Kafka key."),
            *self._outputs(scores="One for each record.", snapshots="Curve, modes and quantiles."),
        ]

    def _classify(self) -> list[str]:
        label, found = str(self._mapping.label), self._found
        check_label(self._spelling, label)
        found.features(self._spelling.table)
        self._try(
            replace(self._request.mapping, numeric=found.numeric, categorical=found.categorical)
        )
        found.describe(self._summary)
        fields = self._fields("One classifier for each. Unset: there is one.")
        return [
            "source:",
            *self._topic(self._sample.topic, "Labeled records."),
            f"  label: {_yaml(label)}",
            *fields,
            "target:",
            *self._topic(self._target, "The records to label. The topic must exist."),
            *fields,
            _line("features:", f"Left out: {'; '.join(found.reasons())}."),
            *_list("numeric", found.numeric),
            *_list("categorical", found.categorical),
            *self._outputs(predictions="One for each target record.", events="Drift and health."),
        ]

    def _try(self, mapping: Mapping) -> None:
        """Refuses fields under which every sampled record would be a dead letter."""
        table = self._spelling.table
        reader = BlockReader(self._spelling, mapping)
        block, letters = (reader.values if mapping.values else reader.features)(table.head)
        skipped = Skipped(self._spelling)
        skipped.add(letters, len(block))
        skipped.require_rows()
        skipped.describe(self._summary, "Sampled")

    def _topic(self, topic: str, comment: str) -> list[str]:
        wire_format = ["  format: avro"] if self._sample.is_avro else []
        return [_line(f"  topic: {_yaml(topic)}", comment), *wire_format]

    def _fields(self, key_comment: str) -> list[str]:
        left_out = self._found.left_out
        times = [name for name, reason in left_out.items() if reason == "a time"]
        ids = [name for name, reason in left_out.items() if reason == "an id"]
        offers = [
            ("key", self._mapping.key, self._found.categorical, key_comment),
            ("time", self._time(), times, "ISO text or an epoch. Unset: the Kafka timestamp."),
            ("id", self._mapping.id, ids, "Unset: topic:partition:offset."),
        ]
        return [
            _line(f"  {'' if chosen else '# '}{key}: {_yaml(chosen or [*likely, key][0])}", comment)
            for key, chosen, likely, comment in offers
        ]

    def _time(self) -> str | None:
        """The time field, if a job can read it. `feed` rewrites a time only in delimited text."""
        time, table = self._reader.time, self._spelling.table
        if time is None or table.delimiter:
            return time.name if time else None
        written = decode_json(list(map(table.head.record, range(len(table.head)))), {})
        as_job = cells.times(pluck(written, time.name), time.name, {})
        if (as_job == time.read(table.head, {})).mean() > 0.5:
            return time.name
        if self._request.file:
            return None  # It will be the Kafka timestamp.
        raise UserError(f"A job reads ISO times and epoch numbers, and {time.name!r} is neither.")

    def _outputs(self, **comments: str) -> list[str]:
        comments["dead_letters"] = "Each refused record, with the reason."
        return [
            _line("output:", "A run creates these topics."),
            *(
                _line(f"  {output}: {_yaml(self._name + '-' + output.replace('_', '-'))}", comment)
                for output, comment in comments.items()
            ),
        ]


def _as_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", text).strip("._-")[:_NAME_LENGTH] or "input"


def _yaml(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def _line(setting: str, comment: str) -> str:
    return f"{setting:38}  # {''.join(c if c.isprintable() else ' ' for c in comment)}"


def _list(key: str, names: list[str]) -> list[str]:
    return [f"  {key}:", *(f"    - {_yaml(name)}" for name in names)] if names else []


def _section(key: str, section: Any) -> list[str]:
    settings = msgspec.to_builtins(section) or {}
    lines = [f"  {name}: {_yaml(value)}" for name, value in settings.items() if value]
    return [f"{key}:", *lines] if lines else []


def _model_lines(struct: Any) -> Iterator[str]:
    for field in msgspec.structs.fields(struct):
        if field.name in _OFFERED[struct]:
            value = _EXAMPLES.get(field.name, field.default)
            yield _line(f"#   {field.name}: {value}", field.type.__metadata__[-1].description)
