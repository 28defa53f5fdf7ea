"""A table's rows as Kafka records that a job reads as the file commands read the file."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from densiflow.schemas import cells
from densiflow.schemas.messages import DeadLetter
from densiflow.tables.blocks import dead_letters
from densiflow.tables.spelled_times import TimeColumn
from densiflow.tables.spelling import Floats, Spelling
from densiflow.tables.table import Batch

# What a broker takes by default, less room for the key and the batch's header.
MAX_RECORD_BYTES = 1_000_000
# Beyond this, floats skip whole numbers.
_EXACT = 2**53
_encode = msgspec.json.Encoder().encode


class Fields(NamedTuple):
    key: str | None
    time: str | None
    text: list[str]
    """Columns to send as text, whatever they hold."""


class Records(NamedTuple):
    keys: list[bytes | None]
    values: list[bytes]
    times: Floats
    """Milliseconds since 1970, or NaN if no column holds them."""
    refused: list[DeadLetter]


class RecordReader:
    """A JSON or Parquet row goes as it is. A row of text gets the types that its columns have."""

    def __init__(self, spelling: Spelling, fields: Fields) -> None:
        key, time, text = fields
        self._spelling = spelling
        self._table = spelling.table
        self._key = key and self._table.require(key)
        self._time = TimeColumn(spelling, time) if time else None
        self._text = set(map(self._table.require, text))

    def __iter__(self) -> Iterator[Records]:
        return map(self._read, self._table.batches())

    def _read(self, batch: Batch) -> Records:
        problems = dict(batch.problems)
        times = self._time.read(batch, problems) if self._time else np.full(len(batch), np.nan)
        keys: list[Any] = [None] * len(batch)
        if self._key:
            names = self._spelling.values(self._key, batch.cells(self._key), is_key=True)
            keys = [name and name.encode() for name in cells.names(names, self._key, problems)]
        if self._table.delimiter:
            values = self._objects(batch, times)
        else:
            values = list(map(batch.record, range(len(batch))))
        if max(map(len, values)) > MAX_RECORD_BYTES:
            for row in [row for row, value in enumerate(values) if len(value) > MAX_RECORD_BYTES]:
                problems.setdefault(row, f"the row is over the limit of {MAX_RECORD_BYTES} bytes")
        if problems:
            kept = np.delete(np.arange(len(batch)), list(problems))
            keys, values, times = [keys[r] for r in kept], [values[r] for r in kept], times[kept]
        return Records(keys, values, times, dead_letters(self._table.name, batch, problems))

    def _objects(self, batch: Batch, times: Floats) -> list[bytes]:
        columns = {name: self._column(batch, name) for name in self._table.names}
        if self._time:
            written = columns.get(self._time.name, [None] * len(batch))
            columns[self._time.name] = _as_jobs_read(written, times)
        names = list(columns)
        rows = zip(*columns.values(), strict=True)
        return [_encode(dict(zip(names, row, strict=False))) for row in rows]

    def _column(self, batch: Batch, name: str) -> list[Any]:
        spelling, text = self._spelling, batch.cells(name)
        if name in self._text:
            return [cell and cell.strip() for cell in text.to_pylist()]
        if name == self._key or spelling.kind(name) not in ("number", "empty"):
            return spelling.values(name, text, is_key=name == self._key)
        floats = spelling.optional_numbers(name, batch)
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


def _as_jobs_read(written: list[Any], times: Floats) -> list[Any]:
    """A time stays as it is written if a job would read it right. Else it becomes ISO text."""
    rows = np.flatnonzero((cells.times(written, "", {}) != times) & (np.abs(times) < _EXACT))
    spelled = np.datetime_as_string(times[rows].astype("datetime64[ms]"), timezone="UTC")
    for row, text in zip(rows.tolist(), spelled.tolist(), strict=True):
        written[row] = text
    return written
