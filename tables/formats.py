"""Opens users' files and folders as one table. A file's content decides its format."""

import glob
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from densiflow.schemas.errors import UserError
from densiflow.tables.batch import Batch, File, Remarks
from densiflow.tables.delimited import Delimited
from densiflow.tables.json_rows import COMMENTS, JsonRows, encode_row
from densiflow.tables.reading import Reading
from densiflow.tables.table import Reader, Table

__all__ = ["STANDARD_STREAM", "encode_row", "files_in", "open_table"]

STANDARD_STREAM = Path("-")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET = b"PAR1"
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# Rows times columns in a batch of Parquet, which bounds its memory.
_BATCH_CELLS = 400_000


@contextmanager
def open_table(
    paths: Path | Sequence[Path], reading: Reading, wanted: Iterable[str] = ()
) -> Iterator[Table]:
    """`wanted` are the column names that the user gave, which help to find the header or rows."""
    paths = [paths] if isinstance(paths, Path) else list(paths)
    found = [(path, inner) for path in paths for inner in files_in(path)]
    if len({inner.resolve() for _, inner in found}) < len(found):
        raise UserError("A file is named twice, and its rows would count twice.")
    with TemporaryDirectory(prefix="densiflow-") as folder:
        files: list[File] = []
        for path, inner in found:
            files.append(file := _regular(inner, reading, Path(folder, str(len(files)))))
            file.partition = _partition(inner.relative_to(path)) if path.is_dir() else {}
        name = files[0].name if paths[0] == STANDARD_STREAM else str(paths[0])
        name += f" and {len(paths) - 1} more" * (len(paths) > 1)
        if not (files := [file for file in files if _start(file).strip()]):
            raise UserError(f"{name} is empty.")
        yield Table(name, files, partial(_reader, wanted=list(wanted)))


def files_in(path: Path) -> list[Path]:
    """A folder's files, less those such as _SUCCESS and .crc; or a pattern's; or the file."""
    if path.is_dir():
        if (path / "_delta_log").exists():
            raise UserError(f"{path} is a Delta table, whose files hold old rows too. Export it.")
        inside = (file.relative_to(path) for file in path.rglob("*") if file.is_file())
        found = [path / file for file in inside if not re.search(r"(^|/)[_.]", str(file))]
    else:
        found = [path] if path.exists() else list(map(Path, glob.glob(str(path)))) or [path]
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def _partition(path: Path) -> dict[str, str | None]:
    """Spark and Hive keep a column that a table is cut by in the names of its folders."""
    pairs = (folder.split("=", 1) for folder in path.parent.parts if "=" in folder)
    return {name: None if value == _HIVE_NULL else unquote(value) for name, value in pairs}


def _regular(path: Path, reading: Reading, copy: Path) -> File:
    """A pipe is copied, and so is gzipped Parquet, which has to be read from its end."""
    piped = path == STANDARD_STREAM
    file = File("standard input" if piped else str(path), path, reading)
    try:
        with open(sys.stdin.fileno() if piped else path, "rb", closefd=not piped) as stream:
            if piped or not path.is_file():
                file.path = _copied(stream, copy)
    except OSError as error:
        raise UserError(f"Cannot read {file.name}: {error.strerror}.") from None
    file.gzipped = _start(file).startswith(b"\x1f\x8b")
    if file.gzipped and _start(file).startswith(_PARQUET):
        with file.open() as stream:
            return File(file.name, _copied(stream, copy.with_suffix(".parquet")), reading)
    return file


def _copied(stream: Any, copy: Path) -> Path:
    with copy.open("wb") as kept:
        shutil.copyfileobj(stream, kept)
    return copy


def _start(file: File) -> bytes:
    with file.open() as stream:
        return bytes(stream.read(2**16))


def _reader(file: File, wanted: list[str]) -> Reader:
    if (start := _start(file)).startswith(_WORKBOOKS):
        raise UserError(f"{file.name} is a workbook or a zip archive. Save it as CSV.")
    if start.startswith(_PARQUET):
        return partial(_parquet_batches, file)
    with file.text("replace") as text:
        lines = map(str.strip, text.read(2**16).split("\n"))
    content = [line for line in lines if line and not line.encode().startswith(COMMENTS)][:3]
    is_json = "".join("".join(content).split()).startswith(("{", "[{", "[]", "[[{"))
    if file.reading.delimiter is None and (is_json or any(c.startswith('{"') for c in content)):
        return JsonRows(file, wanted)
    return Delimited(file, wanted)


def _parquet_batches(file: File, _: Remarks) -> Iterator[Batch]:
    from pyarrow import parquet

    try:
        with file.open() as stream, parquet.ParquetFile(stream, buffer_size=2**16) as opened:
            size = max(100, _BATCH_CELLS // max(4, opened.metadata.num_columns))
            for piece in opened.iter_batches(size, use_threads=False):
                rows = pa.Table.from_batches([piece])
                for name in sorted(file.partition.keys() - rows.column_names):
                    value = pa.scalar(file.partition[name], pa.string())
                    rows = rows.append_column(name, pa.repeat(value, len(rows)))
                yield _parquet_batch(rows)
    except pa.ArrowException as error:
        raise UserError(f"{file.name} is damaged or cut short: {error}") from None


def _parquet_batch(rows: Any) -> Batch:
    """The fields of a struct are columns with dotted names."""
    documents, flat = cache(rows.to_pylist), rows
    while any(map(pa.types.is_struct, flat.schema.types)):
        flat = flat.flatten()
    columns = {
        name: cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
        for name, cells in zip(
            flat.column_names, (c.combine_chunks() for c in flat.columns), strict=True
        )
    }
    return Batch(len(rows), columns, lambda row: encode_row(documents()[row]), {})
