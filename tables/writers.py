"""Writes messages as JSON lines, or flattened as CSV, TSV or Parquet."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
from msgspec import inspect as types
from pyarrow import compute as pc
from pyarrow import csv as arrow_csv

from densiflow.schemas.errors import UserError
from densiflow.tables.ordering import Places, Sorter, joined, split_lines

_JSON_LINES = (".jsonl", ".ndjson", ".json")
_DELIMITERS = {".csv": ",", ".tsv": "\t"}
# What a spreadsheet would run. A number with a sign is no formula.
_FORMULA = r"^(\s*[=@\t\r]|\s*[-+].*[^\d.,])"
_ARROW_TYPES: dict[type, Any] = {
    types.FloatType: pa.float64(),
    types.IntType: pa.int64(),
    types.BoolType: pa.bool_(),
}
_TIMES = ("time", "started")
_json = msgspec.json.Encoder()


@dataclass
class Shape:
    """What a table's columns depend on, beside the message's type."""

    types: dict[str, Any] = field(default_factory=dict)
    """The Arrow type of each field that can have several."""
    spread: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The fields that become a column per item, with those columns' names and types."""


def extension(path: Path) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in (*_JSON_LINES, *_DELIMITERS, ".parquet"):
        raise UserError(
            f"{path} must end in .jsonl, .csv, .tsv or .parquet, which sets its format."
        )
    return suffix


class Writer:
    """Rows that come with places are held back, and written in that order at the end."""

    def __init__(self, stream: Any, suffix: str, message: type, shape: Shape) -> None:
        self._stream, self._suffix, self._shape = stream, suffix, shape
        self._held = Sorter()
        info = types.type_info(message)
        assert isinstance(info, types.StructType)
        self._fields = info.fields
        if suffix in _DELIMITERS:
            self._options = arrow_csv.WriteOptions(delimiter=_DELIMITERS[suffix], batch_size=2**14)
            self._put(self._flat([]))
            self._options.include_header = False
        elif suffix == ".parquet":
            from pyarrow import parquet

            self._parquet = parquet.ParquetWriter(stream, self._flat([]).schema)

    def write(self, rows: Any, places: Places | None = None) -> None:
        """`rows` is a list of messages, or an Arrow table of their fields."""
        if not len(rows):
            return
        table = self._lines(rows) if self._suffix in _JSON_LINES else self._flat(rows)
        if places is None:
            self._put(table)
        else:
            self._held.add(table, places)

    def close(self) -> None:
        for table, _ in self._held.sorted():
            self._put(table)
        if self._suffix == ".parquet":
            self._parquet.close()
        self._stream.flush()

    def _put(self, table: Any) -> None:
        if self._suffix in _JSON_LINES:
            self._stream.write(joined(table["line"]))
        elif self._suffix in _DELIMITERS:
            arrow_csv.write_csv(table, self._stream, self._options)
        else:
            self._parquet.write_table(table)

    def _lines(self, rows: Any) -> Any:
        messages = rows if isinstance(rows, list) else rows.to_pylist()
        return pa.table({"line": split_lines(_json.encode_lines(messages))})

    def _flat(self, rows: Any) -> Any:
        """A field that holds a list or an object, and is not spread, becomes JSON text."""
        named = {name: self._array(name, kind, cells) for name, kind, cells in self._columns(rows)}
        return pa.table(named)

    def _columns(self, rows: Any) -> Iterator[tuple[str, Any, Any]]:
        for part in self._fields:
            name = part.name
            if isinstance(rows, list):
                cells = list(map(attrgetter(name), rows))
                if name == "payload":
                    cells = msgspec.to_builtins(cells)  # Base64, as in JSON.
            else:
                cells = rows[name].combine_chunks()
            if name in self._shape.spread:
                for place, (item, kind) in enumerate(self._shape.spread[name].items()):
                    yield f"{name}.{item}", kind, _item(cells, place, item)
            else:
                yield name, self._shape.types.get(name, _arrow_type(name, part.type)), cells

    def _array(self, name: str, kind: Any, cells: Any) -> Any:
        if not isinstance(cells, list) and pa.types.is_nested(cells.type):
            cells = cells.to_pylist()
        try:
            array = pa.array(cells, kind) if isinstance(cells, list) else cells.cast(kind)
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            if kind != pa.string() and self._suffix == ".parquet":
                raise UserError(
                    f"A Parquet column has one type, but the {name}s are of several. "
                    "Write .jsonl or .csv."
                ) from None
            cells = cells if isinstance(cells, list) else cells.to_pylist()
            array = pa.array(map(_as_text, cells), pa.string())
        return _defused(array) if self._suffix in _DELIMITERS and array.type == "string" else array


def _defused(cells: Any) -> Any:
    coded = cells.dictionary_encode()
    return pc.replace_substring_regex(coded.dictionary, _FORMULA, r"'\1").take(coded.indices)


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else _json.encode(value).decode()


def _item(cells: Any, place: int, name: str) -> Any:
    """An object's items go by name, and a list's by place."""
    if isinstance(cells, list):
        return [c.get(name) if isinstance(c, dict) else c[place] if c else None for c in cells]
    if pa.types.is_struct(cells.type):
        return (
            pc.struct_field(cells, [name])
            if cells.type.get_field_index(name) >= 0
            else [None] * len(cells)
        )
    return pc.list_element(cells, place)


def _arrow_type(name: str, kind: types.Type) -> Any:
    if name in _TIMES:
        return pa.timestamp("ms", "UTC")
    if isinstance(kind, types.Metadata):
        return _arrow_type(name, kind.type)
    if isinstance(kind, types.UnionType):
        return _arrow_type(name, kind.types[0])
    if isinstance(kind, types.LiteralType) and isinstance(kind.values[0], int):
        return pa.int64()
    return _ARROW_TYPES.get(type(kind), pa.string())
