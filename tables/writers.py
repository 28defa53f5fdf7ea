"""Writes messages as JSON lines, or flattened as CSV, TSV or Parquet."""

from collections.abc import Callable, Iterator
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
from densiflow.tables.batch import Cells, as_list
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
    added: dict[str, Callable[[Any], float | None]] = field(default_factory=dict)
    """Further columns of predictions, each with its number for a message."""


class Columnar(Protocol):
    """Many messages of one type, as a column a field."""

    def __len__(self) -> int: ...
    def cells(self, name: str) -> Cells: ...
    def json_lines(self) -> Any: ...
    def messages(self) -> list[Any]: ...


Rows = list[Any] | Columnar


def extension(path: Path) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in (*_JSON_LINES, *_DELIMITERS, ".parquet"):
        raise UserError(
            f"{path} must end in .jsonl, .csv, .tsv or .parquet, which sets its format."
        )
    return suffix


class Writer:
    """Rows that come with places are held back, and `finish` writes them in that order."""

    def __init__(self, stream: Any, suffix: str, message: type, shape: Shape) -> None:
        self._stream, self._suffix, self._shape = stream, suffix, shape
        self._held = Sorter()
        self._has_header = False
        self._parquet: Any = None
        info = types.type_info(message)
        assert isinstance(info, types.StructType)
        self._fields = info.fields

    def write(self, rows: Rows, places: Places | None = None) -> None:
        if not len(rows):
            return
        self._begin()
        if self._parquet and places is None:
            self._parquet.write_table(self._flat(rows))
        elif places is None:
            self._stream.write(self._text(rows))
        elif self._parquet:
            self._held.add(self._flat(rows), places)
        else:
            lines = split_lines(self._text(rows), is_csv=self._suffix in _DELIMITERS)
            self._held.add(pa.table({"line": lines}), places)

    def finish(self) -> None:
        self._begin()
        for table, _ in self._held.sorted():
            if self._parquet:
                self._parquet.write_table(table)
            else:
                self._stream.write(joined(table["line"].chunks))
        self._stream.flush()

    def close(self) -> None:
        self._held.close()
        if self._parquet:
            self._parquet.close()

    def _begin(self) -> None:
        """As late as can be, since columns may be added to the shape until then."""
        if self._suffix == ".parquet" and not self._parquet:
            from pyarrow.parquet import ParquetWriter

            self._parquet = ParquetWriter(self._stream, self._flat([]).schema)
        elif self._suffix in _DELIMITERS and not self._has_header:
            self._stream.write(self._text([]))
            self._has_header = True

    def _text(self, rows: Rows) -> Any:
        if self._suffix in _JSON_LINES:
            return (
                _json.encode_lines(rows) if isinstance(rows, list) else joined([rows.json_lines()])
            )
        buffer, delimiter = pa.BufferOutputStream(), _DELIMITERS[self._suffix]
        options = arrow_csv.WriteOptions(
            include_header=not self._has_header, delimiter=delimiter, batch_size=2**14
        )
        arrow_csv.write_csv(self._flat(rows), buffer, options)
        return buffer.getvalue()

    def _flat(self, rows: Rows) -> Any:
        """A field that holds a list or an object, and is not spread, becomes JSON text."""
        named = {name: self._array(name, kind, cells) for name, kind, cells in self._columns(rows)}
        return pa.table(named)

    def _columns(self, rows: Rows) -> Iterator[tuple[str, Any, Cells]]:
        for part in self._fields:
            name = part.name
            cells = (
                list(map(attrgetter(name), rows)) if isinstance(rows, list) else rows.cells(name)
            )
            if name in self._shape.spread:
                wholes = as_list(cells)
                for place, (item, kind) in enumerate(self._shape.spread[name].items()):
                    items = [c.get(item) if type(c) is dict else c and c[place] for c in wholes]
                    yield f"{name}.{item}", kind, items
            else:
                yield name, self._shape.types.get(name, _arrow_type(name, part.type)), cells
        if self._shape.added:
            messages = rows if isinstance(rows, list) else rows.messages()
            for name, number in self._shape.added.items():
                yield name, pa.float64(), list(map(number, messages))

    def _array(self, name: str, kind: Any, cells: Cells) -> Any:
        if name == "payload":
            cells = msgspec.to_builtins(cells)  # Base64, as in JSON.
        try:
            array = pa.array(cells, kind) if isinstance(cells, list) else cells.cast(kind)
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            if kind != pa.string() and self._suffix == ".parquet":
                raise UserError(
                    f"A Parquet column has one type, but the {name}s are of several. "
                    "Write .jsonl or .csv."
                ) from None
            array = pa.array(map(_as_text, as_list(cells)), pa.string())
        return _defused(array) if self._suffix in _DELIMITERS and array.type == "string" else array


def _defused(cells: Any) -> Any:
    coded = cells.dictionary_encode()
    return pc.replace_substring_regex(coded.dictionary, _FORMULA, r"'\1").take(coded.indices)


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else _json.encode(value).decode()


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
