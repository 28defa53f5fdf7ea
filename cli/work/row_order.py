"""The order in which the classify step meets two files' rows."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np
from numpy.typing import NDArray
from pandas import Series
from pandas.util import hash_array

from densiflow.operators.classify.ordering import OrderBuffer
from densiflow.operators.state.shard import Shard
from densiflow.operators.state.store import MemoryStore
from densiflow.schemas.block import Indexes
from densiflow.schemas.feature_block import FeatureBlock
from densiflow.tables.ahead import ahead

_END_OF_TIME = 2**62
_COUNTERS = 2**23


class _DiskStore:
    def __init__(self) -> None:
        # A temporary file, which SQLite removes. One thread fills it, and then another reads it.
        self._rows = sqlite3.connect("", check_same_thread=False)
        self._rows.execute("CREATE TABLE store (key TEXT PRIMARY KEY, value BLOB)")

    def get(self, key: str, /) -> bytes | None:
        found = self._rows.execute("SELECT value FROM store WHERE key = ?", [key]).fetchone()
        return bytes(found[0]) if found else None

    def put(self, key: str, value: bytes, /) -> None:
        self._rows.execute("REPLACE INTO store VALUES (?, ?)", [key, value])

    def remove(self, key: str, /) -> None:
        self._rows.execute("DELETE FROM store WHERE key = ?", [key])

    def items(self) -> Iterable[tuple[str, bytes]]:
        return self._rows.execute("SELECT key, value FROM store")

    def close(self) -> None:
        self._rows.close()


def in_time_order(blocks: Iterable[FeatureBlock]) -> Iterator[FeatureBlock]:
    """Sorted on disk by the job's own buffer: ties go source first, then in file order."""
    with closing(_DiskStore()) as store:
        buffer = OrderBuffer(Shard(store, MemoryStore(), {}), _END_OF_TIME)
        count = 0
        for block in filter(len, blocks):
            offsets = np.arange(count, count + len(block))
            count += len(block)
            block.places = np.column_stack([block.times.astype(np.int64), 0 * offsets, offsets])
            buffer.hold(block)
        yield from ahead(buffer.release(_END_OF_TIME))


def sample_by_stream(
    blocks: Iterable[FeatureBlock], size: int, seed: int
) -> dict[str, FeatureBlock]:
    """Up to `size` rows of each stream, drawn evenly from all of its rows, and shuffled."""
    lottery = _Lottery(seed)
    held: list[FeatureBlock] = []
    draws = np.empty(0, np.uint64)
    room = 2 * size
    for block in filter(len, blocks):
        held.append(block)
        draws = np.append(draws, lottery.draw(block))
        if len(draws) > room:
            rows = FeatureBlock.join(held)
            kept = np.concatenate(list(_lowest(rows, draws, size).values()))
            held, draws, room = [rows[kept]], draws[kept], 2 * len(kept)
    if not held:
        return {}
    rows = FeatureBlock.join(held)
    return {stream: rows[kept] for stream, kept in _lowest(rows, draws, size).items()}


def interleave(source: FeatureBlock, target: FeatureBlock) -> FeatureBlock:
    """Each side spread evenly among the other."""
    places = [(np.arange(len(rows)) + 0.5) / len(rows) for rows in (source, target)]
    return FeatureBlock.join([source, target])[np.argsort(np.concatenate(places), kind="stable")]


def _lowest(block: FeatureBlock, draws: NDArray[np.uint64], size: int) -> dict[str, Indexes]:
    return {
        stream: rows[np.argsort(draws[rows])[:size]]
        for stream, rows in block.rows_by_stream().items()
    }


class _Lottery:
    """A seeded random number for each row, from its content and not from its place in the file.

    So a sorted file gives the sample of a shuffled one. Equal rows are told apart by a count.
    """

    def __init__(self, seed: int) -> None:
        self._salt = np.random.default_rng(seed).integers(2**63, dtype=np.uint64)
        # Different rows that share a counter still get fair draws, but ones that depend on order.
        self._counters = np.zeros(_COUNTERS, np.uint32)

    def draw(self, rows: FeatureBlock) -> NDArray[np.uint64]:
        content = np.full(len(rows), self._salt)
        for column in (*rows.numbers.T, *rows.categories.T, rows.labels, rows.streams):
            content = hash_array(content ^ hash_array(np.ascontiguousarray(column)))
        slots = content % _COUNTERS
        earlier = self._counters[slots] + Series(slots).groupby(slots).cumcount().to_numpy(
            np.uint64
        )
        np.add.at(self._counters, slots, 1)
        return np.asarray(hash_array(content + earlier))
