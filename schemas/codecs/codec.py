"""An input's records as documents or as columns: plain JSON, or any format in Confluent's framing.

That framing is a zero byte and the schema's id in four bytes, or a one and its GUID in sixteen,
and then the record. A producer may put it in a header instead.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from densiflow.schemas.block import Indexes, Objects, objects, rows_by_value, same
from densiflow.schemas.cells import Column, Problems
from densiflow.schemas.codecs.json import Document, size_fault
from densiflow.schemas.codecs.json_fields import JsonReader
from densiflow.schemas.codecs.json_schema import json_schema_conversion
from densiflow.schemas.codecs.reader import Fields, Reader, by_prefix
from densiflow.schemas.codecs.registry import NoSchemaError, Registered, Registry
from densiflow.schemas.limits import MAX_MESSAGE_BYTES

SCHEMA_ID_HEADER = "__value_schema_id"
_ID_FRAME, _GUID_FRAME = 5, 17
# By a record's first byte.
_FRAME_LENGTHS = (_ID_FRAME, _GUID_FRAME, *[0] * 254)
_UNFRAMED = b"\xff"
_MAX_CACHED_SCHEMAS = 1000

# Parts records that share a schema by the reader of each, since a Protobuf file has many messages.
Split = Callable[[list[bytes]], Iterator[tuple[Indexes, Reader | str, list[bytes]]]]


class Origins(NamedTuple):
    topics: Objects
    headers: Objects
    """`SCHEMA_ID_HEADER`, where a record has it."""


class _Group(NamedTuple):
    rows: Indexes
    reader: Reader
    bodies: list[Any]


class Codec:
    """With a registry, each record is read by the schema that it was written with.

    Nothing in a record or its schema raises: the record is refused, with its reason in `problems`.
    """

    def __init__(self, registry: Registry | None = None) -> None:
        self._registry = registry
        self._splits: dict[tuple[str | None, bytes], Split | str] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_splits": {}}

    def __call__(
        self,
        payloads: list[Any],
        problems: Problems,
        origins: Origins | None = None,
        paths: Sequence[str] = (),
    ) -> list[Document]:
        """One document per payload, with what `paths` name of its envelope. A refused one is {}."""
        documents = objects({} for _ in payloads)
        for rows, reader, bodies in self._groups(payloads, origins, problems):
            refused: Problems = {}
            documents[rows] = objects(reader.documents(bodies, paths, refused))
            _note(problems, rows, refused)
        return list(documents)

    def fields(
        self,
        payloads: list[Any],
        problems: Problems,
        origins: Origins | None,
        paths: Sequence[str],
    ) -> Fields:
        parts = []
        for rows, reader, bodies in self._groups(payloads, origins, problems):
            refused: Problems = {}
            parts.append((rows, reader.fields(bodies, paths, refused)))
            _note(problems, rows, refused)
            if len(rows) == len(payloads):
                return parts[0][1]
        return lambda path, as_time=False: _merged(
            [(rows, fields(path, as_time)) for rows, fields in parts], len(payloads)
        )

    def formats(self, payloads: list[Any], origins: Origins) -> Objects:
        """Each record's format as a job file names it, or None."""
        formats = same(None, len(payloads))
        for rows, reader, _ in self._groups(payloads, origins, {}):
            formats[rows] = reader.format
        return formats

    def _groups(
        self, payloads: list[Any], origins: Origins | None, problems: Problems
    ) -> Iterator[_Group]:
        count = len(payloads)
        if self._registry is None:
            yield _Group(np.arange(count), JsonReader(), payloads)
            return
        topics, headers = origins or (same(None, count), same(None, count))
        records = _framed(payloads, headers.tolist(), problems)
        for topic, of_topic in rows_by_value(topics).items():
            some = records if len(of_topic) == count else objects(records)[of_topic].tolist()
            for frame, inner, bodies in by_prefix(some, _frame):
                yield from self._of_frame(topic, frame, of_topic[inner], bodies, problems)

    def _of_frame(
        self,
        topic: str | None,
        frame: bytes,
        rows: Indexes,
        bodies: list[bytes],
        problems: Problems,
    ) -> Iterator[_Group]:
        split = self._split(topic, frame)
        parts = [(np.arange(len(rows)), split, bodies)] if isinstance(split, str) else split(bodies)
        for inner, reader, some in parts:
            if isinstance(reader, str):
                _note(problems, rows, dict.fromkeys(inner.tolist(), reader))
            else:
                yield _Group(rows[inner], reader, some)

    def _split(self, topic: str | None, frame: bytes) -> Split | str:
        """Or the reason why records with this frame cannot be read."""
        if not frame or self._registry is None or len(frame) < _FRAME_LENGTHS[frame[0]]:
            return "the record does not start with a schema id, as Confluent's wire format does"
        if (topic, frame) not in self._splits:
            schema_id = (
                UUID(bytes=frame[1:]) if frame[0] else int.from_bytes(frame[1:], signed=True)
            )
            try:
                registered = self._registry.schema(schema_id, topic)
            except NoSchemaError as error:
                return str(error)  # Asked for again in the next batch: it may be there by then.
            if len(self._splits) >= _MAX_CACHED_SCHEMAS:
                self._splits.clear()
            self._splits[topic, frame] = _split_by(registered, schema_id)
        return self._splits[topic, frame]


