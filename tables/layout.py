"""Finds where the table lies in delimited text: its separator, header row and columns."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from statistics import median_high, mode
from typing import NamedTuple

from densiflow.schemas.errors import UserError
from densiflow.tables.table import Origin, fold

# Stands for the separator of a file with one column.
NO_SEPARATOR = "\x1f"
# In order of preference: a comma is the likeliest to be part of a cell.
_STRONG = ("\t", ";", "|", ",")
_HEAD_CHARACTERS = 2**20
_HEAD_ROWS = 200
# A row with this share of the table's columns filled is no title.
_FULL = 0.75
# The header is looked for above this many full rows.
_MOST_ROWS_ABOVE = 20
_NUMBER_OR_DATE = re.compile(r"[-+]?[.,]?\d[\d\s.,:/+\-eETZ%]*")


class Row(NamedTuple):
    last_line: int
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith(("#", "```")) and self.cells[0] != "#"

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def numbers(self) -> int:
        return sum(bool(_NUMBER_OR_DATE.fullmatch(cell)) for cell in self.cells)


@dataclass(frozen=True)
class Layout:
    delimiter: str
    lines_above_data: int
    header: list[str]
    """As in the file, with a cell for each field of a data row."""
    columns: dict[str, int]
    """Each column's place in a row. Those with neither a name nor values are left out."""
    padded_quotes: bool
    """Whether a space comes between a separator and a quote."""


def split(text: str, delimiter: str) -> list[str]:
    """One row's cells, without their padding."""
    rows = csv.reader(io.StringIO(text.strip(" "), ""), delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(rows, [])]


def find_layout(origin: Origin, wanted: list[str]) -> Layout:
    csv.field_size_limit(2**24)
    with origin.open() as (stream, _):
        text = origin.text(stream, newline="").read(_HEAD_CHARACTERS)
    if "\0\0" in text[:1000] or text[:1000].count("\0") > 100:
        raise origin.not_text()
    lines = io.StringIO(text, "").readlines()
    if len(text) == _HEAD_CHARACTERS:
        lines.pop()
    delimiters = [*(mark for mark in (*_STRONG, " ") if mark in text), NO_SEPARATOR]
    told = origin.reading.separator
    if lines and (excel_hint := re.match(r'"?sep=([ -~\t])', lines[0])):
        told, lines[0] = told or excel_hint[1], "\n"
    names = {fold(name) for name in wanted}
    quoted = '\n"' in text
    found = []
    for delimiter in [told] if told else delimiters:
        rows = _rows(lines, delimiter)
        header = _header(rows, names, origin.reading.header_row) if rows else None
        if header and (told or _separates(header, rows, delimiter, quoted)):
            found.append((_fit(header, rows, names, delimiter), delimiter, header, rows))
    if not found:
        raise UserError(
            f"Found no row of column names in {origin.name}. Give its line with --header-row N, "
            "or --header-row 0 if there is none."
        )
    _, delimiter, header, rows = max(found, key=lambda option: option[0])
    body = [row for row in rows if row.last_line > header.last_line and not row.is_comment]
    cells = _over_the_data(header, body, delimiter, quoted)
    return Layout(
        delimiter, header.last_line, cells, _columns(cells, body), f'{delimiter} "' in text
    )


