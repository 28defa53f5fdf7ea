"""Finds where the table lies in delimited text: its separator, header row and columns."""

import re
from collections import Counter
from dataclasses import dataclass
from statistics import median_high, mode
from typing import NamedTuple

from densiflow.schemas.errors import UserError
from densiflow.tables.batch import File, fold
from densiflow.tables.splitting import MAX_ROW_CHARACTERS, row_too_long, split, unpadded

# Stands for the separator of a file with one column.
NO_SEPARATOR = "\x1f"
# In order of preference: a comma is the likeliest to be part of a cell.
_STRONG = ("\t", ";", "|", ",")
_HEAD_CHARACTERS = 2**20
_HEAD_ROWS = 200
_MOST_COLUMNS = 20_000
# A row with this share of the table's columns filled is no title.
_FULL = 0.75
# The header is looked for above this many full rows.
_MOST_ROWS_ABOVE = 20
_NUMBER_OR_DATE = re.compile(r"[-+]?[.,]?\d[\d\s.,:/+\-eETZ%]*")


class Row(NamedTuple):
    last_line: int
    cells: list[str]
    filled: int
    numbers: int
    is_comment: bool

    @classmethod
    def of(cls, last_line: int, cells: list[str]) -> "Row":
        filled = list(filter(None, cells))
        numbers = len(list(filter(_NUMBER_OR_DATE.fullmatch, filled)))
        is_comment = cells[0].startswith(("#", "```")) and cells[0] != "#"
        return cls(last_line, cells, len(filled), numbers, is_comment)


@dataclass(frozen=True)
class Header:
    cells: list[str]
    """As in the file, with one for each field of a data row."""
    columns: dict[str, int]
    """Each column's place in a row. Those with neither a name nor values are left out."""
    is_first: bool

    @classmethod
    def of(cls, cells: list[str], body: list[Row], is_first: bool = False) -> "Header":
        names = [" ".join(name.split()) for name in cells]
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
        return cls(cells, columns, is_first)

    @property
    def words(self) -> set[str]:
        return {cell.lower() for cell in self.cells if cell}

    def is_repeated_by(self, cells: list[str]) -> bool:
        own, other = ("\n".join(row).lstrip("# ").rstrip() for row in (self.cells, cells))
        return own.removeprefix("row name\n") == other


@dataclass(frozen=True)
class Layout:
    delimiter: str
    lines_above_data: int
    header: Header
    is_padded: bool
    has_numbers: bool
    """Whether numbers tell the data rows from a header."""


def find_layout(file: File, wanted: list[str]) -> Layout:
    text, told = _head(file), file.reading.separator
    if excel_hint := re.match(r'"?sep=([ -~\t]).*', text):
        told, text = told or excel_hint[1], text[excel_hint.end() :]
    names, quoted = {fold(name) for name in wanted}, '\n"' in text
    found = []
    for delimiter in told or [*(mark for mark in (*_STRONG, " ") if mark in text), NO_SEPARATOR]:
        is_padded = delimiter == " " or f'{delimiter} "' in text
        rows = _rows(unpadded(text, delimiter) if is_padded else text, delimiter)
        header = _header(rows, names, file.reading.header_row) if rows else None
        if header and (told or _separates(header, rows, delimiter, quoted)):
            found.append((_fit(header, rows, names, delimiter), delimiter, is_padded, header, rows))
    if not found:
        raise UserError(
            f"Found no row of column names in {file.name}. Give its line with --header-row N, "
            "or --header-row 0 if there is none."
        )
    _, delimiter, is_padded, header, rows = max(found, key=lambda option: option[0])
    body = [row for row in rows if row.last_line > header.last_line and not row.is_comment]
    columns = Header.of(_over_the_data(header, body, delimiter, quoted), body, is_first=True)
    has_numbers = sum(row.numbers > 0 for row in body) > len(body) / 2
    return Layout(delimiter, header.last_line, columns, is_padded, has_numbers)


def _head(file: File) -> str:
    """The first lines, of which enough are neither empty nor comments."""
    lines: list[str] = []
    size, count = 0, -(file.reading.header_row or 0)
    with file.text() as text:
        while count < _HEAD_ROWS and (
            size < _HEAD_CHARACTERS or count < 2 > size / MAX_ROW_CHARACTERS
        ):
            if not (line := text.readline(MAX_ROW_CHARACTERS)):
                break
            if size < 1000 and ("\0\0" in line[:1000] or line[:1000].count("\0") > 10):
                raise file.not_text()
            if len(line) == MAX_ROW_CHARACTERS:
                raise row_too_long(file.name)
            lines.append(line)
            size, count = size + len(line), count + bool(re.match(r"(?!#)\W*\w", line))
    return "".join(lines)


def _rows(text: str, delimiter: str) -> list[Row]:
    """Those that are not empty."""
    rows, line = [], 0
    width = min(_MOST_COLUMNS, 1 + text.count(delimiter, text.rfind("\n", 0, -1) + 1))  # A guess.
    for cells in split(text + "\n", delimiter, width, _MOST_COLUMNS).rows():
        line += 1 + "".join(cells).count("\n")
        if delimiter == " " and cells[:1] == ["#"]:
            cells[:2] = [" ".join(cells[:2])]
        if any(cells := [cell.strip() for cell in cells]):
            rows.append(Row.of(line, cells))
    return rows


def _header(rows: list[Row], wanted: set[str], line: int | None) -> Row | None:
    """The fullest row of words near the top. Titles, export details and comments lie above it."""
    body = [row for row in rows if not row.is_comment] or rows
    if line == 0:
        return Row.of(0, [""] * mode(len(row.cells) for row in body))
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
