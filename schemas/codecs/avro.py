"""Messages as Avro, in Confluent's wire format."""

import io
from collections.abc import Callable
from typing import Any

import fastavro
import msgspec
from msgspec import inspect

from densiflow.schemas.messages import Message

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


def frame(schema_id: int) -> bytes:
    return b"\0" + schema_id.to_bytes(4, "big")


def avro_encoder(message: type[Message], schema_id: int) -> Callable[[Message], bytes]:
    schema = fastavro.parse_schema(avro_schema(message))
    header = frame(schema_id)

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
