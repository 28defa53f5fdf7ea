"""A bounded choice of each stream's rows, kept for all streams at once."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densiflow.reports.streams import Floats, Streams, grown, places_in_runs
from densiflow.schemas.block import Indexes, group

Columns = dict[str, NDArray[Any]]
Favoured = Callable[[], list[int]] | None


class Sample:
    """Keeps the rows with the lowest keys in each stream, wherever the blocks were cut.

    The streams share `budget` rows equally, but each has at least `fewest` and at most `most`.
    With keys that choose the latest rows, the few streams that `favoured` names keep `most`.
    """

    def __init__(
        self, streams: Streams, budget: int, fewest: int, most: int, favoured: Favoured = None
    ) -> None:
        self._streams, self._favoured = streams, favoured
        self._budget, self._fewest, self._most = budget, fewest, most
        self._chunks: list[Columns] = []
        self._highest_keys = np.zeros(0)
        self._fresh_rows = 0

    @property
    def allowance(self) -> int:
        return max(self._fewest, min(self._most, self._budget // max(len(self._streams), 1)))

    def add(self, codes: Indexes, keys: Floats, read: Callable[[Indexes], Columns]) -> None:
        """`read` gives the columns of the rows that can still be chosen, which soon are few."""
        if len(self._highest_keys) < len(self._streams):
            self._highest_keys = grown(self._highest_keys, len(self._streams), np.inf)
        rows = np.flatnonzero(keys < self._highest_keys[codes])
        if not len(rows):
            return
        self._chunks.append({"code": codes[rows].astype(np.int32), "key": keys[rows], **read(rows)})
        self._fresh_rows += len(rows)
        if self._fresh_rows > self.allowance * len(self._streams) // 2 + self._most:
            self._prune()
        # Small blocks are merged as they come, so that there are never many chunks to search.
        while len(self._chunks) > 1 and _size(self._chunks[-2]) < 2 * _size(self._chunks[-1]):
            self._chunks[-2:] = [joined(self._chunks[-2:])]

    def of(self, code: int, most: int | None = None) -> Columns:
        """One stream's chosen rows, the lowest key first. Empty if no stream has any."""
        if not self._chunks:
            return {}
        rows = joined([taken(c, np.flatnonzero(c["code"] == code)) for c in self._chunks])
        allowance = self._most if self._favoured else self.allowance
        return taken(rows, np.argsort(rows["key"], kind="stable")[:allowance][:most])

    def _prune(self) -> None:
        rows = joined(self._chunks)
        order = np.argsort(rows["key"], kind="stable")
        order = order[group(rows["code"][order])[0]]
        places = places_in_runs(rows["code"][order])
        allowances = np.full(len(self._streams), self.allowance, np.int32)
        allowances[self._favoured() if self._favoured else []] = self._most
        room = allowances[rows["code"][order]] - places
        last = order[room == 1]
        self._highest_keys[rows["code"][last]] = rows["key"][last]
        self._chunks = [taken(rows, order[room > 0])]
        self._fresh_rows = 0


def sampling_keys(ordinals: Floats, latest: bool) -> Floats:
    """Keys that choose the latest rows, or else a fixed random sample of them all."""
    if latest:
        return -ordinals
    # SplitMix64. An even stride would beat against a periodic series.
    mixed = ordinals.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed.astype(np.float64)


def in_order(rows: Columns) -> Columns:
    return taken(rows, np.argsort(rows["ordinal"])) if rows else rows


def _size(chunk: Columns) -> int:
    return len(chunk["code"])


def taken(columns: Columns, rows: Indexes | NDArray[np.bool_]) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def joined(chunks: list[Columns]) -> Columns:
    """Takes the columns out of the chunks one by one, so that only one is ever held twice."""
    return {name: np.concatenate([chunk.pop(name) for chunk in chunks]) for name in list(chunks[0])}
