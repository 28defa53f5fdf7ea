"""A user's files as one table: its batches, its columns, and what their cells mean."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import date
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from densiflow.schemas.cells import Column, Problems, texts
from densiflow.schemas.errors import UserError
from densiflow.schemas.times import Floats
from densiflow.tables.batch import Batch, File, Remarks, as_array, as_list, find, fold, is_text
from densiflow.tables.numbers import (
    ANY_NUMBER,
    LETTER,
    MISSING_NUMBER,
    OTHER_MARK,
    SAMPLE_CELLS,
    Numbers,
    digits_and_suffixes,
    numeric_codes,
)
from densiflow.tables.units import is_symbol, unit_of

__all__ = ["Batch", "Table", "fold"]

Kind = Literal["number", "boolean", "time", "text", "nested", "empty"]
# Goes through one file from its start, as often as it is called.
Reader = Callable[[Remarks], Iterator[Batch]]

_MISSING_TEXT = {"NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "#N/A", "<NA>", r"\N", "?"}
_WHOLE = re.compile(r"(0|-?[1-9]\d{0,17})([.,]0*)?", re.A)
_DATE = (
    r"(?i)^((\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|\d\d?:\d\d"
    r"|\d\d?[- /][a-z]{3,9}[- /]\d{2,4}|[a-z]{3,9} \d\d?,? \d{4})([ T,:].*)?)$"
)
_BOOLEANS = {"true": True, "false": False}
# A column with more different numbers than this is numeric even with some text among them.
_FEW_NUMBERS = 20
_LISTED_COLUMNS = 60
# A column that the first rows lack is sought this far, so that a typing error is soon refused.
_SEARCHED_BATCHES = 50


class Strays(NamedTuple):
    rows: int
    first_row: int
    first_text: str


class Table:
    def __init__(self, name: str, files: list[File], reader: Callable[[File], Reader]) -> None:
        self.name = name
        self.files, self._reader = files, reader
        self.rows = 0
        """As far as any pass has come."""
        self.share_read = 0.0
        self.remarks = Remarks()
        """Of the latest whole pass."""
        self.strays: defaultdict[str, dict[int, Strays]] = defaultdict(dict)
        """Text that was read as a missing number, by column and by its batch's first row."""
        self.lacking: dict[tuple[str, str], None] = {}
        """Each part of the table that lacks an optional column, with that column."""
        self._first = reader(files[0])
        self.reading = reading = files[0].reading
        self._begun = iter([begun := self._read()])
        if (head := next(begun, None)) is None:
            raise UserError(f"{name} has no data rows.")
        self.head: Batch = head
        self.names = head.names()
        self.is_delimited = head.delimiter is not None
        self.spelled = Numbers(reading, self.batches)
        self._missing = {text.strip() for text in reading.missing}
        self._usually_missing = _MISSING_TEXT - set(reading.not_missing)
        self._codes = numeric_codes(reading.missing)
        self._kinds: dict[str, Kind] = {}
        self._samples: dict[str, list[Any]] = {}
        self._sought: set[str] = set()

    def batches(self) -> Iterator[Batch]:
        """From the first row. The first pass to get that far goes on from where `head` ended."""
        yield self.head
        yield from next(self._begun, islice(self._read(), 1, None))

    def _read(self) -> Iterator[Batch]:
        remarks, first = Remarks(), 1
        sizes = np.cumsum([0, *(file.path.stat().st_size for file in self.files)])
        for place, file in enumerate(self.files):
            names, part = None, file.name
            for batch in filter(len, (self._reader(file) if place else self._first)(remarks)):
                if names not in (None, names := list(batch.columns)):
                    part = f"the table from row {first} of {file.name}"
                batch.numbers = np.arange(first, first := first + len(batch))
                batch.file, batch.part = file.name, part
                self.rows = max(self.rows, first - 1)
                self.share_read = (sizes[place] + file.bytes_read()) / sizes[-1]
                yield batch
        self.remarks = remarks

    def find(self, name: str) -> str | None:
        """The column of this name, whatever its case or padding; or a path such as items.0."""
        found = find(name, self.names)
        return name if found is None and self.head.has_path(name) else found

    def require(self, name: str) -> str:
        if self.find(name) is None:
            later = islice(self.batches(), _SEARCHED_BATCHES if self.is_delimited else 5)
            self.names = list(dict.fromkeys(n for batch in later for n in batch.names()))
        if (found := self.find(name)) is not None:
            return found
        listed = ", ".join(map(repr, self.names[:_LISTED_COLUMNS])) or "none"
        if len(self.names) > _LISTED_COLUMNS:
            listed += f" and {len(self.names) - _LISTED_COLUMNS} more"
        hint = " If those are not its names, give --header-row or --delimiter." * self.is_delimited
        raise UserError(f"{self.name} has no column {name!r}. Its columns: {listed}.{hint}")

    def numbers(self, name: str, batch: Batch, problems: Problems, strict: bool = True) -> Column:
        """Floats with NaN for missing; or JSON values, with the numbers among their text read."""
        cells = batch.cells(name)
        if is_text(cells):
            floats = self.spelled.parse(name, cells, batch, problems, strict)
        elif not isinstance(cells, list) and (
            pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)
        ):
            floats = as_array(cells.cast(pa.float64(), safe=False))
        else:
            cells = as_list(cells)
            if str in set(map(type, cells)):
                parsed = self.spelled.parse(name, texts(cells), batch, problems, strict).tolist()
                cells = [p if type(c) is str else c for c, p in zip(cells, parsed, strict=True)]
            return self._without_codes(cells)
        return np.where(np.isin(floats, self._codes), np.nan, floats) if self._codes else floats

    def optional_numbers(self, name: str, batch: Batch) -> Floats:
        """For delimited text, where one slip of the hand need not cost the row."""
        problems = Problems()
        values = np.asarray(self.numbers(name, batch, problems, strict=False))
        if rows := sorted(problems.keys() - batch.problems.keys()):
            first = int(batch.numbers[rows[0]]), batch.cells(name)[rows[0]].as_py().strip()
            self.strays[name][int(batch.numbers[0])] = Strays(len(rows), *first)
        return values

    def values(self, name: str, batch: Batch, *, is_key: bool = False) -> list[Any]:
        """Names, labels or categories: tidy text, whole numbers and booleans, or None."""
        cells, missing = batch.cells(name), self._missing_text(batch, is_key)
        typed = batch.delimiter is not None and self.kind(name) in ("number", "boolean")

        def is_thousands(text: str) -> bool:
            if not re.search("[.,]000$", text):
                return False
            return text[-4] == OTHER_MARK[self.spelled.mark(name, cells, batch)]

        def tidy(text: str) -> Any:
            text = unicodedata.normalize("NFC", text.strip().strip("\0"))
            if not text or text in missing:
                return None
            if (
                typed
                and (whole := _WHOLE.fullmatch(text))
                and not (whole[2] and is_thousands(text))
            ):
                return int(whole[1])
            return _BOOLEANS.get(text.lower(), text) if typed else text

        if is_text(cells):
            coded = cells.fill_null("").dictionary_encode()
            distinct = np.fromiter(map(tidy, as_array(coded.dictionary)), object)
            return list(distinct[as_array(coded.indices)].tolist())
        listed = as_list(cells)
        tidied = {cell: tidy(cell) for cell in {cell for cell in listed if type(cell) is str}}
        return self._without_codes([tidied[c] if type(c) is str else c for c in listed])

    def kind(self, name: str) -> Kind:
        if name not in self._kinds:
            self._kinds[name] = _kind_of(self.sample(name))
        return self._kinds[name]

    def sample(self, name: str) -> list[Any]:
        """The column's first values that are not missing."""
        if name not in self._samples:
            self._samples[name] = self._present(self.head, name)
        if not self._samples[name] and name not in self._sought:
            self._seek({name, *(n for n in self.names if not self._present(self.head, n))})
        return self._samples[name]

    def _seek(self, names: set[str]) -> None:
        """One pass for all the columns that begin empty."""
        self._sought.update(names)
        for batch in self.batches():
            self._samples |= {name: self._present(batch, name) for name in names}
            if not (names := {name for name in names if not self._samples[name]}):
                break

    def _present(self, batch: Batch, name: str) -> list[Any]:
        cells = batch.cells(name)
        sound = np.delete(np.arange(len(batch)), list(batch.problems))
        if is_text(cells):
            words = pc.utf8_trim_whitespace(cells.take(sound)).drop_null()
            absent = pc.is_in(words, pa.array(["", *self._missing_text(batch)], words.type))
            return list(as_array(words.filter(pc.invert(absent))[:SAMPLE_CELLS]))
        if not isinstance(cells, list):
            cells = cells.filter(pc.invert(cells.is_null(nan_is_null=True)))[:SAMPLE_CELLS]
        values = (cell for cell in as_list(cells) if cell is not None and cell == cell != "")
        return list(islice(values, SAMPLE_CELLS))

    def _missing_text(self, batch: Batch, is_key: bool = False) -> set[str]:
        return self._missing | (self._usually_missing if batch.delimiter and not is_key else set())

    def _without_codes(self, cells: list[Any]) -> list[Any]:
        if not (codes := self._codes):
            return cells
        return [None if type(cell) in (int, float) and cell in codes else cell for cell in cells]


