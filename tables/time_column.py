"""Settles what a file's time column leaves open: its unit, or the order of day and month."""

import re
import reprlib
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from densiflow.schemas import cells as checked
from densiflow.schemas import times
from densiflow.schemas.cells import Problems, texts
from densiflow.schemas.errors import UserError
from densiflow.schemas.times import MILLISECONDS, ORDERS, Floats
from densiflow.tables.batch import Batch, Cells, as_array, as_list, is_dated
from densiflow.tables.table import Table

_DAY = 86_400_000
# The serial number of 1 January 1970 in a spreadsheet.
_EXCEL_EPOCH = 25_569
# Numbers that all lie in such a range are more likely this than seconds early in 1970.
_DOUBTFUL_RANGES = {"year": (1500, 2200), "excel": (20_000, 70_000)}
# By their number of digits.
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


class TimeColumn:
    """`name` is a column, or a date's and a clock's or an hour's joined by a plus."""

    def __init__(self, table: Table, name: str) -> None:
        self._table = table
        parts = [name] if table.find(name) else name.split("+")
        self.columns = [table.require(part) for part in parts]
        self.name = "+".join(self.columns)
        self._format = table.reading.time_format or ""

    def read(self, batch: Batch, problems: Problems) -> Floats:
        cells = self._cells(batch)
        if is_dated(cells):
            values = times.from_timestamps(cells)
        elif "%" in self._format:
            values = _by_pattern(_as_text(cells), self._format)
        elif self._is_numeric:
            values = self._from_numbers(self._numbers(batch))
        else:
            values = times.from_text(_as_text(cells), lambda: self._order)
        if len(unread := np.flatnonzero(np.isnan(values)).tolist()):
            written = as_list(cells)
            for row in unread:
                why = f"{reprlib.repr(written[row])}, not a date or time"
                why = "missing" if written[row] is None else why
                problems.setdefault(row, f"field {self.name!r} is {why}")
        return checked.times(values, self.name, problems)

    def _cells(self, batch: Batch) -> Cells:
        if len(self.columns) == 1:
            return batch.cells(self.name)
        date, *rest = (pc.utf8_trim_whitespace(_as_text(batch.cells(c))) for c in self.columns)
        if "%" in self._format:
            return pc.binary_join_element_wise(date, *rest, " ")
        date = pc.replace_substring_regex(date, r"[ T]00:00(:00(\.0+)?)?Z?$", "")
        joined = pc.binary_join_element_wise(date, *rest, " ")
        if len(self.columns) == 3:  # Year, month and day.
            return joined
        return pc.replace_substring_regex(joined, r"^(.{6,} \d\d?)(\.0)?$", r"\1:00")

    @cached_property
    def _is_numeric(self) -> bool:
        is_told = self._format in (*MILLISECONDS, *_DOUBTFUL_RANGES)
        return len(self.columns) == 1 and (is_told or self._table.kind(self.name) == "number")

    def _numbers(self, batch: Batch) -> Floats:
        column = self._table.numbers(self.name, batch, {}, strict=False)
        values = checked.numbers(column, self.name, {}, largest=np.inf, required=False)
        return np.where(np.isfinite(values), values, np.nan)

    def _from_numbers(self, values: Floats) -> Floats:
        if self._unit is None:
            return times.from_epoch(values)
        if self._unit in MILLISECONDS:
            return values * MILLISECONDS[self._unit]
        if self._unit == "excel":
            return (values - _EXCEL_EPOCH) * _DAY
        if self._unit == "year":
            years = np.where(np.abs(values) < 10_000, values, np.nan) - 1970
            start, end = (
                (np.floor(years) + n).astype("M8[Y]") - np.datetime64(0, "ms") for n in (0, 1)
            )
            ms = np.timedelta64(1, "ms")
            return np.asarray(start / ms + (end - start) / ms * (years % 1))
        return _compact(values, self._unit)

    @cached_property
    def _unit(self) -> str | None:
        """A unit, a `strptime` pattern, or None for an epoch in any unit."""
        if self._format in (*MILLISECONDS, *_DOUBTFUL_RANGES):
            return self._format
        sample = self._numbers(self._table.head)
        if not len(sample := sample[~np.isnan(sample)][:1000]):
            return None
        for unit, (low, high) in _DOUBTFUL_RANGES.items():
            if low <= sample.min() and sample.max() <= high:
                meaning = "a year" if unit == "year" else "a spreadsheet's day number"
                raise UserError(
                    f"{self._table.name}: {sample[0]:g} in column {self.name!r} may be "
                    f"{meaning} or seconds. Give --time-format {unit} or --time-format s."
                )
        first = f"{sample[0]:.0f}"
        pattern = _COMPACT.get(len(first)) if "1900" <= first < "2201" else None
        return pattern if pattern and not np.isnan(_compact(sample, pattern)).any() else None

    @cached_property
    def _order(self) -> str:
        """The one order of day and month that fits, from as many rows as it takes."""
        if self._format in ORDERS:
            return self._format
        fits, example = dict.fromkeys(ORDERS, 0), None
        for batch in self._table.batches():
            for date in times.dates_in(texts(self._cells(batch))):
                readings = times.readings(date)
                for order in readings:
                    fits[order] += 1
                if example is None and len(set(readings.values())) > 1:
                    example = date
            if len(best := [order for order in fits if fits[order] == max(fits.values())]) == 1:
                break
        if len(best) > 1 and example:
            flags = " or ".join(f"--time-format {order}" for order in best)
            raise UserError(
                f"{self._table.name}: {example!r} in column {self.name!r} does not show "
                f"which part is the day and which the month or year. Give {flags}."
            )
        return best[0]


def _as_text(cells: Cells) -> Any:
    if not isinstance(cells, list):
        return cells.cast(pa.string()) if pa.types.is_primitive(cells.type) else texts(cells)
    if set(map(type, cells)) & {int, float}:
        cells = [str(cell) if type(cell) in (int, float) else cell for cell in cells]
    return texts(cells)


def _compact(values: Floats, pattern: str) -> Floats:
    """Digits such as 20260301."""
    return _by_pattern(
        pa.array(values, from_pandas=True).cast(pa.int64(), safe=False).cast(pa.string()), pattern
    )


def _by_pattern(cells: Any, pattern: str) -> Floats:
    from pandas import to_datetime

    words = as_array(pc.utf8_trim_whitespace(cells))
    try:
        read = to_datetime(words, format=pattern, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise UserError(f"--time-format {pattern!r} is not a strptime pattern: {error}.") from None
    return times.from_timestamps(pa.array(read))
