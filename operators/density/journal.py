"""The rows that a shard has had since its models were saved. A block costs one write.

A row's position is the number of rows that the shard had before it. A page is stored under the
position of its first row, so each page gives the key of the next.
"""

from typing import Annotated, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from densiflow.estimators.stored import Format, Shape, require
from densiflow.operators.state.store import Store

# Each page is one round trip to the JVM at a restart, so short ones are merged, this many at once.
SHORT_PAGE_ROWS = 2048
MERGED_PAGES = 32


class Page(Struct):
    slots: Annotated[NDArray[np.int32], Shape("rows")]
    values: Annotated[NDArray[np.float64], Shape("rows", "dimensions")]
    seconds: Annotated[NDArray[np.float64], Shape("rows")]
    is_first: Annotated[NDArray[np.bool_], Shape("rows")]
    """Whether the row is its stream's first."""
    names: list[str]
    """The stream of each first row."""

    def __len__(self) -> int:
        return len(self.slots)

    def check_stored(self) -> None:
        require(len(self) and self.slots.min() >= 0, "a slot is out of range")
        require(self.is_first.sum() == len(self.names), "a new stream has no name")

    def after(self, count: int) -> Self:
        """Without its first `count` rows."""
        rows = slice(count, None)
        names = self.names[np.count_nonzero(self.is_first[:count]) :]
        return type(self)(
            self.slots[rows], self.values[rows], self.seconds[rows], self.is_first[rows], names
        )

    @classmethod
    def join(cls, pages: list[Self]) -> Self:
        return cls(
            np.concatenate([page.slots for page in pages]),
            np.concatenate([page.values for page in pages]),
            np.concatenate([page.seconds for page in pages]),
            np.concatenate([page.is_first for page in pages]),
            [name for page in pages for name in page.names],
        )


PAGE = Format("density journal page", 1, Page)


class Journal:
    def __init__(self, store: Store, start: int) -> None:
        self._store = store
        self.start = self.end = start
        self._pages: list[int] = []
        self._short: list[Page] = []
        """The latest pages, for as long as they are short."""

    def __len__(self) -> int:
        return self.end - self.start

    def read(self) -> Page | None:
        """All stored rows. Call it once, before anything is added."""
        pages = []
        while data := self._store.get(_key(self.end)):
            pages.append(PAGE.unpack(data))
            self._pages.append(self.end)
            self.end += len(pages[-1])
        return Page.join(pages) if pages else None

    def append(self, page: Page) -> None:
        if len(self._short) == MERGED_PAGES:
            for _ in self._short:
                self.end = self._pages.pop()
                self._store.remove(_key(self.end))
            page, self._short = Page.join([*self._short, page]), []
        self._short = [*self._short, page] if len(page) < SHORT_PAGE_ROWS else []
        self._store.put(_key(self.end), PAGE.pack(page))
        self._pages.append(self.end)
        self.end += len(page)

    def skip(self, count: int) -> None:
        """Counts rows without keeping them, for a run that saves everything or nothing."""
        self.end += count

    def mark(self) -> int:
        """The present position, at which a page will always begin."""
        self._short = []
        return self.end

    def drop_before(self, mark: int) -> None:
        for position in self._pages:
            if position < mark:
                self._store.remove(_key(position))
        self._pages = [position for position in self._pages if position >= mark]
        self.start = mark


def _key(position: int) -> str:
    return f"journal/{position}"
