"""Settles how a file spells numbers, text and missing values, column by column."""

import re
import reprlib
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import cached_property
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute as pc

from densiflow.schemas.cells import Column, Problems
from densiflow.schemas.errors import UserError
from densiflow.tables.table import Batch, Cells, Table

Kind = Literal["number", "boolean", "time", "text", "nested", "empty"]
Floats = NDArray[np.float64]

SAMPLE_CELLS = 1000
MISSING_TEXT = {"NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "#N/A", "<NA>", r"\N", "?"}
# Where a number belongs, more spellings are safe to take as missing.
MISSING_NUMBER = (
    r"(?i)^(|na|n/a|n\.a\.|nan|null|none|nil|missing|<na>|\\n|"
    "[-\N{EN DASH}\N{EM DASH}?.*]+"
    r"|#n/a|#(div/0|value|num|ref|null)!|#name\?)$"
)
_OTHER_MARK = {".": ",", ",": "."}
# By thousands separator. Groups of two are as in India's 1,23,456.
_GROUPS = {",": r"(,\d\d)*([, ']\d{3})+", ".": r"([. ']\d{3})+"}
# By decimal mark.
_NUMBER = {
    mark: rf"(?i)^[-+]?((\d+|[1-9]\d{{0,2}}{_GROUPS[other]})([{mark}]\d*)?"
    rf"|[{mark}]\d+)(e[-+]?\d+)?$|^[-+]?inf(inity)?$"
    for mark, other in _OTHER_MARK.items()
}
_DECORATIONS = (
    (r"[\x{a0}\x{202f}\x{2009}]", " "),
    (r"\x{2019}", "'"),
    (r"\x{2212}", "-"),
    (r"^(-?)[$€£¥] ?| ?[$€£¥]$", r"\1"),
    (r"(\d) ?%$", r"\1e-2"),
)
_WHOLE = re.compile(r"(0|-?[1-9]\d{0,17})([.,]0*)?", re.A)
_DATE = (
    r"(?i)^((\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|\d\d?:\d\d"
    r"|\d\d?[- /][a-z]{3,9}[- /]\d{2,4}|[a-z]{3,9} \d\d?,? \d{4})([ T,:].*)?)$"
)
_BOOLEANS = {"true": True, "false": False}
# A column with more different numbers than this is numeric even with some text among them.
_FEW_NUMBERS = 20


class Strays(NamedTuple):
    rows: int
    first_row: int
    first_text: str


class Spelling:
    def __init__(self, table: Table) -> None:
        self.table = table
        reading = table.reading
        self._missing = {text.strip() for text in reading.missing}
        usual = MISSING_TEXT - set(reading.not_missing) if table.delimiter else set()
        self._missing_text = self._missing | usual
        self._missing_numbers = [
            float(code) for text in self._missing if _is_number(code := text.replace(",", "."))
        ]
        self._marks: dict[str, str | None] = {}
        self._kinds: dict[str, Kind] = {}
        self._samples: dict[str, list[Any]] = {}
        self.strays: defaultdict[str, dict[int, Strays]] = defaultdict(dict)
        """Text that was read as a missing number, by column and by its batch's first row."""

    def numbers(self, name: str, cells: Cells, problems: Problems) -> Column:
        """Floats with NaN for missing; or JSON values, with the numbers among their text read."""
        if is_text(cells):
            return self._without_codes(self._parse(name, cells, problems))
        if not isinstance(cells, list):
            if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
                floats = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
                return self._without_codes(floats)
            cells = cells.to_pylist()
        if str in set(map(type, cells)):
            parsed = self._parse(name, texts(cells), problems).tolist()
            cells = [
                p if type(cell) is str else cell for cell, p in zip(cells, parsed, strict=True)
            ]
        return self._without_listed_codes(cells)

    def optional_numbers(self, name: str, batch: Batch) -> Floats:
        """For a table of text, where one slip of the hand need not cost the row."""
        cells, problems = batch.cells(name), Problems()
        values = self._without_codes(self._parse(name, cells, problems))
        if rows := sorted(problems.keys() - batch.problems.keys()):
            first = int(batch.numbers[rows[0]]), cells[rows[0]].as_py().strip()
            self.strays[name][int(batch.numbers[0])] = Strays(len(rows), *first)
        return values

    def values(self, name: str, cells: Cells, *, is_key: bool = False) -> list[Any]:
        """Names, labels or categories: tidy text, whole numbers and booleans, or None."""
        missing = self._missing if is_key else self._missing_text
        typed = self.table.delimiter is not None and self.kind(name) in ("number", "boolean")

        def tidy(text: str) -> Any:
            text = unicodedata.normalize("NFC", text.strip().strip("\0"))
            if not text or text in missing:
                return None
            if typed and (whole := _WHOLE.fullmatch(text)) and not self._is_grouped(name, text):
                return int(whole[1])
            return _BOOLEANS.get(text.lower(), text) if typed else text

        if is_text(cells):
            coded = cells.fill_null("").dictionary_encode()
            distinct = np.fromiter(map(tidy, coded.dictionary.to_pylist()), object)
            return list(distinct[coded.indices.to_numpy()].tolist())
        cells = cells if isinstance(cells, list) else cells.to_pylist()
        tidied = {cell: tidy(cell) for cell in {cell for cell in cells if type(cell) is str}}
        return self._without_listed_codes([tidied[c] if type(c) is str else c for c in cells])

    def kind(self, name: str) -> Kind:
        if name not in self._kinds:
            self._kinds[name] = self._kind_of(self.sample(name))
        return self._kinds[name]

    def sample(self, name: str) -> list[Any]:
        """The column's first values that are not missing."""
        if name not in self._samples:
            first = self._present(self.table.head, name)
            self._samples[name] = first or self._late_samples.get(name, [])
        return self._samples[name]

    def scan(self, name: str) -> Iterator[Any]:
        """The column's text, batch after batch."""
        return (texts(batch.cells(name)) for batch in self.table.batches())

    def _present(self, batch: Batch, name: str) -> list[Any]:
        cells = batch.cells(name)
        sound = np.delete(np.arange(len(batch)), list(batch.problems))
        if is_text(cells):
            words = _stripped(cells.take(sound))
            absent = pc.is_in(words.fill_null(""), pa.array(["", *self._missing_text], words.type))
            return list(words.filter(pc.invert(absent))[:SAMPLE_CELLS].to_pylist())
        cells = cells if isinstance(cells, list) else cells.to_pylist()
        values = (
            cell for cell in map(cells.__getitem__, sound) if cell is not None and cell == cell
        )
        return list(islice((value for value in values if value != ""), SAMPLE_CELLS))

    @cached_property
    def _late_samples(self) -> dict[str, list[Any]]:
        """One pass for all the columns that begin empty."""
        head = self.table.head
        sought = {name for name in self.table.names if not self._present(head, name)}
        samples: dict[str, list[Any]] = {}
        for batch in self.table.batches():
            samples |= {name: found for name in sought if (found := self._present(batch, name))}
            if not (sought := sought - set(samples)):
                break
        return samples

    def _kind_of(self, sample: list[Any]) -> Kind:
        words = _stripped(texts(sample).drop_null())
        unmarked = words.filter(pc.invert(pc.match_substring_regex(words, MISSING_NUMBER)))
        others = [value for value in sample if type(value) is not str]
        if not len(unmarked) and not others:
            return "text" if any(word[:1].isalpha() for word in sample) else "empty"
        if any(isinstance(value, list | dict | bytes) for value in others):
            return "nested"
        if all(str(value).lower() in _BOOLEANS for value in sample):
            return "boolean"
        dates = sum(isinstance(value, date) for value in others)
        dates += pc.sum(pc.match_substring_regex(unmarked, _DATE)).as_py() or 0
        if dates > len(sample) / 2:
            return "time"
        plain = _undecorated(unmarked)
        numeric = plain.filter(pc.or_(*(_matches(plain, mark) for mark in ".,")))
        if pc.any(pc.match_substring_regex(numeric, r"^0\d+$")).as_py():
            return "text"  # Codes, such as 00501.
        count, strays = len(others) + len(numeric), len(unmarked) - len(numeric)
        varied = len(set(others)) + len(numeric.unique()) > _FEW_NUMBERS
        return "number" if strays <= count * (1 if varied else 0.02) else "text"

    def _parse(self, name: str, cells: Any, problems: Problems) -> Floats:
        mark = self._mark(name)
        if mark == "." or (mark is None and self.table.delimiter != ";"):
            with suppress(pa.ArrowInvalid):
                return _floats(cells)
        cells = pc.utf8_trim_whitespace(cells)
        plain = _undecorated(cells)
        mark = mark or self._settle(name, plain)
        good = _matches(plain, mark)
        if self._missing:
            good = pc.and_(good, pc.invert(pc.is_in(cells, pa.array(self._missing))))
        others = np.flatnonzero(pc.invert(good).fill_null(False).to_numpy(zero_copy_only=False))
        words = cells.take(others)
        missing = pc.match_substring_regex(words, MISSING_NUMBER).to_pylist()
        for row, word, marker in zip(others.tolist(), words.to_pylist(), missing, strict=True):
            if not marker and word not in self._missing:
                problems.setdefault(row, f"field {name!r} is {reprlib.repr(word)}, not a number")
        digits = pc.if_else(good, plain, None)
        for separator in (_OTHER_MARK[mark], " ", "'"):
            digits = pc.replace_substring(digits, separator, "")
        return _floats(pc.replace_substring(digits, mark, "."))

    def _mark(self, name: str) -> str | None:
        """The column's decimal mark, as far as it is known."""
        if self.table.reading.decimal:
            return "." if self.table.reading.decimal == "point" else ","
        if name not in self._marks:
            cells = self._head_text(name)
            mark = _evident_mark(cells)
            # 1.234 is taken at its word, except where semicolons hint at another custom.
            plain_points = self.table.delimiter != ";" and _doubtful(cells, ".") is not None
            self._marks[name] = mark or ("." if plain_points and self._usual_mark != "," else None)
            if plain_points and not self._marks[name]:
                self._settle(name, cells)
        return self._marks[name]

    def _settle(self, name: str, cells: Any) -> str:
        """Looks further afield, once the mark matters."""
        mark = _evident_mark(cells)
        example = _doubtful(cells, ",") or _doubtful(cells, ".")
        if mark is None and example is None:
            return "."
        if mark is None and (self.table.delimiter == ";" or self._usual_mark == "."):
            mark = self._usual_mark
        evidence = (_evident_mark(_undecorated(_stripped(text))) for text in self.scan(name))
        if (mark := mark or next(filter(None, evidence), None)) is None:
            raise UserError(
                f"{self.table.name}: {example!r} in column {name!r} may have a decimal mark or a "
                "thousands separator. Give --decimal point or --decimal comma."
            )
        self._marks[name] = mark
        return mark

    def _is_grouped(self, name: str, text: str) -> bool:
        """Whether 1.000 is a thousand."""
        return text.endswith("000") and text[-4:-3] == _OTHER_MARK[self._mark(name) or "."]

    @cached_property
    def _usual_mark(self) -> str | None:
        """The mark of the file's other columns, if they agree."""
        marks = {_evident_mark(self._head_text(name)) for name in self.table.names} - {None}
        return marks.pop() if len(marks) == 1 else None

    def _head_text(self, name: str) -> Any:
        return _undecorated(_stripped(texts(self.table.head.cells(name)[:SAMPLE_CELLS])))

    def _without_codes(self, values: Floats) -> Floats:
        if not self._missing_numbers:
            return values
        return np.where(np.isin(values, self._missing_numbers), np.nan, values)

    def _without_listed_codes(self, cells: list[Any]) -> list[Any]:
        if not (codes := self._missing_numbers):
            return cells
        return [None if type(cell) in (int, float) and cell in codes else cell for cell in cells]


def spelling_of(table: Table | Spelling) -> Spelling:
    return table if isinstance(table, Spelling) else table.spelling


def is_text(cells: Cells) -> bool:
    return not isinstance(cells, list) and cells.type in (pa.string(), pa.large_string())


def texts(cells: Cells) -> Any:
    """The cells that hold text, with null for the others."""
    if is_text(cells):
        return cells
    if not isinstance(cells, list):
        return pa.nulls(len(cells), pa.string())
    with suppress(pa.ArrowException, UnicodeError):
        return pa.array(cells, pa.string())
    encoded = [cell.encode(errors="replace") if type(cell) is str else None for cell in cells]
    return pa.array(encoded, pa.string())


def _stripped(cells: Any) -> Any:
    return pc.utf8_trim_whitespace(cells)


def _floats(cells: Any) -> Floats:
    return np.asarray(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))


def _is_number(text: str) -> bool:
    return re.fullmatch(r"[-+]?\d+\.?\d*(e[-+]?\d+)?", text, re.I) is not None


def _matches(cells: Any, mark: str) -> Any:
    return pc.match_substring_regex(cells, _NUMBER[mark])


def _undecorated(cells: Any) -> Any:
    """Without currency signs and typographic characters; 12% is 0.12."""
    if not pc.any(pc.match_substring_regex(cells, r"[^ -#&-~]")).as_py():
        return cells
    cells = pc.utf8_normalize(cells, "NFKC")
    for pattern, replacement in _DECORATIONS:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def _evident_mark(cells: Any) -> str | None:
    """The mark under which more cells are numbers."""
    votes = Counter({mark: pc.sum(_matches(cells, mark)).as_py() or 0 for mark in ".,"})
    return None if votes["."] == votes[","] else votes.most_common(1)[0][0]


def _doubtful(cells: Any, separator: str) -> str | None:
    """The first number with this separator."""
    is_number = pc.or_(_matches(cells, "."), _matches(cells, ","))
    found = cells.filter(pc.and_(is_number, pc.match_substring(cells, separator)))
    return str(found[0].as_py()) if len(found) else None