def is_framed(payload: bytes, header: bytes | None) -> bool:
    return bool(_FRAME_LENGTHS[(header or payload or _UNFRAMED)[0]])


def _frame(record: bytes) -> bytes:
    return record[: _FRAME_LENGTHS[record[0]]]


def _framed(payloads: list[Any], headers: list[Any], problems: Problems) -> list[bytes]:
    """Each record with its frame in front. None of them is empty."""
    if (
        not any(headers)
        and all(payloads)
        and max(map(len, payloads), default=0) <= MAX_MESSAGE_BYTES
    ):
        return payloads
    records = []
    for row, (header, payload) in enumerate(zip(headers, payloads, strict=True)):
        if fault := size_fault(payload):
            problems.setdefault(row, fault)
        records.append((not fault and (header or b"") + payload) or _UNFRAMED)
    return records


def _split_by(registered: Registered, schema_id: int | UUID) -> Split | str:
    # Imported here, since numba and Protobuf take a second to load. A failure to load is no fault
    # of the schema's.
    if registered.kind == "PROTOBUF":
        from densiflow.schemas.codecs.protobuf import ProtobufFile
    elif registered.kind == "AVRO":
        from densiflow.schemas.codecs.avro_reader import AvroReader
    reader: Reader
    try:
        match registered.kind:
            case "PROTOBUF":
                return ProtobufFile(registered).split
            case "AVRO":
                reader = AvroReader(registered)
            case "JSON":
                reader = JsonReader(json_schema_conversion(registered), "json_schema")
            case kind:
                return f"the schema with the id {schema_id} is of the unknown type {kind}"
    except Exception as error:  # A schema can be wrong in any way.
        return f"the schema with the id {schema_id} cannot be used: {error!r}"
    return lambda bodies: iter([(np.arange(len(bodies)), reader, bodies)])


def _note(problems: Problems, rows: Indexes, refused: Problems) -> None:
    for index, reason in refused.items():
        problems.setdefault(int(rows[index]), reason)


def _merged(parts: list[tuple[Indexes, Column]], count: int) -> Column:
    if parts and all(isinstance(column, np.ndarray) for _, column in parts):
        times = np.full(count, np.nan)
        for rows, column in parts:
            times[rows] = column
        return times
    cells = same(None, count)
    for rows, column in parts:
        if isinstance(column, np.ndarray):
            column = column.round().astype("datetime64[ms]").tolist()
        cells[rows] = objects(column)
    return list(cells)
