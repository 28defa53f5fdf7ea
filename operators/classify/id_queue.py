"""A queue in managed state whose entries can be found by id, and leave at their deadlines.

An entry's serial number is its place among all that the queue has ever held. Entries lie in small
pages, which never change once they are full. Each segment of many pages has an index of its ids'
hashes, and the marks that do change. So a block of rows is looked up in a few indexes at once, and
costs at most one read of each page that it needs.
"""

from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import groupby
from typing import Annotated

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from densiflow.estimators.stored import Format, Shape
from densiflow.operators.classify.pages import Pages
from densiflow.schemas.feature_block import OBJECT_BYTES

# Stored state depends on both sizes.
PAGE_ENTRIES = 128
SEGMENT_ENTRIES = 128 * PAGE_ENTRIES
NO_CLASS = 0


class Entry(Struct, gc=False):
    """A target record, or a label that came before its record."""

    id: str | int
    stream: str
    key: bytes | None
    time: float
    timestamp: int
    topic: str
    partition: int
    offset: int
    payload: bytes | None
    categories: list[str | None]
    numbers: bytes
    """Little-endian float64."""
    deadline: int = 0


class Entries(Struct):
    entries: list[Entry] = []

    @property
    def nbytes(self) -> int:
        fields = len(Entry.__struct_fields__)
        return sum(
            OBJECT_BYTES * (fields + len(e.categories)) + len(e.numbers) + len(e.payload or b"")
            for e in self.entries
        )


class Index(Struct):
    hashes: Annotated[NDArray[np.int64], Shape("ids")]
    """Sorted, and where they are equal the newest is last."""
    serials: Annotated[NDArray[np.int64], Shape("ids")]

    @classmethod
    def empty(cls) -> "Index":
        return cls(np.empty(0, np.int64), np.empty(0, np.int64))

    @property
    def nbytes(self) -> int:
        return self.hashes.nbytes + self.serials.nbytes


class Marks(Struct):
    """A class's number for each entry of a segment, or `NO_CLASS`."""

    label: bytearray = bytearray()
    learned: bytearray = bytearray()
    predicted: bytearray = bytearray()

    @property
    def nbytes(self) -> int:
        return 3 * len(self.label)


class Extent(Struct):
    first_segment: int = 0
    first: int = 0
    """The serial of the oldest entry that has not left."""
    end: int = 0
    last_deadline: int = 0
    segment_deadlines: list[int] = []
    """The last deadline in each full segment."""


ENTRIES = Format("held entries", 1, Entries)
INDEX = Format("id index", 1, Index)
MARKS = Format("label marks", 1, Marks)


def hash_id(record_id: str | int) -> int:
    """7 and "7" are one id. Stored state depends on this hash: it can never change."""
    return int.from_bytes(blake2b(str(record_id).encode(), digest_size=8).digest(), signed=True)


