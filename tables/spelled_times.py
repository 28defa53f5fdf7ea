"""Settles how a file's time column is spelled, and reads it as milliseconds since 1970."""

import re
import reprlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from densiflow.schemas import cells as checked
from densiflow.schemas.cells import Problems
from densiflow.schemas.errors import UserError
from densiflow.tables.spelling import SAMPLE_CELLS, Floats, Spelling, is_text, texts
from densiflow.tables.table import Batch, Cells

_DAY = 86_400_000
_UNITS = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}
# The serial number of 1 January 1970 in a spreadsheet.
_EXCEL_EPOCH = 25_569
# Numbers that all lie in such a range are more likely this than seconds early in 1970.
_DOUBTFUL_RANGES = {"year": (1500, 2200), "excel": (20_000, 70_000)}
_DATE_AND_CLOCK = (
    r"(?i)^(?P<date>.*?)(?:[ T,_:]+(?P<hour>[01]?\d|2[0-3])[:.](?P<minute>[0-5]\d)"
    r"(?:[:.](?P<second>[0-5]\d(?:[.,]\d+)?))?[ \x{202f}]?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?:Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b", re.I)
_NAMED_MONTHS = ("%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %Y")
_PLAIN_DATES = ("%Y %m %d", "%Y %m", *_NAMED_MONTHS, *(p.replace("b", "B") for p in _NAMED_MONTHS))
_ORDERED_DATES = {
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "ymd": ("%y %m %d",),
}
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


class TimeColumn:
    """`name` is a column, or a date's and a clock's joined by a plus. No zone means UTC."""

    def __init__(self, spelling: Spelling, name: str) -> None:
        table = spelling.table
        self._spelling = spelling
        self._format = table.reading.time_format
        parts = [name] if table.find(name) else name.split("+")
        self.columns = [table.require(part) for part in parts]
        self.name = "+".join(self.columns)

    def cells(self, batch: Batch) -> Cells:
        if len(self.columns) == 1:
            return batch.cells(self.name)
        parts = [batch.cells(name) for name in self.columns]
        words = [texts(part) if isinstance(part, list) else part.cast("string") for part in parts]
        return pc.binary_join_element_wise(*map(pc.utf8_trim_whitespace, words), " ")

    def read(self, batch: Batch, problems: Problems) -> Floats:
        cells = self.cells(batch)
        if not isinstance(cells, list) and pa.types.is_temporal(cells.type):
            times = self._from_arrow(cells)
        elif self._is_numeric:
            times = self._from_numbers(self._numbers(cells))
        else:
            times = self._from_text(pc.utf8_trim_whitespace(texts(cells)))
            if isinstance(cells, list) and (np.isnan(times)).any():
                times = np.where(np.isnan(times), checked.times(cells, self.name, {}), times)
        for row in np.flatnonzero(np.isnan(times)).tolist():
            cell = cells[row] if isinstance(cells, list) else cells[row].as_py()
            why = "is missing" if cell is None else f"is {reprlib.repr(cell)}, not a date or time"
            problems.setdefault(row, f"field {self.name!r} {why}")
        return checked.times(times, self.name, problems)

    @cached_property
    def _is_numeric(self) -> bool:
        if len(self.columns) > 1:
            return False
        return self._format in (*_UNITS, *_DOUBTFUL_RANGES) or (
            self._spelling.kind(self.name) == "number"
        )

    def _numbers(self, cells: Cells) -> Floats:
        column = self._spelling.numbers(self.name, cells, {})
        return checked.numbers(column, self.name, {}, largest=np.inf, required=False)

    @cached_property
    def _unit(self) -> str | None:
        """A unit, a `strptime` format, or None for an epoch in any unit."""
        if self._format in (*_UNITS, *_DOUBTFUL_RANGES):
            return self._format
        sample = self._numbers(self.cells(self._spelling.table.head)[:SAMPLE_CELLS])
        if not len(sample := sample[np.isfinite(sample)]):
            return None
        for unit, (low, high) in _DOUBTFUL_RANGES.items():
            if low <= sample.min() and sample.max() <= high:
                meaning = "a year" if unit == "year" else "a spreadsheet's day number"
                raise UserError(
                    f"{self._spelling.table.name}: {sample[0]:g} in column {self.name!r} may be "
                    f"{meaning} or seconds. Give --time-format {unit} or --time-format s."
                )
        pattern = _COMPACT.get(len(f"{sample[0]:.0f}"))
        compact = pattern and 1900 <= int(f"{sample[0]:.0f}"[:4]) <= 2200
        return pattern if compact and not np.isnan(_compact(sample, pattern)).any() else None

    def _from_numbers(self, values: Floats) -> Floats:
        values = np.where(np.isfinite(values), values, np.nan)
        if self._unit is None:
            return checked.times(values.tolist(), self.name, {})
        if self._unit in _UNITS:
            return values * _UNITS[self._unit]
        if self._unit == "excel":
            return (values - _EXCEL_EPOCH) * _DAY
        if self._unit == "year":
            start, end = (_compact(np.floor(values) + more, "%Y") for more in (0, 1))
            return start + (end - start) * (values % 1)
        return _compact(values, self._unit)

    def _from_arrow(self, cells: Any) -> Floats:
        if not (pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)):
            return np.full(len(cells), np.nan)
        micro = cells.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        return np.asarray(micro.to_numpy(zero_copy_only=False) / 1000)

    def _from_text(self, cells: Any) -> Floats:
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                _ = cells[:10].cast(pa.timestamp("us", zone))  # Failing on all would be slow.
                return self._from_arrow(cells.cast(pa.timestamp("us", zone)))
        parts = pc.extract_regex(cells.fill_null(""), _DATE_AND_CLOCK)
        dates = parts.field("date").dictionary_encode()
        days = np.array([self._day(date) for date in dates.dictionary.to_pylist()], float)
        return np.asarray(days[dates.indices.to_numpy()] + _clock(parts))

    def _day(self, date: str) -> float:
        if (day := _midnight(date, _PLAIN_DATES)) is None and _readings(date):
            day = _readings(date).get(self._order)
        return np.nan if day is None else day

    @cached_property
    def _order(self) -> str:
        """The one order of day and month that fits, from as many rows as it takes."""
        if self._format in _ORDERED_DATES:
            return str(self._format)
        fits, example = dict.fromkeys(_ORDERED_DATES, 0), None
        for dates in self._dates():
            for date in dates:
                readings = _readings(date)
                for order in readings:
                    fits[order] += 1
                if example is None and len(set(readings.values())) > 1:
                    example = date
            best = [order for order in fits if fits[order] == max(fits.values())]
            if len(best) == 1:
                break
        if len(best) > 1 and example:
            flags = " or ".join(f"--time-format {order}" for order in best)
            raise UserError(
                f"{self._spelling.table.name}: {example!r} in column {self.name!r} does not show "
                f"which part is the day and which the month or year. Give {flags}."
            )
        return best[0]

    def _dates(self) -> Iterator[list[str]]:
        for batch in self._spelling.table.batches():
            cells = self.cells(batch)
            if is_text(cells) or isinstance(cells, list):
                words = pc.utf8_trim_whitespace(texts(cells)).fill_null("")
                yield pc.extract_regex(words, _DATE_AND_CLOCK).field("date").unique().to_pylist()


