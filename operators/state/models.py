"""Keeps one model per stream: whole in the store, and the recently used ones in memory too.

Writing a model for every few records would cost more than learning them. So the store holds the
model as of its last save and a journal of the records since, which are replayed on load. The
journal is cut into pages, and only the last page is ever rewritten.
"""

from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from msgspec import Struct

from densiflow.estimators.stored import Format
from densiflow.operators.state import version1
from densiflow.operators.state.shard import Shard

PAGE_BYTES = 1024
# Each page is one round trip to the JVM when a model is loaded.
MAX_PAGES = 64
# A large model may have a page for each this many of its bytes, since saving it costs more.
MODEL_BYTES_PER_PAGE = 16_384
# Python's own cost of a cached model, beside its arrays.
_OVERHEAD_BYTES = 2048


class Page(Struct):
    entries: bytes


PAGE = Format("journal page", 2, Page, (version1.page,), headerless=True)


class Model(Protocol):
    @property
    def settings(self) -> Any: ...
    @property
    def nbytes(self) -> int: ...
    def retune(self, settings: Any) -> None: ...
    def to_bytes(self) -> bytes: ...


M = TypeVar("M", bound=Model)


class StreamModels(Protocol):
    """What a job needs of however a step keeps its streams' models."""

    def expire(self, shard: Shard) -> None:
        """Counts one sweep, and forgets the streams that have been idle too long."""

    def adopt(self, shard: Shard, estimators: Iterable[tuple[str, Any]]) -> None:
        """Stores and counts these estimators, retuned, in a shard that has none."""


@dataclass(slots=True)
class Kept(Generic[M]):
    shard: Shard
    stream: str
    model: M
    saved_bytes: int = 0
    """0 until the model's first save."""
    journal_bytes: int = 0
    full_pages: int = 0
    last_page: bytes = b""
    cached_bytes: int = 0
    sweep: int = -1


class Models(ABC, Generic[M]):
    def __init__(self, settings: Any, cache_bytes: float) -> None:
        self.settings = settings
        self._room = cache_bytes
        self._cache: OrderedDict[tuple[Shard, str], Kept[M]] = OrderedDict()
        """By shard too, since a worker may hold two replicas of one stream."""

    @abstractmethod
    def _new(self) -> M: ...

    @abstractmethod
    def _open(self, saved: bytes, journal: list[bytes]) -> M:
        """The saved model with the journal's pages replayed. A page holds whole entries."""

    def find(self, shard: Shard, stream: str) -> Kept[M] | None:
        if kept := self._cache.get((shard, stream)):
            self._cache.move_to_end((shard, stream))
            return kept
        if (saved := shard.data.get(_model_key(stream))) is None:
            return None
        pages = _read_pages(shard, stream)
        kept = Kept(shard, stream, self._open(saved, pages), len(saved), sum(map(len, pages)))
        if pages and len(pages[-1]) < PAGE_BYTES:
            kept.last_page = pages.pop()
        kept.full_pages = len(pages)
        if kept.model.settings != self.settings:
            kept.model.retune(self.settings)
            self._save(shard, kept)  # A journal is only right under the settings it was run with.
        self.hold(kept)
        return kept

    def take(self, shard: Shard, stream: str) -> Kept[M]:
        """The stream's model, new if need be. Call `record` once it has learned."""
        return self.find(shard, stream) or Kept(shard, stream, self._new())

    def record(self, shard: Shard, kept: Kept[M], entry: bytes | None) -> None:
        """Stores what the model has just learned: as a journal entry, or with None by a save."""
        most_pages = max(MAX_PAGES, kept.saved_bytes // MODEL_BYTES_PER_PAGE)
        if entry is None or not kept.saved_bytes or kept.full_pages >= most_pages:
            self._save(shard, kept)
            self.hold(kept)
        else:
            if not kept.journal_bytes:  # A model builds its tables when it is first used.
                self.hold(kept)
            kept.journal_bytes += len(entry)
            kept.last_page += entry
            shard.data.put(_page_key(kept.stream, kept.full_pages), PAGE.pack(Page(kept.last_page)))
            if len(kept.last_page) >= PAGE_BYTES:
                kept.full_pages += 1
                kept.last_page = b""
                self.hold(kept)
        if kept.sweep != shard.header.sweeps:
            kept.sweep = shard.header.sweeps
            shard.touch(kept.stream)

    def hold(self, kept: Kept[M]) -> None:
        """Caches the model at its present size, and drops the least recently used to make room."""
        size = kept.model.nbytes + len(kept.stream) + PAGE_BYTES + _OVERHEAD_BYTES
        self._room -= size - kept.cached_bytes
        kept.cached_bytes = size
        self._cache[kept.shard, kept.stream] = kept
        while self._room < 0 and len(self._cache) > 1:
            self._room += self._cache.popitem(last=False)[1].cached_bytes

    def estimators(self, shard: Shard) -> Iterator[tuple[str, M]]:
        """Every stream's model, with its journal replayed. Changes nothing."""
        for stream, _ in shard.seen.items():
            if saved := shard.data.get(_model_key(stream)):
                yield stream, self._open(saved, _read_pages(shard, stream))

    def adopt(self, shard: Shard, estimators: Iterable[tuple[str, M]]) -> None:
        count = 0
        for stream, model in estimators:
            model.retune(self.settings)
            self.record(shard, Kept(shard, stream, model), None)
            count += 1
        shard.count_streams(count)

    def expire(self, shard: Shard) -> None:
        for stream in shard.sweep():
            self.forget(shard, stream)

    def forget(self, shard: Shard, stream: str) -> None:
        if kept := self._cache.pop((shard, stream), None):
            self._room += kept.cached_bytes
        for page in range(len(_read_pages(shard, stream))):
            shard.data.remove(_page_key(stream, page))
        shard.data.remove(_model_key(stream))

    def _save(self, shard: Shard, kept: Kept[M]) -> None:
        saved = kept.model.to_bytes()
        shard.data.put(_model_key(kept.stream), saved)
        for page in range(kept.full_pages + bool(kept.last_page)):
            shard.data.remove(_page_key(kept.stream, page))
        kept.saved_bytes = len(saved)
        kept.journal_bytes, kept.full_pages, kept.last_page = 0, 0, b""


def _model_key(stream: str) -> str:
    return f"model/{stream}"


def _page_key(stream: str, page: int) -> str:
    return f"{page}/{stream}"


def _read_pages(shard: Shard, stream: str) -> list[bytes]:
    pages: list[bytes] = []
    while page := shard.data.get(_page_key(stream, len(pages))):
        pages.append(PAGE.unpack(page).entries)
        if len(pages[-1]) < PAGE_BYTES:
            break
    return pages
