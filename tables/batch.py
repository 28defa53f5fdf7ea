"""Some rows of a user's file, whatever its format, and the file that they come from."""

import io
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from densiflow.schemas.cells import Problems
from densiflow.schemas.errors import UserError
from densiflow.tables.reading import Reading

# An Arrow array, or a list of decoded JSON values.
Cells = Any
# What had to be made good in a file, and how often.
Remarks = Counter[str]


class Batch:
    """`record` gives the row at an index, as text."""

    numbers: NDArray[np.int64]
    """Data rows count from 1, through all files. Empty rows and comments do not count."""
    file: str
    part: str
    """Names the run of rows that have these columns."""

    def __init__(
        self,
        count: int,
        columns: dict[str, Cells],
        record: Callable[[int], bytes],
        problems: Problems,
        delimiter: str | None = None,
    ) -> None:
        self._count, self.columns, self.record, self.problems = count, columns, record, problems
        self.delimiter = delimiter
        """None where cells have types of their own."""

    def __len__(self) -> int:
        return self._count

    def names(self) -> list[str]:
        return list(self.columns)

    def has_path(self, name: str) -> bool:
        """Whether this leads to values, though it is not among the names."""
        return False

    def lacks(self, name: str) -> bool:
        return name not in self.columns and find(name, self.names()) is None

    def cells(self, name: str) -> Cells:
        if name in self.columns:
            return self.columns[name]
        found = find(name, self.names())
        return pa.nulls(len(self), pa.string()) if found is None else self.columns[found]


@dataclass
class File:
    """A regular file, which can be read again to settle what its first rows leave open."""

    name: str
    path: Path
    reading: Reading
    gzipped: bool = False
    partition: dict[str, str | None] = field(default_factory=dict)
    """The columns that its folders' names give."""
    bytes_read: Callable[[], int] = int

    @contextmanager
    def open(self) -> Iterator[Any]:
        try:
            raw = pa.OSFile(str(self.path))
            self.bytes_read = lambda: self.path.stat().st_size if raw.closed else raw.tell()
            with pa.input_stream(raw, compression="gzip" if self.gzipped else None) as stream:
                yield stream
        except UnicodeError:
            raise self.not_text() from None
        except OSError as error:
            raise UserError(f"Cannot read {self.name}: {error.strerror or error}.") from None

    @contextmanager
    def text(self, errors: str = "strict") -> Iterator[io.TextIOWrapper]:
        encoding = self.reading.encoding
        plain = encoding.lower().replace("-", "") == "utf8"
        with self.open() as stream:
            yield io.TextIOWrapper(stream, "utf-8-sig" if plain else encoding, errors)

    def not_text(self) -> UserError:
        return UserError(
            f"{self.name} is not {self.reading.encoding} text. Name its encoding, such as "
            "--encoding cp1252 (Excel's CSV) or --encoding utf-16 (its Unicode text)."
        )


def fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find(name: str, names: list[str]) -> str | None:
    """The one of `names` that is this name, whatever its case or padding."""
    if name in names:
        return name
    alike = [other for other in names if fold(other) == fold(name)]
    return alike[0] if len(alike) == 1 else None


def is_text(cells: Cells) -> bool:
    return not isinstance(cells, list) and cells.type in (pa.string(), pa.large_string())


def is_dated(cells: Cells) -> bool:
    return not isinstance(cells, list) and str(cells.type).startswith(("timestamp", "date"))


def as_list(cells: Cells) -> list[Any]:
    if isinstance(cells, list):
        return cells
    return list(as_array(cells).tolist() if is_text(cells) else cells.to_pylist())


def as_array(cells: Any) -> NDArray[Any]:
    return np.asarray(cells.to_numpy(zero_copy_only=False))