class IdQueue:
    """For one block of rows: `look_up` their ids, do the work, and `save`.

    It changes `extent` in place, and leaves storing that to its owner.
    """

    def __init__(self, pages: Pages, name: str, extent: Extent) -> None:
        self._pages = pages
        self._name = name
        self._extent = extent
        self._serials: dict[int, int] = {}
        self._added: list[tuple[int, int]] = []
        self._entries: dict[int, Entry] = {}
        self._forgotten_from = extent.first_segment

    def look_up(self, hashes: list[int]) -> None:
        """Readies `find` for these ids."""
        wanted = np.unique(np.array(hashes, np.int64))
        for segment in self._segments():
            index = self._pages.read(self._key("index", segment), INDEX)
            places = np.searchsorted(index.hashes, wanted, "right") - 1
            found = index.hashes[places] == wanted
            serials = index.serials[places[found]].tolist()
            self._serials.update(zip(wanted[found].tolist(), serials, strict=True))

    def fetch(self, hashes: Iterable[int]) -> None:
        """Reads the entries of these ids page by page, however small the cache is."""
        serials = sorted(s for s in map(self.find, hashes) if s is not None and self.holds(s))
        for page, on_page in groupby(serials, lambda serial: serial // PAGE_ENTRIES):
            entries = self._pages.read(self._key("page", page), ENTRIES).entries
            self._entries.update((serial, entries[serial % PAGE_ENTRIES]) for serial in on_page)

    def find(self, hashed: int) -> int | None:
        """The serial of the id's newest entry, which may have left."""
        serial = self._serials.get(hashed, -1)
        return serial if serial >= self._extent.first_segment * SEGMENT_ENTRIES else None

    def holds(self, serial: int) -> bool:
        return serial >= self._extent.first

    def entry(self, serial: int) -> Entry:
        if serial not in self._entries:
            page, place = divmod(serial, PAGE_ENTRIES)
            entries = self._pages.read(self._key("page", page), ENTRIES).entries
            self._entries.update(enumerate(entries, serial - place))
        return self._entries[serial]

    def marks(self, serial: int) -> tuple[Marks, int]:
        """The segment's marks, to be changed in place, and the entry's place in them."""
        segment, place = divmod(serial, SEGMENT_ENTRIES)
        return self._pages.edit(self._key("marks", segment), MARKS, Marks), place

    def add(self, hashed: int, entry: Entry) -> int:
        """Gives its serial. Its deadline becomes no earlier than those before it."""
        extent = self._extent
        serial = self._serials[hashed] = extent.end
        entry.deadline = max(entry.deadline, extent.last_deadline) if serial else entry.deadline
        extent.end, extent.last_deadline = serial + 1, entry.deadline
        if extent.end % SEGMENT_ENTRIES == 0:
            extent.segment_deadlines.append(entry.deadline)
        page = self._pages.edit(self._key("page", serial // PAGE_ENTRIES), ENTRIES, Entries)
        page.entries.append(entry)
        self._entries[serial] = entry
        self._added.append((hashed, serial))
        marks, _ = self.marks(serial)
        for column in (marks.label, marks.learned, marks.predicted):
            column.append(NO_CLASS)
        return serial

    def pop_due(self, time: float, stamped: float = np.inf) -> Iterator[tuple[int, Entry]]:
        """The oldest entries, while they are due before `time` and stamped before `stamped`.

        Their ids and marks stay.
        """
        extent = self._extent
        while (serial := extent.first) < extent.end:
            if (entry := self.entry(serial)).deadline >= time or entry.timestamp >= stamped:
                return
            extent.first += 1
            del self._entries[serial]
            if extent.first % PAGE_ENTRIES == 0:
                self._pages.remove(self._key("page", serial // PAGE_ENTRIES))
            yield serial, entry

    def forget_ids(self, time: float) -> None:
        """Of each full segment whose entries all left before `time`."""
        extent = self._extent
        while extent.segment_deadlines and extent.segment_deadlines[0] < time:
            del extent.segment_deadlines[0]
            extent.first_segment += 1

    def save(self) -> None:
        for segment, added in groupby(self._added, lambda pair: pair[1] // SEGMENT_ENTRIES):
            index = self._pages.edit(self._key("index", segment), INDEX, Index.empty)
            new_hashes, new_serials = np.array(sorted(added), np.int64).T
            places = np.searchsorted(index.hashes, new_hashes, "right")
            index.hashes = np.insert(index.hashes, places, new_hashes)
            index.serials = np.insert(index.serials, places, new_serials)
        self._remove_segments(range(self._forgotten_from, self._extent.first_segment))

    def clear(self) -> None:
        """Removes all of its pages, after which the owner must drop its extent."""
        extent = self._extent
        for page in range(extent.first // PAGE_ENTRIES, extent.end // PAGE_ENTRIES + 1):
            self._pages.remove(self._key("page", page))
        self._remove_segments(self._segments())

    def _segments(self) -> range:
        return range(self._extent.first_segment, -(-self._extent.end // SEGMENT_ENTRIES))

    def _remove_segments(self, segments: range) -> None:
        for segment in segments:
            self._pages.remove(self._key("index", segment))
            self._pages.remove(self._key("marks", segment))

    def _key(self, kind: str, number: int) -> str:
        return f"{kind} {number} of {self._name}"