def _kind_of(sample: list[Any]) -> Kind:
    words = pc.utf8_trim_whitespace(texts(sample).drop_null())
    if (
        len(words) == len(sample)
        and pc.all(pc.match_substring_regex(words, r"^-?(0|[1-9]\d*)(\.\d+)?$")).as_py()
    ):
        return "number"  # The usual case, told quickly.
    words = words.filter(pc.invert(pc.match_substring_regex(words, MISSING_NUMBER)))
    others = [value for value in sample if type(value) is not str]
    if not len(words) and not others:
        return "text" if any(word[:1].isalpha() for word in sample) else "empty"
    if any(isinstance(value, list | dict | bytes) for value in others):
        return "nested"
    if all(str(value).lower() in _BOOLEANS for value in sample):
        return "boolean"
    dates = sum(isinstance(value, date) for value in others)
    if dates + (pc.sum(pc.match_substring_regex(words, _DATE)).as_py() or 0) > len(sample) / 2:
        return "time"
    digits, suffixes = digits_and_suffixes(words)
    is_number = pc.match_substring_regex(digits, ANY_NUMBER)
    digits, suffixes = digits.filter(is_number), suffixes.filter(is_number)
    if pc.any(pc.match_substring_regex(digits, r"^0\d+$")).as_py():
        return "text"  # Codes, such as 00501.
    varied = len(set(others)) + len(digits.unique()) > _FEW_NUMBERS
    is_spaced = pc.any(
        pc.match_substring_regex(words, rf"\d[ \x{{a0}}\x{{202f}}°]+[{LETTER}]")
    ).as_py()
    bases = Counter[str]()
    for suffix, count in Counter(as_array(suffixes)).items():
        # Two such signs make it a unit: 124 ms is a quantity, and 4WD, 12A and 2 years are not.
        if not suffix or is_symbol(suffix) + is_spaced + varied > 1:
            bases[unit_of(suffix).base] += count
    count = len(others) + bases.pop("", 0) + max(bases.values(), default=0)
    strays = len(others) + len(words) - count
    return "number" if strays <= count * (1 if varied else 0.02) else "text"
