"""Puts rows in order, in memory while they are few and on disk beyond that."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile, TemporaryDirectory, gettempdir
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import structs
from numpy.typing import NDArray

from densiflow.schemas.block import Block, objects
from densiflow.schemas.errors import UserError

B = TypeVar("B", bound=Block)
Places = NDArray[np.int64]

# Rows beyond this many bytes are kept and sorted on disk.
MEMORY_BYTES = 64 * 2**20
_DATABASE: dict[str, Any] = {
    "memory_limit": "400MB",
    "threads": "1",
    "autoinstall_known_extensions": "false",
    "autoload_known_extensions": "false",
}
# The size of the pieces that come out.
_PIECE_BYTES = 2 * 2**20


class Sorter:
    """Arrow tables with the same columns go in. Their rows come out by key, ties as they came."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115 (`sorted` closes it)
        self._writer: Any = None
        self._count = 0
        self._last = -np.inf
        self._in_order = True

    def add(self, rows: Any, keys: NDArray[Any]) -> None:
        if not len(rows):
            return
        self._in_order &= _ascends(keys, self._last)
        self._last = keys[-1]
        places = np.arange(self._count, self._count + len(rows))
        self._count += len(rows)
        # Columns go by number, so that no name of the user's reaches the database.
        columns = [*rows.columns, keys, places]
        table = pa.table(columns, [*(f"c{n}" for n in range(rows.num_columns)), "key", "place"])
        with _on_disk(OSError):
            if self._writer is None:
                self._schema = rows.schema
                self._writer = pa.ipc.new_stream(self._file, table.schema)
            self._writer.write_table(table)

    def sorted(self) -> Iterator[tuple[Any, Places]]:
        """Tables, with the place at which each of their rows went in."""
        with self._file:
            for piece in self._pieces() if self._count else ():
                rows = pa.table(piece.columns[:-2], self._schema.names).cast(self._schema)
                yield rows, piece["place"].to_numpy()

    def close(self) -> None:
        self._file.close()

    def _pieces(self) -> Iterator[Any]:
        self._writer.close()
        size = self._file.tell()
        self._file.seek(0)
        spooled = pa.ipc.open_stream(self._file)
        piece_rows = _piece_rows(self._count, size)
        if self._in_order:
            yield from spooled
        elif size <= MEMORY_BYTES:
            yield from spooled.read_all().sort_by("key").to_batches(piece_rows)
        else:
            import duckdb

            with (
                _on_disk(OSError, duckdb.Error),
                TemporaryDirectory(prefix="densiflow-") as folder,
                duckdb.connect(config={**_DATABASE, "temp_directory": folder}) as database,
            ):
                rows = database.from_arrow(spooled).order("key, place")
                yield from rows.to_arrow_reader(piece_rows)


class InTimeOrder(Generic[B]):
    """Reads all of `blocks`. Then it yields their rows once, by time, and ties as they came.

    With each block comes each of its rows' place among all the rows that went in, from 0.
    """

    def __init__(self, blocks: Iterable[B]) -> None:
        self.rows = 0
        self.moved = False
        """Whether any row came out of time order."""
        self._held: list[B] = []
        self._bytes = 0
        self._sorter = Sorter()
        last = -np.inf
        for block in filter(len, blocks):
            self.rows += len(block)
            self.moved |= not _ascends(block.times, last)
            last = block.times[-1]
            self._like = block[:0]
            self._bytes += sum(column.nbytes for column in _columns(block).values())
            self._held.append(block)
            while self._held and self._bytes > MEMORY_BYTES:
                block = self._held.pop(0)
                self._sorter.add(_packed(block), block.times)

    def __iter__(self) -> Iterator[tuple[B, Places]]:
        for rows, places in self._sorter.sorted():
            yield _unpacked(rows, self._like), places
        if self._held and self.moved:
            whole = type(self._like).join(self._held)
            self._held.clear()
            order = np.argsort(whole.times, kind="stable")
            step = _piece_rows(self.rows, self._bytes)
            for places in np.split(order, range(step, len(order), step)):
                yield whole[places], places
        done = 0
        while self._held:
            block = self._held.pop(0)
            yield block, np.arange(done, done := done + len(block))


@contextmanager
def _on_disk(*faults: type[Exception]) -> Iterator[None]:
    try:
        yield
    except faults as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"Cannot sort in {gettempdir()}, which TMPDIR sets: {cause}") from None


def _ascends(keys: NDArray[Any], after: float) -> bool:
    return bool(keys[0] >= after and (keys[1:] >= keys[:-1]).all())


def _piece_rows(rows: int, size: int) -> int:
    return max(1, rows * _PIECE_BYTES // size)


def _columns(block: Block) -> dict[str, NDArray[Any]]:
    """Those that hold anything."""
    fields = structs.asdict(block).items()
    return {name: column for name, column in fields if column is not None and column.size}


def _packed(block: Block) -> Any:
    """Each cell as bytes. Objects go as JSON, which keeps 7 apart from "7"."""
    packed = {}
    for name, column in _columns(block).items():
        if column.dtype == object:
            data = msgspec.json.Encoder().encode_lines(column.tolist())
            packed[name] = split_lines(data)
        else:
            kind = pa.binary(column.nbytes // len(column))
            buffers = [None, pa.py_buffer(column.tobytes())]
            packed[name] = pa.Array.from_buffers(kind, len(column), buffers).cast(pa.binary())
    return pa.table(packed)


def _unpacked(rows: Any, like: B) -> B:
    columns = {}
    for name, empty in structs.asdict(like).items():
        if empty is None:
            continue
        shape = len(rows), *empty.shape[1:]
        if name not in rows.column_names:
            columns[name] = np.empty(shape, empty.dtype)
        elif empty.dtype == object:
            cells = msgspec.json.Decoder().decode_lines(joined(rows[name].chunks))
            columns[name] = objects(cells) if empty.ndim == 1 else np.array(cells, object)
        else:
            columns[name] = (
                np.frombuffer(joined(rows[name].chunks), empty.dtype).reshape(shape).copy()
            )
    return structs.replace(like, **columns)


def split_lines(data: bytes, is_csv: bool = False) -> Any:
    """An Arrow array of the lines, each with its line end. In CSV, one may lie inside quotes."""
    characters = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(characters == ord("\n"))
    if is_csv:
        ends = ends[np.flatnonzero(characters == ord('"')).searchsorted(ends) % 2 == 0]
    buffers = map(pa.py_buffer, (np.append(0, ends + 1).astype(np.int32), data))
    return pa.Array.from_buffers(pa.binary(), len(ends), [None, *buffers])


def joined(arrays: list[Any]) -> memoryview:
    """The bytes of Arrow arrays' cells, end to end."""
    cells = arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)
    start, end = np.frombuffer(cells.buffers()[1], np.int32)[cells.offset :][[0, len(cells)]]
    return memoryview(cells.buffers()[2]).cast("B")[start:end]
