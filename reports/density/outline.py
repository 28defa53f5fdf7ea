"""The rows that give each stream's chart its shape, in bounded memory."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from densiflow.reports.sample import Columns, joined, sampling_keys, taken
from densiflow.reports.streams import Floats, Rows, Streams
from densiflow.schemas.block import Indexes, group

Mask = NDArray[np.bool_]


class Outline:
    """Cuts each stream into equal buckets, and keeps the lowest, highest and a random row of each.

    So no extreme is lost, and the random rows are a fair sample. The streams share `budget`
    buckets, of which one takes at most `most`; the few that `favoured` names get 1/16 of
    that at least. A bucket's size is a power of two, so two merge into what one would have held.
    """

    TOTALS = ("doublings",)

    def __init__(
        self, streams: Streams, budget: int, most: int, favoured: Callable[[], list[int]]
    ) -> None:
        self._streams, self._favoured = streams, favoured
        self._budget, self._most = budget, most
        self._chunks: list[Columns] = []
        self._is_sorted = True
        self._width = 1
        self._fresh_rows = 0

    @property
    def buckets(self) -> int:
        """Of each stream. More dimensions mean more rows in a bucket, and wider ones."""
        share = self._budget // (max(len(self._streams), 1) * self._width**2)
        return min(max(share, 1), self._most)

    @property
    def _favoured_buckets(self) -> int:
        return max(self.buckets, self._most // (16 * self._width**2))

    def add(self, rows: Rows, values: Floats, read: Callable[[Indexes], Columns]) -> None:
        """`read` gives the other columns of the rows that can still be kept."""
        self._width = values.shape[1]
        order, _ = group(rows.codes)
        block = taken({"code": rows.codes, "ordinal": rows.ordinals, "value": values}, order)
        # In order of arrival, which is the quickest in which to read them.
        chosen = np.sort(order[self.shaping(block, self._most)])
        self._chunks.append({"code": rows.codes[chosen].astype(np.int32), **read(chosen)})
        self._is_sorted = False
        self._fresh_rows += len(chosen)
        if self._fresh_rows > self.buckets * len(self._streams) + self._most:
            self._prune()

    def all(self) -> Columns:
        """By stream, and within a stream in order of arrival."""
        if not self._is_sorted:
            self._is_sorted = True
            rows = joined(self._chunks)
            order, _ = group(rows["code"])
            self._chunks = [_moved(rows, order)]
        return self._chunks[0] if self._chunks else {}

    def of(self, code: int) -> Columns:
        if not (rows := self.all()):
            return {}
        start, stop = np.searchsorted(rows["code"], [code, code + 1])
        return taken(rows, np.arange(start, stop))

    def shaping(self, rows: Columns, buckets: int | Indexes) -> Mask:
        """Which of these rows a stream keeps if it has only so many buckets, or each its own."""
        firsts = _firsts(rows, self._doublings(buckets))
        chosen = _lowest(sampling_keys(rows["ordinal"], latest=False), firsts)
        for column in rows["value"].T:
            chosen |= _lowest(column, firsts) | _lowest(-column, firsts)
        return chosen

    def fair(self, rows: Columns) -> Mask:
        """Which of these rows are the random ones, of the smallest buckets that are all there."""
        doublings = np.maximum(self._streams["doublings"], self._doublings(self._favoured_buckets))
        return _lowest(sampling_keys(rows["ordinal"], latest=False), _firsts(rows, doublings))

    def _doublings(self, buckets: int | Indexes) -> Floats:
        """How often each stream's buckets must double in size for there to be only so many."""
        return np.asarray(np.ceil(np.log2(np.maximum(self._streams["rows"] / buckets, 1))))

    def _prune(self) -> None:
        allowances = np.full(len(self._streams), self.buckets)
        allowances[self._favoured()] = self._favoured_buckets
        doublings = self._streams["doublings"]
        np.maximum(doublings, self._doublings(allowances), out=doublings)
        kept = self.all()
        self._chunks = [_moved(kept, self.shaping(kept, allowances))]
        self._fresh_rows = 0


def _firsts(rows: Columns, doublings: Floats) -> Mask:
    """Whether each row is the first of its bucket."""
    codes = rows["code"]
    places = (rows["ordinal"].astype(np.int64) - 1) >> doublings.astype(np.int8)[codes]
    firsts = np.ones(len(codes), bool)
    firsts[1:] = (codes[1:] != codes[:-1]) | (places[1:] != places[:-1])
    return firsts


def _moved(rows: Columns, chosen: Indexes | Mask) -> Columns:
    """Takes the columns out one by one, so that only one is ever held twice."""
    return {name: rows.pop(name)[chosen] for name in list(rows)}


def _lowest(column: NDArray[np.float64], firsts: Mask) -> Mask:
    """Marks the first lowest value of each bucket."""
    if firsts.all():
        return firsts.copy()
    bucket = np.cumsum(firsts, dtype=np.int32) - 1
    ties = np.flatnonzero(column == np.fmin.reduceat(column, np.flatnonzero(firsts))[bucket])
    chosen = np.zeros(len(column), bool)
    chosen[ties[np.diff(bucket[ties], prepend=-1) != 0]] = True
    return chosen
