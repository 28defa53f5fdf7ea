"""Avro in Confluent's wire format: a zero byte, the schema's id in four, then the record."""

import io
import json
from collections.abc import Callable
from functools import partial
from typing import Any

import fastavro
import msgspec
from msgspec import inspect

from densiflow.schemas.cells import Problems
from densiflow.schemas.codecs.json import Document, decode_one
from densiflow.schemas.codecs.registry import Registry
from densiflow.schemas.messages import Message

_HEADER_BYTES = 5
_MAX_CACHED_SCHEMAS = 1000
_PRIMITIVES: dict[type[inspect.Type], str] = {
    inspect.NoneType: "null",
    inspect.BoolType: "boolean",
    inspect.IntType: "long",
    inspect.FloatType: "double",
    inspect.StrType: "string",
    inspect.BytesType: "bytes",
}
_EMPTY: dict[str, Any] = {
    "null": None,
    "boolean": False,
    "long": 0,
    "double": 0.0,
    "string": "",
    "bytes": "",
    "array": [],
    "map": {},
}


class AvroDecoder:
    """Reads each record with the schema that it was written with."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._schemas: dict[int, Any] = {}

    def __call__(self, payloads: list[Any], problems: Problems) -> list[Document]:
        unknown: set[int] = set()  # Asked for again in the next batch: it may be there by then.
        decode = partial(self._decode, unknown=unknown)
        return [decode_one(payloads, row, problems, decode) for row in range(len(payloads))]

    def _decode(self, payload: bytes, unknown: set[int]) -> Document:
        if len(payload) < _HEADER_BYTES or payload[0] != 0:
            raise ValueError("the record is not Avro in Confluent's wire format")
        schema_id = int.from_bytes(payload[1:_HEADER_BYTES], "big")
        if schema_id not in self._schemas and schema_id not in unknown:
            self._fetch(schema_id)
        if schema_id not in self._schemas:
            unknown.add(schema_id)
            raise ValueError(f"the registry has no Avro schema with the id {schema_id}")
        body = io.BytesIO(payload[_HEADER_BYTES:])
        try:
            document = fastavro.schemaless_reader(body, self._schemas[schema_id], None)
        except Exception as error:  # Damaged bytes raise errors of many types.
            raise ValueError(f"the record does not fit its Avro schema: {error!r}") from None
        if body.read(1) or not isinstance(document, dict):
            raise ValueError("the record is not exactly one Avro record")
        return document

    def _fetch(self, schema_id: int) -> None:
        entry = self._registry.schema(schema_id) if schema_id < 2**31 else None
        if entry and entry.get("schemaType", "AVRO") == "AVRO":
            if len(self._schemas) >= _MAX_CACHED_SCHEMAS:
                self._schemas.clear()
            self._schemas[schema_id] = self._parse(entry, {}, set())

    def _parse(self, entry: dict[str, Any], named: dict[str, Any], seen: set[str]) -> Any:
        for reference in entry.get("references") or []:
            if reference["name"] not in seen:
                seen.add(reference["name"])
                referred = self._registry.version(reference["subject"], reference["version"])
                self._parse(referred, named, seen)
        return fastavro.parse_schema(json.loads(entry["schema"]), named)


def avro_encoder(message: type[Message], schema_id: int) -> Callable[[Message], bytes]:
    schema = fastavro.parse_schema(avro_schema(message))
    header = b"\0" + schema_id.to_bytes(4, "big")

    def encode(item: Message) -> bytes:
        body = io.BytesIO()
        fastavro.schemaless_writer(body, schema, msgspec.to_builtins(item, builtin_types=[bytes]))
        return header + body.getvalue()

    return encode


def avro_schema(message: type[Any]) -> dict[str, Any]:
    """The Avro schema with the same fields as a message's JSON."""
    return dict(_avro_type(inspect.type_info(message), {}), namespace="densiflow")


def _avro_field(field: inspect.Field, defined: dict[str, Any]) -> dict[str, Any]:
    """Each has a default, so that a registry takes a schema with new fields as compatible."""
    avro_type = _avro_type(field.type, defined)
    # A union's default is of its first type.
    first = avro_type[0] if isinstance(avro_type, list) else avro_type
    declared = first != "null" and isinstance(field.default, str | int | float)
    default = field.default if declared else _empty(first, defined)
    return {"name": field.name, "type": avro_type, "default": default}


def _empty(avro_type: Any, defined: dict[str, Any]) -> Any:
    avro_type = defined.get(avro_type, avro_type) if isinstance(avro_type, str) else avro_type
    if isinstance(avro_type, dict) and avro_type["type"] == "record":
        return {field["name"]: field["default"] for field in avro_type["fields"]}
    return _EMPTY[avro_type if isinstance(avro_type, str) else avro_type["type"]]


def _avro_type(kind: inspect.Type, defined: dict[str, Any]) -> Any:
    match kind:
        case inspect.Metadata():
            return _avro_type(kind.type, defined)
        case inspect.LiteralType():
            # Not an enum, so that a new value does not break old readers.
            return "string" if isinstance(kind.values[0], str) else "long"
        case inspect.UnionType():
            types = [_avro_type(option, defined) for option in kind.types]
            flat = [t for option in types for t in (option if type(option) is list else [option])]
            return sorted(flat, key=lambda option: option != "null")
        case inspect.ListType():
            return {"type": "array", "items": _avro_type(kind.item_type, defined)}
        case inspect.TupleType():
            return {"type": "array", "items": _avro_type(kind.item_types[0], defined)}
        case inspect.DictType():
            return {"type": "map", "values": _avro_type(kind.value_type, defined)}
        case inspect.StructType():
            name = kind.cls.__name__
            if name in defined:
                return name
            fields = [_avro_field(field, defined) for field in kind.fields]
            defined[name] = {"type": "record", "name": name, "fields": fields}
            return defined[name]
    return _PRIMITIVES[type(kind)]
