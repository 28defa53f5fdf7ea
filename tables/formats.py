"""Opens a user's file by its content, and reads the formats whose cells have types."""

import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from densiflow.schemas.cells import Problems
from densiflow.schemas.codecs.json import decode_json
from densiflow.schemas.errors import UserError
from densiflow.schemas.limits import MAX_MESSAGE_BYTES
from densiflow.schemas.mapping import paths_in, pluck
from densiflow.tables.delimited import Delimited
from densiflow.tables.reading import Reading
from densiflow.tables.table import BATCH_CELLS, Batch, Origin, Table

STANDARD_STREAM = Path("-")
# A JSON array is parsed whole.
MAX_JSON_ARRAY_CHARACTERS = 64 * 2**20
_JSON_BATCH_BYTES = 2 * 2**20
_JSON_COMMENTS = ("#", "//", "```")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
encode_row = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode


@contextmanager
def open_table(
    paths: Path | Sequence[Path], reading: Reading, wanted: Iterable[str] = ()
) -> Iterator[Table]:
    """`wanted` are the column names that the user gave, which help to find the header."""
    (path,) = [paths] if isinstance(paths, Path) else paths
    with TemporaryDirectory(prefix="densiflow-") as folder:
        origin = _as_regular_file(path, reading, Path(folder, "piped"))
        origin.gzipped = _first_bytes(origin).startswith(b"\x1f\x8b")
        start = _first_bytes(origin)
        if start.startswith(_WORKBOOKS):
            raise UserError(f"{origin.name} is a workbook or a zip archive. Save it as CSV.")
        if start == b"PAR1":
            yield Parquet(_unzipped(origin, Path(folder, "unzipped")))
        else:
            yield _text_table(origin, list(wanted))


def _as_regular_file(path: Path, reading: Reading, copy: Path) -> Origin:
    piped = path == STANDARD_STREAM
    name = "standard input" if piped else str(path)
    try:
        with open(sys.stdin.fileno() if piped else path, "rb", closefd=not piped) as file:
            if not piped and path.is_file():
                return Origin(name, path, reading)
            with copy.open("wb") as kept:
                shutil.copyfileobj(file, kept)
    except OSError as error:
        raise UserError(f"Cannot read {name}: {error.strerror}.") from None
    return Origin(name, copy, reading)


def _first_bytes(origin: Origin) -> bytes:
    with origin.open() as (stream, _):
        return bytes(stream.read(4))


def _unzipped(origin: Origin, copy: Path) -> Origin:
    if not origin.gzipped:
        return origin
    with origin.open() as (stream, _), copy.open("wb") as kept:
        shutil.copyfileobj(stream, kept)
    return replace(origin, path=copy, gzipped=False)


def _text_table(origin: Origin, wanted: list[str]) -> Table:
    with origin.open() as (stream, _):
        text = origin.text(stream, errors="replace").read(2**16)
    lines = [line for line in map(str.strip, text.split("\n")) if line]
    if not lines:
        raise UserError(f"{origin.name} is empty.")
    content = [line for line in lines if not line.startswith(_JSON_COMMENTS)][:3]
    start = "".join("".join(content).split())
    if origin.reading.delimiter is None:
        if start.startswith(("[{", "[]")):
            return Json(origin, is_array=True)
        if start.startswith("{") or any(line.startswith('{"') for line in content):
            return Json(origin, is_array=False)
    return Delimited(origin, wanted)


class Json(Table):
    """JSON lines, or one array of objects. A column is a field path."""

    def __init__(self, origin: Origin, is_array: bool) -> None:
        super().__init__(origin)
        self._is_array = is_array
        problems: Problems = {}
        payloads = [self.head.record(row) for row in range(len(self.head))]
        self.names = paths_in(decode_json(payloads, problems))
        if len(problems) > len(payloads) / 2:
            row, reason = next(iter(problems.items()))
            raise UserError(
                f"{self.name} does not hold one JSON object a line: in row {row + 1}, {reason}. "
                "`jq -c .` puts each object on a line."
            )

    def find(self, name: str) -> str | None:
        found = super().find(name)
        if found is None and any(cell is not None for cell in self.head.cells(name)):
            return name  # A path into a list, such as items.0.price.
        return found

    def _read(self, remarks: Counter[str]) -> Iterator[Batch]:
        with self.origin.open() as (stream, share_read):
            # A line that is not text is then refused by itself, as a record of a topic is.
            text = self.origin.text(stream, errors="surrogateescape")
            records = self._items(text) if self._is_array else self._lines(text, remarks)
            first = 1
            while payloads := _take(records):
                problems: Problems = {}
                documents = decode_json(payloads, problems)
                numbers = np.arange(first, first + len(payloads))
                first += len(payloads)
                self.share_read = share_read()
                yield Batch(numbers, partial(pluck, documents), payloads.__getitem__, problems)

    def _lines(self, text: Any, remarks: Counter[str]) -> Iterator[bytes]:
        read_line = partial(text.readline, MAX_MESSAGE_BYTES + 2)
        for line in iter(read_line, ""):
            rest = line
            while len(rest) > MAX_MESSAGE_BYTES and not rest.endswith("\n"):
                rest = read_line()  # The line will be refused: its end is of no use.
            if (line := line.strip()).startswith(_JSON_COMMENTS):
                remarks["comment lines passed over"] += 1
            elif line:
                yield line.removesuffix(",").encode(errors="surrogateescape")

    def _items(self, text: Any) -> Iterator[bytes]:
        whole = text.read(MAX_JSON_ARRAY_CHARACTERS + 1)
        if len(whole) > MAX_JSON_ARRAY_CHARACTERS:
            raise UserError(
                f"{self.name} is one JSON array of over 64 MB. `jq -c '.[]'` makes it JSON lines."
            )
        try:
            return map(bytes, msgspec.json.decode(whole, type=list[msgspec.Raw]))
        except (msgspec.DecodeError, RecursionError) as error:
            raise UserError(f"{self.name} is not a JSON array of objects: {error}.") from None


def _take(records: Iterator[bytes]) -> list[bytes]:
    payloads: list[bytes] = []
    size = 0
    while size < _JSON_BATCH_BYTES and (more := list(islice(records, 64))):
        payloads += more
        size += sum(map(len, more))
    return payloads


class Parquet(Table):
    """The fields of a struct are columns with dotted names."""

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        with self._open() as file:
            self.names = _flatten(file.schema_arrow.empty_table()).column_names

    @contextmanager
    def _open(self) -> Iterator[Any]:
        from pyarrow import parquet

        try:
            with parquet.ParquetFile(self.origin.path, buffer_size=2**16) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise UserError(f"{self.name} is damaged or cut short: {error}") from None

    def _read(self, remarks: Counter[str]) -> Iterator[Batch]:
        with self._open() as file:
            size = max(100, BATCH_CELLS // max(4, len(self.names)))
            done = 0
            for rows in file.iter_batches(size, use_threads=False):
                numbers = np.arange(done + 1, done + 1 + len(rows))
                done += len(rows)
                self.share_read = done / file.metadata.num_rows
                flat = _flatten(pa.Table.from_batches([rows]))
                yield Batch(numbers, partial(_plain_column, flat), _records(rows))


def _flatten(table: Any) -> Any:
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def _plain_column(table: Any, name: str) -> Any:
    cells = table[name].combine_chunks()
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


def _records(rows: Any) -> Any:
    documents: list[Any] = []

    def record(row: int) -> bytes:
        if not documents:
            documents.extend(rows.to_pylist())
        return encode_row(documents[row])

    return record
