"""Puts a shard's source and target rows into the order of their Kafka timestamps."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from densiflow.estimators.stored import Format
from densiflow.operators.state.shard import Shard
from densiflow.schemas.feature_block import FEATURE_BLOCK, FeatureBlock

# Small enough to read again when only a part is released.
CHUNK_ROWS = 1000
# Released together, which bounds the memory that a long release needs.
CHUNKS_AT_ONCE = 16
# Most chunks are released a moment after they are stored, so the latest stay in memory too.
CACHE_BYTES = 16 * 2**20
NEVER = -(2**63)


class Chunk(Struct, array_like=True):
    """A stored block, sorted by time, whose last `rows` rows are still held."""

    number: int
    rows: int
    first: int
    last: int


class Chunks(Struct):
    held: list[Chunk] = []
    made: int = 0


CHUNKS = Format("chunks", 1, Chunks)


class OrderBuffer:
    """Ties go source first, then by partition and offset."""

    def __init__(self, shard: Shard, most_rows: int) -> None:
        self._store = shard.data
        self._most_rows = most_rows
        self._chunks = shard.read("chunks", CHUNKS, Chunks)
        self._cache: dict[int, bytes] = {}

    def __len__(self) -> int:
        return sum(chunk.rows for chunk in self._chunks.held)

    @property
    def first(self) -> int:
        return min(chunk.first for chunk in self._chunks.held)

    @property
    def last(self) -> int:
        return max((chunk.last for chunk in self._chunks.held), default=NEVER)

    def hold(self, block: FeatureBlock) -> None:
        block = _in_order(block)
        for start in range(0, len(block), CHUNK_ROWS):
            rows = block[start : start + CHUNK_ROWS]
            assert rows.places is not None
            first, last = rows.places[[0, -1], 0].tolist()
            packed = FEATURE_BLOCK.pack(rows)
            self._store.put(f"chunk/{self._chunks.made}", packed)
            self._remember(self._chunks.made, packed)
            self._chunks.held.append(Chunk(self._chunks.made, len(rows), first, last))
            self._chunks.made += 1
        self._save()

    def release(self, time: int) -> Iterator[FeatureBlock]:
        """The rows up to `time`, and as many more as bring the buffer within its cap."""
        while self._chunks.held:
            held = sorted(self._chunks.held, key=lambda chunk: chunk.first)
            until = max(time, held[0].last) if len(self) > self._most_rows else time
            if held[0].first > until:
                return
            if len(held) > CHUNKS_AT_ONCE:
                until = min(until, held[CHUNKS_AT_ONCE].first)
            parts = [self._take(chunk, until) for chunk in held if chunk.first <= until]
            self._chunks.held = [chunk for chunk in held if chunk.rows]
            self._save()
            yield _in_order(FeatureBlock.join(parts))

    def _take(self, chunk: Chunk, until: int) -> FeatureBlock:
        key = f"chunk/{chunk.number}"
        packed = self._cache.pop(chunk.number, None) or self._store.get(key) or b""
        rows = FEATURE_BLOCK.unpack(packed)[-chunk.rows :]
        assert rows.places is not None
        due = int(np.searchsorted(rows.places[:, 0], until, "right"))
        chunk.rows -= due
        if chunk.rows:
            chunk.first = int(rows.places[due, 0])
            self._remember(chunk.number, packed)
        else:
            self._store.remove(key)
        return rows[:due]

    def _remember(self, number: int, packed: bytes) -> None:
        self._cache[number] = packed
        excess = sum(map(len, self._cache.values())) - CACHE_BYTES
        while excess > 0:
            excess -= len(self._cache.pop(next(iter(self._cache))))

    def _save(self) -> None:
        self._store.put("chunks", CHUNKS.pack(self._chunks))


def _in_order(block: FeatureBlock) -> FeatureBlock:
    assert block.places is not None
    timestamp, partition, offset = block.places.T
    return block[np.lexsort((offset, partition, ~block.is_source, timestamp))]
