"""A user's file as batches of rows, whatever its format."""

import io
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from densiflow.schemas.cells import Problems
from densiflow.schemas.errors import UserError
from densiflow.tables.reading import Reading

if TYPE_CHECKING:
    from densiflow.tables.spelling import Spelling

# An Arrow array, or a list of decoded JSON values.
Cells = Any
# Rows times columns in a batch, which bounds its memory.
BATCH_CELLS = 400_000
_LISTED_COLUMNS = 60


@dataclass
class Batch:
    numbers: NDArray[np.int64]
    """Data rows count from 1. Empty rows and comments do not count."""
    cells: Callable[[str], Cells]
    record: Callable[[int], bytes]
    """The row at this index, as text."""
    problems: Problems = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.numbers)


@dataclass
class Origin:
    """A regular file, which can be read again to settle what its first rows leave open."""

    name: str
    path: Path
    reading: Reading
    gzipped: bool = False

    @contextmanager
    def open(self) -> Iterator[tuple[Any, Callable[[], float]]]:
        """Its bytes, and a function for the share of them that has been read."""
        try:
            raw = pa.OSFile(str(self.path))
            size = max(1, raw.size())
            stream = pa.input_stream(raw, compression="gzip" if self.gzipped else None)
            yield stream, lambda: raw.tell() / size
        except UnicodeError:
            raise self.not_text() from None
        except OSError as error:
            raise UserError(f"Cannot read {self.name}: {error.strerror or error}.") from None

    def text(self, stream: Any, **options: Any) -> io.TextIOWrapper:
        encoding = self.reading.encoding
        plain = encoding.lower().replace("-", "") == "utf8"
        return io.TextIOWrapper(stream, "utf-8-sig" if plain else encoding, **options)

    def not_text(self) -> UserError:
        return UserError(
            f"{self.name} is not {self.reading.encoding} text. Name its encoding, such as "
            "--encoding cp1252 (Excel's CSV) or --encoding utf-16 (its Unicode text)."
        )


class Table(ABC):
    names: list[str]
    delimiter: str | None = None
    """None where cells have types of their own."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.name = origin.name
        self.reading = origin.reading
        self.share_read = 0.0
        self.remarks: Counter[str] = Counter()
        """What the latest whole pass had to make good, and how often."""

    @abstractmethod
    def _read(self, remarks: Counter[str]) -> Iterator[Batch]: ...

    def batches(self) -> Iterator[Batch]:
        remarks: Counter[str] = Counter()
        yield from filter(len, self._read(remarks))
        self.remarks = remarks

    @cached_property
    def head(self) -> Batch:
        for batch in self.batches():
            return batch
        raise UserError(f"{self.name} has no data rows.")

    @cached_property
    def spelling(self) -> "Spelling":
        from densiflow.tables.spelling import Spelling

        return Spelling(self)

    @property
    def is_delimited(self) -> bool:
        return self.delimiter is not None

    def kind(self, name: str) -> str:
        return self.spelling.kind(name)

    def sample(self, name: str) -> list[Any]:
        return self.spelling.sample(name)

    def values(self, name: str, batch: Batch) -> list[Any]:
        return self.spelling.values(name, batch.cells(name))

    def find(self, name: str) -> str | None:
        """The column of this name, whatever its case or padding."""
        if name in self.names:
            return name
        alike = [column for column in self.names if fold(column) == fold(name)]
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str) -> str:
        if (found := self.find(name)) is not None:
            return found
        listed = ", ".join(map(repr, self.names[:_LISTED_COLUMNS])) or "none"
        if len(self.names) > _LISTED_COLUMNS:
            listed += f" and {len(self.names) - _LISTED_COLUMNS} more"
        hint = " If those are not its names, give --header-row or --delimiter."
        raise UserError(
            f"{self.name} has no column {name!r}. Its columns: {listed}."
            + (hint if self.delimiter else "")
        )


def fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
