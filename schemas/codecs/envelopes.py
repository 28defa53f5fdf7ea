"""The rows inside Kafka Connect's JSON envelope and Debezium's change events."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

import msgspec

from densiflow.schemas.cells import Problems
from densiflow.schemas.codecs.json import Document
from densiflow.schemas.codecs.logical import Conversion, connect_conversion, of_fields, of_items

# Every envelope has one of these fields, and it holds an object or null.
MARKS = ("schema", "before")
# What a record that is a bare number or list calls it.
BARE_VALUE = "value"
_CHANGE_EVENT = frozenset({"before", "after", "op", "source"})
_ROWLESS = {"d": "a delete", "t": "a truncation", "m": "a message"}


def unwrap(document: Document, paths: Iterable[str] = ()) -> Document:
    """The row in a JSON document, with its decimals as numbers and its times as ISO text.

    A document in no envelope is returned as it is. A field of the envelope is kept if one of
    `paths` leads into it, as `source.ts_ms` or `payload.amount` do. Raises ValueError with the
    reason for an envelope that holds no row.
    """
    match document:
        case {"schema": {"type": str()} | None as schema, "payload": payload} if len(document) == 2:
            if payload is None:
                raise ValueError("the record is a tombstone: its envelope has no payload")
            if convert := _conversion_of(msgspec.json.encode(schema)):
                payload = convert(payload)
            row = (
                changed_row(payload, paths) if isinstance(payload, dict) else {BARE_VALUE: payload}
            )
            return _with_envelope(row, {"schema": schema, "payload": payload}, paths)
    return changed_row(document, paths)


def changed_row(document: Document, paths: Iterable[str] = ()) -> Document:
    """As `unwrap`, for a change event alone."""
    if not is_change_event(document.keys()) or not all(
        isinstance(document[name], dict | None) for name in ("before", "after")
    ):
        return document
    if reason := _why_rowless(document["op"]):
        raise ValueError(reason)
    return _with_envelope(document["after"] or {}, document, paths)


def is_change_event(fields: Collection[str]) -> bool:
    return all(name in fields for name in _CHANGE_EVENT)


def path_in_event(path: str, row_fields: Collection[str]) -> str:
    """Where a change event keeps what `changed_row` has at `path`."""
    return f"after.{path}" if path in row_fields or _root(path) in row_fields else path


def refuse_rowless(operations: Iterable[Any], problems: Problems) -> None:
    for row, operation in enumerate(operations):
        if reason := _why_rowless(operation):
            problems.setdefault(row, reason)


def _why_rowless(operation: Any) -> str | None:
    kind = isinstance(operation, str) and _ROWLESS.get(operation)
    return f"the record is a change event with no row: {kind}" if kind else None


def _with_envelope(row: Document, envelope: Document, paths: Iterable[str]) -> Document:
    return {name: envelope[name] for name in map(_root, paths) if name in envelope} | row


def _root(path: str) -> str:
    return path.partition(".")[0]


@lru_cache(maxsize=64)
def _conversion_of(schema: bytes) -> Conversion | None:
    """Every record repeats its schema."""
    return _conversion(msgspec.json.decode(schema))


def _conversion(schema: Any) -> Conversion | None:
    if not isinstance(schema, dict):
        return None
    if named := connect_conversion(schema.get("name"), schema.get("parameters")):
        return named
    if isinstance(fields := schema.get("fields"), list):
        return of_fields({str(f.get("field")): _conversion(f) for f in fields if type(f) is dict})
    return of_items(_conversion(schema.get("items") or schema.get("values")))
