"""Delimited text as columns of text, however ragged its rows. Arrow is the one parser."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from densiflow.schemas.errors import UserError
from densiflow.tables.batch import as_array

MAX_ROW_CHARACTERS = 2 * 2**20


@dataclass
class Grid:
    """A row for each row of the text, the empty ones too."""

    columns: list[Any]
    """As many as the widest row has. An empty or absent field is null."""
    widths: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.widths)

    def __getitem__(self, rows: Any) -> "Grid":
        cut = [c[rows] if isinstance(rows, slice) else c.take(rows) for c in self.columns]
        return Grid(cut, self.widths[rows])

    def rows(self) -> list[list[str]]:
        """Each row's own fields, as they are written."""
        cells = zip(*(as_array(column.fill_null("")) for column in self.columns), strict=True)
        return [list(row[:width]) for row, width in zip(cells, self.widths, strict=True)]


def split(text: str, delimiter: str, width: int, most: int) -> Grid:
    """Rows of `width` fields are the quickest. One of more than `most` is left in one piece."""
    table, others = _parse(text, delimiter, width)
    widths = np.full(len(table) + len(others), width)
    if others:
        places = [row.number - 1 for row in others]
        widths[places] = [row.actual_columns for row in others]
        widest = int(widths[widths <= most].max(initial=width))
        padded = (
            row.text + delimiter * (widest - row.actual_columns)
            if row.actual_columns <= most
            else '"' + row.text.replace('"', '""') + '"' + delimiter * (widest - 1)
            for row in others
        )
        rest, _ = _parse("\n".join(padded) + "\n", delimiter, widest)
        order = np.argsort(np.append(np.delete(np.arange(len(widths)), places), places))
        table = pa.concat_tables([table, rest], promote_options="default")
        # A last row that ends inside a quote cannot be padded, and is left out.
        table, widths = table.take(order[order < len(table)]), widths[: len(table)]
    return Grid([column.combine_chunks() for column in table.columns], widths)


def _parse(text: str, delimiter: str, width: int) -> tuple[Any, list[Any]]:
    """The rows of this width, and the others."""
    others = []

    def set_aside(row: Any) -> str:
        others.append(row)
        return "skip"

    data, names = text.encode(), list(map(str, range(width)))
    table = csv.read_csv(
        pa.BufferReader(data),
        # The rows that are set aside have numbers only without threads.
        csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    return table, others


def unpadded(text: str, delimiter: str) -> str:
    """Without the spaces that line columns up, or that would hide a field's opening quote."""
    padding = r"^ +| +(?= |$)" if delimiter == " " else rf'(?<={re.escape(delimiter)}) +(?=")'
    return re.sub(rf'(?m)("[^"\n]*")|{padding}', r"\1", text)


@dataclass
class Splitter:
    """Goes through a file's text, of which `line` lines have been read."""

    name: str
    text: io.TextIOWrapper
    delimiter: str
    is_padded: bool
    line: int

    def next(self, size: int, width: int) -> Grid | None:
        """The whole rows in about `size` more characters."""
        if not (piece := self._tidy(self.text.read(size) + self.text.readline(MAX_ROW_CHARACTERS))):
            return None
        # Room for a wider header part-way, but not for a row that would blow all the others up.
        most = 2 * width + 64
        # An open quote swallows the empty row that is added here.
        grid = split(piece + "\n", self.delimiter, width, most)
        if len(grid) != (lines := piece.count("\n")) + 1:
            if (closed := self._closed(piece)) != piece:
                grid = split(closed + "\n", self.delimiter, width, most)
            lines = closed.count("\n")
        self.line += lines
        return grid[:-1]

    def _tidy(self, piece: str) -> str:
        if len(piece) - piece.rfind("\n", 0, -1) > MAX_ROW_CHARACTERS:
            raise row_too_long(self.name)
        piece = piece.replace("\ufeff", "")  # As where files were joined.
        piece += "\n" if piece[-1:] not in "\n" else ""
        return unpadded(piece, self.delimiter) if self.is_padded else piece

    def _closed(self, piece: str) -> str:
        """With the lines that finish its last row. Refuses a quote that would swallow rows."""
        edge = rf"[^\n{re.escape(self.delimiter)}]"
        quoted = re.compile(rf'(?<!{edge})"(?:[^"]++|"")*+("?)({edge}?)')
        start = 0
        while found := quoted.search(piece, start):
            if not found[1] and (rest := "".join(self._to_closing_quote())):
                piece += rest
                if len(piece) - found.start() <= MAX_ROW_CHARACTERS:
                    continue
            if not found[1] or (found[2] and "\n" in found[0]):
                line = self.line + piece.count("\n", 0, found.start()) + 1
                raise UserError(
                    f"{self.name}: a quote on line {line} is not closed, and would swallow the "
                    "rows below it. Close or remove it."
                )
            start = found.end()
        return piece

    def _to_closing_quote(self) -> Iterator[str]:
        size = quotes = 0
        while quotes % 2 == 0 and size <= MAX_ROW_CHARACTERS:
            if not (line := self._tidy(self.text.readline(MAX_ROW_CHARACTERS))):
                return
            size, quotes = size + len(line), quotes + line.count('"')
            yield line


def row_too_long(name: str) -> UserError:
    return UserError(f"{name} has a row of over {MAX_ROW_CHARACTERS // 2**20} MB.")
