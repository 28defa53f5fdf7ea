"""Samples and batches of a file's rows for the classify step."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray
from pandas import Series
from pandas.util import hash_array

from densiflow.schemas.block import Indexes
from densiflow.schemas.feature_block import PlacedBlock

# Each pair in a block costs a few calls, however few its rows. These bound a block's memory.
_BATCH_ROWS = 100_000
_BATCH_CELLS = 4_000_000


def in_large_blocks(blocks: Iterable[PlacedBlock]) -> Iterator[PlacedBlock]:
    held: list[PlacedBlock] = []
    rows = cells = 0
    for block in filter(len, blocks):
        held.append(block)
        rows, cells = rows + len(block), cells + block.numbers.size + block.categories.size
        if rows >= _BATCH_ROWS or cells >= _BATCH_CELLS:
            yield PlacedBlock.join(held)
            held, rows, cells = [], 0, 0
    if held:
        yield PlacedBlock.join(held)


def sample_by_stream(blocks: Iterable[PlacedBlock], size: int, seed: int) -> dict[str, PlacedBlock]:
    """Up to `size` rows of each stream, drawn evenly from all of its rows, and shuffled."""
    lottery = _Lottery(seed)
    held: list[PlacedBlock] = []
    draws = np.empty(0, np.uint64)
    room = 2 * size
    for block in filter(len, blocks):
        held.append(block)
        draws = np.append(draws, lottery.draw(block))
        if len(draws) > room:
            rows = PlacedBlock.join(held)
            kept = np.concatenate(list(_lowest(rows, draws, size).values()))
            held, draws, room = [rows[kept]], draws[kept], 2 * len(kept)
    if not held:
        return {}
    rows = PlacedBlock.join(held)
    held.clear()
    return {stream: rows[kept] for stream, kept in _lowest(rows, draws, size).items()}


def _lowest(block: PlacedBlock, draws: NDArray[np.uint64], size: int) -> dict[str, Indexes]:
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
        # The hashes of all rows so far, in sorted runs. Each is over twice as long as the next.
        self._runs: list[NDArray[np.uint64]] = []

    def draw(self, rows: PlacedBlock) -> NDArray[np.uint64]:
        content = np.full(len(rows), self._salt)
        for column in (*rows.numbers.T, *rows.categories.T, rows.labels, rows.streams):
            content = hash_array(content ^ hash_array(np.ascontiguousarray(column)))
        earlier = Series(content).groupby(content).cumcount().to_numpy(copy=True)
        for run in self._runs:
            earlier += run.searchsorted(content, "right") - run.searchsorted(content, "left")
        newest = np.sort(content)
        while self._runs and len(self._runs[-1]) <= 2 * len(newest):
            newest = np.sort(np.concatenate([self._runs.pop(), newest]), kind="stable")
        self._runs.append(newest)
        return np.asarray(hash_array(content + earlier.astype(np.uint64)))