def _rows(lines: list[str], delimiter: str) -> list[Row]:
    """The first rows that are not empty."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, count = [], 0
    with suppress(csv.Error):
        for cells in reader:
            if delimiter == " " and cells[:1] == ["#"]:
                cells[:2] = [" ".join(cells[:2])]
            if any(cells := [cell.strip() for cell in cells]):
                rows.append(Row(reader.line_num, cells))
                if (count := count + (not rows[-1].is_comment)) == _HEAD_ROWS:
                    break
    return rows


def _header(rows: list[Row], wanted: set[str], line: int | None) -> Row | None:
    """The fullest row of words near the top. Titles, export details and comments lie above it."""
    body = [row for row in rows if not row.is_comment] or rows
    if line == 0:
        return Row(0, [""] * mode(len(row.cells) for row in body))
    if line is not None:
        return next((row for row in rows if row.last_line >= line), None)
    width = sorted(row.filled for row in body)[len(body) * 9 // 10]
    full = [row for row in body if row.filled >= _FULL * width]
    numbers = median_high(row.numbers for row in full[: 3 * _MOST_ROWS_ABOVE])
    last_line = full[:_MOST_ROWS_ABOVE][-1].last_line

    def may_be_names(row: Row) -> bool:
        if row.last_line > last_line:
            return False
        return (
            row.numbers == 0
            or row.numbers < numbers / 2
            or (row is full[0] and _named(row, wanted) > 0)
        )

    def rank(index: int) -> tuple[float, ...]:
        row, below = rows[index], rows[index : index + 4]
        distinct = len({*row.cells} - {""}) + (row.cells[0] == "")
        unbroken = below[-1].last_line - row.last_line < len(below)
        fullness = min(distinct / width, _FULL)
        return fullness, _named(row, wanted), not row.is_comment, numbers and unbroken, -index

    candidates = [index for index, row in enumerate(rows) if may_be_names(row)]
    return rows[max(candidates, key=rank)] if candidates else None


def _names(header: Row) -> list[str]:
    first, *others = header.cells
    return [first.lstrip("# ") or first if header.is_comment else first, *others]


def _named(row: Row, wanted: set[str]) -> int:
    return len(wanted & set(map(fold, _names(row))))


def _separates(header: Row, rows: list[Row], delimiter: str, quoted: bool) -> bool:
    """Whether the file could be meant to have this separator."""
    body = [row for row in rows if row.last_line > header.last_line] or [header]
    if delimiter == NO_SEPARATOR:
        return not any(mark in header.cells[0] and mark in body[0].cells[0] for mark in _STRONG)
    if delimiter == " " and not any(row.numbers for row in body):
        return False
    # R writes a single name above rows of a quoted row name and a value.
    named = len(header.cells) > 1 or (quoted and _has_row_names(body, quoted))
    return named and mode(len(row.cells) for row in body) > 1


def _fit(header: Row, rows: list[Row], wanted: set[str], delimiter: str) -> tuple[float, ...]:
    """How well a separator explains the text: the higher the better."""
    widths = Counter(
        len(row.cells) for row in rows if row.last_line >= header.last_line and not row.is_comment
    )
    even = max(widths.values(), default=0) / max(1, widths.total())
    return _named(header, wanted), delimiter in _STRONG, even


def _has_row_names(body: list[Row], quoted: bool) -> bool:
    firsts = [row.cells[0] for row in body]
    counting = firsts == [str(number + 1) for number in range(len(firsts))]
    return len(set(firsts)) == len(firsts) > 2 and (quoted or counting)


def _over_the_data(header: Row, body: list[Row], delimiter: str, quoted: bool) -> list[str]:
    """The header's cells, each above its own field."""
    cells = _names(header)
    width = mode(len(row.cells) for row in body) if body else len(cells)
    overhang = width == len(cells) + 1 and any(any(row.cells[len(cells) :]) for row in body)
    if overhang and _has_row_names(body, quoted or delimiter != ","):
        return ["row name", *cells]
    if not overhang:
        cells = cells + [""] * (width - len(cells))
    while len(cells) > width and not cells[-1]:
        cells = cells[:-1]
    return cells


def _columns(header: list[str], body: list[Row]) -> dict[str, int]:
    names = [" ".join(name.split()) for name in header]
    repeats, seen = Counter(names), Counter[str]()
    # Values to the right of the last name are the sign of a row with a separator too many.
    named = max((place + 1 for place, name in enumerate(names) if name), default=len(names))
    columns = {}
    for place, name in enumerate(names):
        seen[name] += 1
        if name:
            columns[f"{name} ({seen[name]})" if repeats[name] > 1 else name] = place
        elif place < named and any(any(row.cells[place : place + 1]) for row in body):
            columns[f"column{place + 1}"] = place
    return columns