def _readings(date: str) -> dict[str, float]:
    days = {order: _midnight(date, patterns) for order, patterns in _ORDERED_DATES.items()}
    return {order: day for order, day in days.items() if day is not None}


@lru_cache(2**16)
def _midnight(date: str, patterns: tuple[str, ...]) -> float | None:
    words = " ".join(re.split(r"[-/.,\s]+", _WEEKDAY.sub("", date))).strip()
    for pattern in patterns:
        with suppress(ValueError):
            return datetime.strptime(words, pattern).replace(tzinfo=UTC).timestamp() * 1000
    return None


def _clock(parts: Any) -> Floats:
    """Milliseconds after the date's midnight in UTC."""

    def number(name: str) -> Floats:
        digits = pc.replace_substring(parts.field(name), ",", ".")
        return np.asarray(pc.utf8_lpad(digits, 1, "0").cast(pa.float64()).to_numpy())

    def holds(name: str, text: str) -> Any:
        return pc.equal(pc.utf8_lower(parts.field(name)), text).to_numpy(zero_copy_only=False)

    hour = np.where(
        holds("half", ""), number("hour"), number("hour") % 12 + 12 * holds("half", "p")
    )
    zone = (number("zone_hour") * 60 + number("zone_minute")) * np.where(holds("sign", "-"), -1, 1)
    return np.asarray(((hour * 60 + number("minute") - zone) * 60 + number("second")) * 1000)


def _compact(values: Floats, pattern: Any) -> Floats:
    """Digits such as 20260301."""
    distinct, places = np.unique(values, return_inverse=True)
    times = [_midnight(f"{value:.0f}", (pattern,)) for value in distinct.tolist()]
    return np.array(times, float)[places]
