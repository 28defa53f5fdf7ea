"""Blocks that wait in state while a shard's active streams outnumber its cache.

Streams report in turn, so each record would load and save a model. Held blocks are scored as one,
and that cost is then shared among several values of each stream.
"""

from densiflow.operators.state.store import Store
from densiflow.schemas.block import Block
from densiflow.schemas.decoded import DECODED_VALUES, Decoded

# With this many values a stream, moving its model costs about as much as scoring them.
VALUES_PER_STREAM = 32
# Bounds the memory that they and their scores take, here and in the JVM.
MOST_ROWS = 125_000


class HeldBlocks:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.wait_seconds = 0.0
        """How long the next block is to wait for others."""
        self._blocks = self._rows = 0
        while data := store.get(_key(self._blocks)):
            self._blocks += 1
            self._rows += len(DECODED_VALUES.unpack(data).block or ())

    def __len__(self) -> int:
        return self._rows

    def are_enough(self, streams: int) -> bool:
        return self._rows >= min(VALUES_PER_STREAM * streams, MOST_ROWS)

    def add(self, block: Block) -> None:
        self._store.put(_key(self._blocks), DECODED_VALUES.pack(Decoded(block)))
        self._blocks += 1
        self._rows += len(block)

    def take(self) -> Block:
        keys = list(map(_key, range(self._blocks)))
        parts = [DECODED_VALUES.unpack(self._store.get(key) or b"") for key in keys]
        for key in keys:
            self._store.remove(key)
        self._blocks = self._rows = 0
        return Block.join([part.block for part in parts if part.block])


def _key(number: int) -> str:
    return f"held/{number}"
