"""Reads CSV and its kin as columns of text, less the rows that are not data."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc
from pyarrow import csv as arrow_csv

from densiflow.schemas.cells import Problems
from densiflow.schemas.errors import UserError
from densiflow.tables.layout import NO_SEPARATOR, find_layout, split
from densiflow.tables.spelling import MISSING_NUMBER
from densiflow.tables.table import Batch, Origin, Table

# Also the longest row.
BLOCK_BYTES = 2 * 2**20
_MOST_ROWS = 100_000
_NUMERIC = re.compile(r"[-+]?[.,]?\d")
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|summe|gesamt|totale?|average|mean", re.I)
# A last column beside the file's own. It holds the reason why a row is refused, or null.
_REASON = "reason"
_NOTE = "the row is a title or a note"


class Delimited(Table):
    delimiter: str

    def __init__(self, origin: Origin, wanted: list[str]) -> None:
        super().__init__(origin)
        self._layout = find_layout(origin, wanted)
        self._width = len(self._layout.header)
        self._fields = [str(place) for place in range(self._width)]
        self._quotes_are_closed = False
        self.delimiter = self._layout.delimiter
        self.names = list(self._layout.columns)

    def _read(self, remarks: Counter[str]) -> Iterator[Batch]:
        if (above := self._layout.lines_above_data - 1) > 0:
            remarks["lines above the header passed over"] = above
        parts = filter(len, (self._data_only(rows, remarks) for rows in self._parse(remarks)))
        first = 1
        for rows, following in pairwise(chain(parts, [None])):
            assert rows is not None
            if first == 1 and self._holds_units(rows):
                remarks["rows of units below the header passed over"] = 1
                rows = rows.slice(1)
            problems = self._problems(rows, is_last=following is None)
            numbers = np.arange(first, first + len(rows))
            first += len(rows)
            yield Batch(numbers, partial(self._cells, rows), partial(self._record, rows), problems)

    def _cells(self, rows: Any, name: str) -> Any:
        cells = rows[self._layout.columns[name]]
        if self._layout.padded_quotes:
            return pc.replace_substring_regex(cells, r'^ +"(.*)"$', r"\1")
        return cells

    def _record(self, rows: Any, row: int) -> bytes:
        return self.delimiter.join(self._row(rows, row)).encode()

    def _row(self, rows: Any, row: int) -> list[str]:
        return [(rows[place][row].as_py() or "").strip() for place in range(self._width)]

    def _parse(self, remarks: Counter[str]) -> Iterator[Any]:
        """Every row in order. Arrow sets aside those of another width, which are put back."""
        aside: deque[tuple[int, str]] = deque()

        def set_aside(row: Any) -> str:
            aside.append((row.number - self._layout.lines_above_data - 1, row.text))
            return "skip"

        done = 0
        for rows in self._blocks(set_aside):
            odd: dict[int, str] = {}
            while aside and aside[0][0] - done <= len(rows) + len(odd):
                place, text = aside.popleft()
                odd[place - done] = text
            done += len(rows) + len(odd)
            spans_lines = any("\n" in text for text in odd.values())
            if spans_lines or any(_may_hold(cells, "\n") for cells in rows.columns):
                self._require_closed_quotes()
            columns = [*rows.columns, pa.nulls(len(rows), pa.string())]
            rows = pa.RecordBatch.from_arrays(columns, [*self._fields, _REASON])
            if odd:
                rows = self._put_back(rows, odd, remarks)
            for start in range(0, len(rows), _MOST_ROWS):
                yield rows.slice(start, _MOST_ROWS)

    def _blocks(self, set_aside: Any) -> Iterator[Any]:
        schema = pa.schema([(name, pa.string()) for name in self._fields])
        with self.origin.open() as (stream, share_read):
            try:
                for rows in arrow_csv.open_csv(
                    stream,
                    arrow_csv.ReadOptions(
                        use_threads=False,  # Only then are the rows set aside numbered.
                        block_size=BLOCK_BYTES,
                        skip_rows=self._layout.lines_above_data,
                        column_names=self._fields,
                        encoding=self.reading.encoding,
                    ),
                    arrow_csv.ParseOptions(
                        delimiter=self.delimiter,
                        newlines_in_values=True,
                        invalid_row_handler=set_aside,
                    ),
                    arrow_csv.ConvertOptions(
                        column_types=schema, null_values=[""], strings_can_be_null=True
                    ),
                ):
                    self.share_read = share_read()
                    yield rows
            except pa.ArrowInvalid as error:
                self._explain(str(error))
        yield pa.RecordBatch.from_pylist([], schema)  # To carry the last rows set aside.

    def _explain(self, error: str) -> None:
        if "Empty CSV" in error or "Could not skip" in error:
            return
        self._require_closed_quotes()
        if "straddl" in error:
            raise UserError(f"{self.name} has a row of over {BLOCK_BYTES // 2**20} MB.")
        raise UserError(f"{self.name} is not delimited text: {error[:200]!r}")

    def _require_closed_quotes(self) -> None:
        """Arrow lets a quote that is never closed swallow the rows below it."""
        if self._quotes_are_closed:
            return
        with self.origin.open() as (stream, _):
            lines = self.origin.text(stream, newline="")
            above = self._layout.lines_above_data
            for _line in range(above):
                lines.readline()
            reader = csv.reader(lines, delimiter=self.delimiter, strict=True)
            while not self._quotes_are_closed:
                start = reader.line_num + 1
                try:
                    self._quotes_are_closed = next(reader, None) is None
                except csv.Error:
                    if reader.line_num > start:
                        raise UserError(
                            f"{self.name}: a quote on line {above + start} is not closed, and "
                            "would swallow the rows below it. Close or remove it."
                        ) from None

    def _put_back(self, rows: Any, odd: dict[int, str], remarks: Counter[str]) -> Any:
        fitted = [self._fit(text, remarks) for text in odd.values()]
        added = [pa.array(column, pa.string()) for column in zip(*fitted, strict=True)]
        is_odd = np.zeros(len(rows) + len(odd), bool)
        is_odd[list(odd)] = True
        order = np.where(is_odd, len(rows) + np.cumsum(is_odd), np.cumsum(~is_odd)) - 1
        columns = [pa.concat_arrays(pair) for pair in zip(rows.columns, added, strict=True)]
        return pa.RecordBatch.from_arrays(columns, rows.schema.names).take(order)

    def _fit(self, text: str, remarks: Counter[str]) -> list[str | None]:
        """A row of another width as the header's fields, then the reason to refuse it."""
        cells: list[str | None] = [cell or None for cell in split(text, self.delimiter)]
        reason = None
        if text.lstrip().startswith(("#", "```")):
            cells = ["#", None]
        elif any(cells[self._width :]):
            reason = f"the row has {len(cells)} fields, and the header has {self._width}"
            last = self._width - 1
            cells[last] = self.delimiter.join(cell or "" for cell in cells[last:])
        elif len(cells) == 1 and cells[0] and not _NUMERIC.match(cells[0]):
            reason = _NOTE
        elif any(cells) and len(cells) <= max(self._layout.columns.values()):
            remarks["short rows, whose last columns were read as missing"] += 1
        return [*(cells + [None] * self._width)[: self._width], reason]

    def _data_only(self, rows: Any, remarks: Counter[str]) -> Any:
        """Without empty rows and comments."""
        dropped = self._empty_from(rows, 0)
        for row in _rows_starting(rows[0], "#"):
            cell, *others = self._row(rows, row)
            # As in "#ff0000,12" or "#N/A,3", a cell may begin with the sign too.
            if cell.startswith("# ") or (not any(others) and (cell == "#" or others)):
                dropped[row] = True
                remarks["comment lines passed over"] += 1
        if self.delimiter == NO_SEPARATOR:
            dropped[_rows_starting(rows[0], "```")] = True
        return rows.filter(~dropped) if dropped.any() else rows

    def _empty_from(self, rows: Any, start: int) -> Any:
        """Flags the rows that have nothing in this column or after it."""
        empty = np.ones(len(rows), bool)
        for place in range(start, self._width):
            if not empty.any():
                break
            empty &= _flags(pc.utf8_is_space(rows[place]).fill_null(True))
        return empty

    def _problems(self, rows: Any, is_last: bool) -> Problems:
        problems: Problems = {}
        if rows[_REASON].null_count < len(rows):
            problems = {row: why for row, why in enumerate(rows[_REASON].to_pylist()) if why}
        last = max(self._layout.columns.values())
        for row in np.flatnonzero(~self._empty_from(rows, last + 1)).tolist():
            problems.setdefault(row, "the row has a value beyond the last named column")
        if last > 1 and (lone := self._empty_from(rows, 1)).any():
            wordy = _flags(pc.match_substring_regex(_trimmed(rows[0]), r"^\D.* "))
            problems |= dict.fromkeys(np.flatnonzero(lone & wordy).tolist(), _NOTE)
        problems |= dict.fromkeys(self._headers(rows), "the row repeats the header")
        if is_last and self._ends_in_totals(rows):
            problems[len(rows) - 1] = "the row holds totals"
        return problems

    def _headers(self, rows: Any) -> list[int]:
        """As where files were joined. The first name may follow a byte-order mark."""
        named = [(place, name) for place, name in enumerate(self._layout.header) if name]
        same = np.full(len(rows), bool(named))
        for place, name in named[1:] or named:
            if not (same.any() and _may_hold(rows[place], name)):
                return []
            same &= _flags(pc.equal(_trimmed(rows[place]), name))
        return list(np.flatnonzero(same).tolist())

    def _holds_units(self, rows: Any) -> bool:
        """Whether the first row has no number, and words above the numbers of the next rows."""
        first, *below = (self._row(rows, row) for row in range(min(len(rows), 4)))
        if not below or any(map(_NUMERIC.match, first)):
            return False
        if first.count("") + 1 < len(first) and not "".join(first).strip("-"):
            return True  # A rule under the names, or "no unit".
        words = {
            cell
            for cell, *others in zip(first, *below, strict=True)
            if all(map(_NUMERIC.match, others)) and not re.match(MISSING_NUMBER, cell)
        }
        return len(words) > 1 or any(word.startswith(("(", "[")) for word in words)

    def _ends_in_totals(self, rows: Any) -> bool:
        place, cell = next(pair for pair in enumerate(self._row(rows, len(rows) - 1)) if pair[1])
        alone = _flags(pc.equal(_trimmed(rows[place]), cell)).sum() == 1
        return bool(_TOTAL.fullmatch(cell) and alone and len(rows) > 1)


def _trimmed(cells: Any) -> Any:
    return pc.utf8_trim_whitespace(cells.fill_null(""))


def _flags(mask: Any) -> Any:
    return mask.to_numpy(zero_copy_only=False)


def _may_hold(cells: Any, text: str) -> bool:
    """A quick look at all of a column's bytes, which spares most batches a look at each cell."""
    data = cells.buffers()[2]
    return data is not None and text.encode() in data.to_pybytes()


def _rows_starting(cells: Any, text: str) -> list[int]:
    if not _may_hold(cells, text):
        return []
    return list(np.flatnonzero(_flags(pc.starts_with(_trimmed(cells), text))).tolist())
