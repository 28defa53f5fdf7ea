"""The little that a step needs from managed state, and the same in memory for files."""

from collections.abc import Iterable
from typing import Protocol


class Store(Protocol):
    """Flink's `MapState[str, bytes]` fits as it is."""

    def get(self, key: str, /) -> bytes | None: ...
    def put(self, key: str, value: bytes, /) -> None: ...
    def remove(self, key: str, /) -> None: ...
    def items(self) -> Iterable[tuple[str, bytes]]: ...


class MemoryStore(dict[str, bytes]):
    put = dict.__setitem__

    def remove(self, key: str, /) -> None:
        self.pop(key, None)
