"""A table's rows as Kafka records that a job reads as the file commands read the file."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from densiflow.schemas import cells
from densiflow.schemas.codecs.envelopes import unwrap
from densiflow.schemas.mapping import DEFAULT_STREAM, pluck, stream_names
from densiflow.schemas.messages import DeadLetter
from densiflow.schemas.times import Floats
from densiflow.tables.batch import Batch, as_list, find, is_dated
from densiflow.tables.blocks import dead_letters, problems_of
from densiflow.tables.json_rows import encode_row
from densiflow.tables.table import Table
from densiflow.tables.time_column import TimeColumn

# What a broker takes by default, less room for the key and the batch's header.
MAX_RECORD_BYTES = 1_000_000
# Beyond this, floats skip whole numbers.
_EXACT = 2**53


class Fields(NamedTuple):
    keys: list[str]
    time: str | None
    text: list[str]
    """Columns to send as text, whatever they hold."""


class Outgoing(NamedTuple):
    keys: list[bytes | None]
    values: list[bytes]
    times: Floats
    """Milliseconds since 1970, or NaN if no column holds them."""
    refused: list[DeadLetter]


class RecordReader:
    """Delimited text gets its columns' types. Other rows change only where a job would misread."""

    def __init__(self, table: Table, fields: Fields) -> None:
        self._table = table
        self._keys = list(map(table.require, fields.keys))
        self._time = TimeColumn(table, fields.time) if fields.time else None
        self._text = set(map(table.require, fields.text))

    def __iter__(self) -> Iterator[Outgoing]:
        return map(self._read, self._table.batches())

    def _read(self, batch: Batch) -> Outgoing:
        problems = problems_of(batch, [*self._keys, *(self._time.columns if self._time else [])])
        times = self._time.read(batch, problems) if self._time else np.full(len(batch), np.nan)
        keys: list[Any] = [None] * len(batch)
        if parts := [
            cells.names(self._table.values(key, batch, is_key=True), key, problems, DEFAULT_STREAM)
            for key in self._keys
        ]:
            keys = [name.encode() or None for name in stream_names(parts)]
        values = self._objects(batch, times) if batch.delimiter else self._mended(batch, times)
        if max(map(len, values)) > MAX_RECORD_BYTES:
            for row in [row for row, value in enumerate(values) if len(value) > MAX_RECORD_BYTES]:
                problems.setdefault(row, f"the row is over the limit of {MAX_RECORD_BYTES} bytes")
        if problems:
            kept = np.delete(np.arange(len(batch)), list(problems))
            keys, values, times = [keys[r] for r in kept], [values[r] for r in kept], times[kept]
        return Outgoing(keys, values, times, dead_letters(batch, problems))

    def _objects(self, batch: Batch, times: Floats) -> list[bytes]:
        names = (find(name, self._table.names) or name for name in batch.names())
        columns = {name: self._column(batch, name) for name in names}
        if self._time:
            written = columns.setdefault(self._time.name, [None] * len(batch))
            for row, text in _misread_times(written, times):
                written[row] = text
        rows = zip(*columns.values(), strict=True)
        return [encode_row(dict(zip(columns, row, strict=False))) for row in rows]

    def _column(self, batch: Batch, name: str) -> list[Any]:
        table, text = self._table, batch.cells(name)
        if name in self._text:
            return [cell and cell.strip() for cell in text.to_pylist()]
        if name in self._keys or table.kind(name) not in ("number", "empty"):
            return table.values(name, batch, is_key=name in self._keys)
        floats = table.optional_numbers(name, batch)
        values = floats.astype(object)
        whole = (floats == np.floor(floats)) & (np.abs(floats) < _EXACT)
        values[whole] = floats[whole].astype(np.int64)
        values[np.isnan(floats)] = None
        for row in np.flatnonzero(np.abs(floats) >= _EXACT).tolist():
            word = text[row].as_py().strip()
            if math.isinf(floats[row]):
                values[row] = str(floats[row])  # JSON has no such number.
            elif word.removeprefix("-").isdecimal():
                values[row] = int(word)
        return list(values.tolist())

    def _mended(self, batch: Batch, times: Floats) -> list[bytes]:
        """As they are, but for spelled numbers and times, untidy names and codes for missing."""
        table, changes = self._table, defaultdict[int, dict[str, Any]](dict)
        for name in filter(self._may_be_misread, table.names):
            for row, value in self._misread(batch, name):
                changes[row][name] = value
        if self._time and not is_dated(written := batch.cells(self._time.name)):
            for row, text in _misread_times(as_list(written), times):
                changes[row][self._time.name] = text
        values = list(map(batch.record, range(len(batch))))
        for row in changes.keys() - batch.problems.keys():
            document = unwrap(json.loads(values[row]), table.names)
            for path, value in changes[row].items():
                _put(document, path, value)
            values[row] = json.dumps(document).encode()
        return values

    def _may_be_misread(self, name: str) -> bool:
        table = self._table
        words = [cell for cell in table.sample(name) if type(cell) is str]
        is_name = name in self._keys or len(set(words)) < len(words) / 2
        is_spelled = bool(words) and table.kind(name) == "number"
        return name not in self._text and (is_name or is_spelled or bool(table.reading.missing))

    def _misread(self, batch: Batch, name: str) -> list[tuple[int, Any]]:
        written = as_list(batch.cells(name))
        if name in self._keys or self._table.kind(name) != "number":
            read = self._table.values(name, batch, is_key=name in self._keys)
            changed = () if read == written else enumerate(read)
            return [(row, new) for row, new in changed if new != written[row] != ""]
        words, refused = cells.Problems(), cells.Problems()
        column = self._table.numbers(name, batch, words, strict=False)
        meant = cells.numbers(column, name, words, largest=np.inf, required=False)
        as_job = cells.numbers(written, name, refused, largest=np.inf, required=False)
        differs = (meant != as_job) & ~(np.isnan(meant) & np.isnan(as_job))
        rows = {*np.flatnonzero(differs).tolist(), *refused} - words.keys()
        return [(row, None if np.isnan(meant[row]) else float(meant[row])) for row in rows]


def _misread_times(written: list[Any], times: Floats) -> Iterator[tuple[int, str]]:
    """A time stays as it is written if a job would read it right. Else it becomes ISO text."""
    rows = np.flatnonzero((cells.times(written, "", {}) != times) & (np.abs(times) < _EXACT))
    spelled = np.datetime_as_string(times[rows].astype("datetime64[ms]"), timezone="UTC")
    return zip(rows.tolist(), spelled.tolist(), strict=True)


def _put(node: Any, path: str, value: Any) -> None:
    """Where a job looks for the path: nested if it can be, else under the whole name."""
    for dot in (place for place, character in enumerate(path) if character == "."):
        inner = pluck([{"node": node}], f"node.{path[:dot]}")[0]
        if isinstance(inner, dict | list) and pluck([{"": inner}], path[dot:])[0] is not None:
            return _put(inner, path[dot + 1 :], value)
    node[int(path) if isinstance(node, list) else path] = value
    return None
