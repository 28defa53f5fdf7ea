"""Writes messages as JSON lines, or flattened as CSV, TSV or Parquet."""

from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any, Protocol

import msgspec
import pyarrow as pa
from msgspec import inspect as types
from pyarrow import compute as pc
from pyarrow import csv as arrow_csv

from densiflow.schemas.errors import UserError

_JSON_LINES = (".jsonl", ".ndjson", ".json")
_DELIMITERS = {".csv": ",", ".tsv": "\t"}
# What a spreadsheet would run. A number with a sign is no formula.
_FORMULA = r"^(\s*[=@\t\r]|\s*[-+].*[^\d.,])"
_ARROW_TYPES: dict[type, Any] = {
    types.FloatType: pa.float64(),
    types.IntType: pa.int64(),
    types.BoolType: pa.bool_(),
}
# Few enough for their bytes to stay in the processor's cache.
_LINES_AT_ONCE = 500
_json = msgspec.json.Encoder()


@dataclass
class Shape:
    """What a table's columns depend on, beside the message's type."""

    types: dict[str, Any] = field(default_factory=dict)
    """The Arrow type of each field that can have several."""
    spread: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The fields that become a column per item, with those columns' names and types."""


class Writer(Protocol):
    def write(self, messages: list[Any]) -> None: ...
    def close(self) -> None: ...


def extension(path: Path) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in (*_JSON_LINES, *_DELIMITERS, ".parquet"):
        raise UserError(
            f"{path} must end in .jsonl, .csv, .tsv or .parquet, which sets its format."
        )
    return suffix


def open_writer(stream: Any, suffix: str, message: type, shape: Shape) -> Writer:
    return _JsonLines(stream) if suffix in _JSON_LINES else _Flat(stream, suffix, message, shape)


class _JsonLines:
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, messages: list[Any]) -> None:
        for start in range(0, len(messages), _LINES_AT_ONCE):
            self._stream.write(_json.encode_lines(messages[start : start + _LINES_AT_ONCE]))

    def close(self) -> None:
        self._stream.flush()


class _Flat:
    """A field that holds a list or an object, and is not spread, is written as JSON text."""

    def __init__(self, stream: Any, suffix: str, message: type, shape: Shape) -> None:
        self._is_text = suffix in _DELIMITERS
        self._columns: list[tuple[str, Any, Callable[[Any], Any]]] = []
        info = types.type_info(message)
        assert isinstance(info, types.StructType)
        for part in info.fields:
            if part.name in shape.spread:
                for place, (name, kind) in enumerate(shape.spread[part.name].items()):
                    self._columns.append((f"{part.name}.{name}", kind, _item(part.name, place)))
            else:
                kind = shape.types.get(part.name, _arrow_type(part.name, part.type))
                self._columns.append((part.name, kind, attrgetter(part.name)))
        if self._is_text:
            options = arrow_csv.WriteOptions(delimiter=_DELIMITERS[suffix], batch_size=2**14)
            self._stream, self._options = stream, options
            self.write([])
            options.include_header = False
        else:
            from pyarrow import parquet

            self._parquet = parquet.ParquetWriter(stream, self._table([]).schema)

    def write(self, messages: list[Any]) -> None:
        if self._is_text:
            arrow_csv.write_csv(self._table(messages), self._stream, self._options)
        elif messages:
            self._parquet.write_table(self._table(messages))

    def close(self) -> None:
        if not self._is_text:
            self._parquet.close()

    def _table(self, messages: list[Any]) -> Any:
        arrays = [
            self._array(name, kind, list(map(get, messages))) for name, kind, get in self._columns
        ]
        return pa.table(arrays, [name for name, _, _ in self._columns])

    def _array(self, name: str, kind: Any, values: list[Any]) -> Any:
        if kind != pa.string():
            try:
                return pa.array(values, kind)
            except (pa.ArrowInvalid, pa.ArrowTypeError):
                if not self._is_text:
                    raise UserError(
                        f"A Parquet column has one type, but the {name}s are of several. "
                        "Write .jsonl or .csv."
                    ) from None
        if not set(map(type, values)) <= {str, type(None)}:
            values = list(map(_as_text, values))
        array = pa.array(values, pa.string())
        return _defused(array) if self._is_text else array


def _defused(cells: Any) -> Any:
    coded = cells.dictionary_encode()
    return pc.replace_substring_regex(coded.dictionary, _FORMULA, r"'\1").take(coded.indices)


def _as_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    text = _json.encode(value).decode()
    return text.strip('"') if isinstance(value, bytes) else text


def _item(name: str, place: int) -> Callable[[Any], Any]:
    def get(message: Any) -> Any:
        whole = getattr(message, name)
        return whole and (list(whole.values()) if isinstance(whole, dict) else whole)[place]

    return get


def _arrow_type(name: str, kind: types.Type) -> Any:
    if name == "time":
        return pa.timestamp("ms", "UTC")
    if isinstance(kind, types.Metadata):
        return _arrow_type(name, kind.type)
    if isinstance(kind, types.UnionType):
        return _arrow_type(name, kind.types[0])
    if isinstance(kind, types.LiteralType) and isinstance(kind.values[0], int):
        return pa.int64()
    return _ARROW_TYPES.get(type(kind), pa.string())
