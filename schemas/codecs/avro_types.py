"""A registered Avro schema, reduced to what reading its records needs.

Defaults are dropped, and a logical type that makes no sense is ignored. Confluent's reader checks
neither, so topics have both.
"""

import json
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import UUID

from densiflow.schemas.codecs import logical
from densiflow.schemas.codecs.registry import Registered

# The logical type of whatever has a `convert`.
CONVERTED = "densiflow"
PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
_TIME_UNITS = {
    "date": logical.DAY,
    "timestamp-millis": logical.MILLISECOND,
    "timestamp-micros": logical.MICROSECOND,
    "timestamp-nanos": logical.NANOSECOND,
}


class AvroTypes:
    """A type is a list for a union, or a dict. A named type is one dict wherever it is used, even
    within itself."""

    def __init__(self, registered: Registered) -> None:
        self._named: dict[str, Any] = {}
        for text in registered.references.values():
            self._reduced(json.loads(text), "")
        self.root = self._reduced(json.loads(registered.text), "")

    def _reduced(self, schema: Any, namespace: str) -> Any:
        if isinstance(schema, list):
            return [self._reduced(branch, namespace) for branch in schema]
        schema = schema if isinstance(schema, dict) else {"type": schema}
        kind = schema["type"]
        reduced: dict[str, Any] = {"type": "record" if kind == "error" else kind}
        if kind in ("record", "error", "enum", "fixed"):
            name = _full_name(schema["name"], schema.get("namespace", namespace) or "")
            self._named[name] = reduced
            # Any name will do for a reader, and this one is valid and has no twin.
            reduced["name"] = f"type{id(reduced)}"
            namespace = name.rpartition(".")[0]
        match kind:
            case "record" | "error":
                reduced["fields"] = [
                    {"name": str(field["name"]), "type": self._reduced(field["type"], namespace)}
                    for field in schema["fields"]
                ]
            case "enum":
                reduced["symbols"] = [str(symbol) for symbol in schema["symbols"]]
            case "fixed":
                reduced["size"] = range(2**31).index(int(schema["size"]))
            case "array" | "map":
                inner = "items" if kind == "array" else "values"
                reduced[inner] = self._reduced(schema[inner], namespace)
            case str() if kind not in PRIMITIVES:
                return self._named.get(_full_name(kind, namespace)) or self._named[kind]
            case dict() | list():
                return self._reduced(kind, namespace)
        if convert := _conversion(schema):
            reduced |= {"logicalType": CONVERTED, "convert": convert}
        return reduced


def _full_name(name: str, namespace: str) -> str:
    return name if "." in name or not namespace else f"{namespace}.{name}"


def _conversion(schema: dict[str, Any]) -> logical.Conversion | None:
    kind, meaning = schema["type"], str(schema.get("logicalType"))
    if kind in ("bytes", "fixed") and meaning == "decimal":
        return partial(logical.decimal, schema.get("scale", 0))
    if kind in ("int", "long") and (unit := _TIME_UNITS.get(meaning.removeprefix("local-"))):
        return logical.Time(unit)
    if kind in ("string", "fixed") and meaning == "uuid":
        return _uuid
    return logical.connect_conversion(schema.get("connect.name"), schema.get("connect.parameters"))


def _uuid(value: str | bytes) -> str | bytes:
    with suppress(ValueError):
        return str(UUID(value) if isinstance(value, str) else UUID(bytes=value))
    return value


def spelled_out(avro_type: Any, defined: set[str]) -> Any:
    """As a schema: a named type is defined at its first use, and named after that."""
    if isinstance(avro_type, list):
        return [spelled_out(branch, defined) for branch in avro_type]
    if (name := avro_type.get("name")) in defined:
        return name
    if name:
        defined.add(name)
    schema = dict(avro_type)
    for inner in {"items", "values"} & schema.keys():
        schema[inner] = spelled_out(schema[inner], defined)
    if "fields" in schema:
        schema["fields"] = [f | {"type": spelled_out(f["type"], defined)} for f in schema["fields"]]
    if "symbols" in schema:  # They too need not be valid names.
        symbols = {f"s{index}": symbol for index, symbol in enumerate(schema["symbols"])}
        schema |= {"symbols": list(symbols), "logicalType": CONVERTED, "convert": symbols.get}
    return schema
