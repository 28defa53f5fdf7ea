"""A shard: the streams whose names hash alike, and which share one Flink key."""

import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from densiflow.estimators.stored import Format
from densiflow.operators.state.store import MemoryStore, Store
from densiflow.schemas.errors import UserError

T = TypeVar("T")

# Idle time is counted in sweeps, not by the clock, so that an outage expires nothing.
SWEEPS_PER_EXPIRY = 4


class Header(msgspec.Struct):
    fixed: dict[str, Any]
    streams: int = 0
    sweeps: int = 0
    next_sweep: int | None = None


HEADER = Format("shard", 1, Header)


def shard_of(stream: str, shards: int) -> int:
    """Stored state depends on this hash: it can never change."""
    return zlib.crc32(stream.encode()) % shards


def check_fit(stored: dict[str, Any], wanted: dict[str, Any]) -> None:
    """Refuses settings under which the stored models would be wrong."""
    # As they are once stored, where a tuple is a list.
    stored, wanted = msgspec.json.decode(msgspec.json.encode([stored, wanted]))
    changes = [
        f"{name} was {stored[name]!r} and is now {wanted[name]!r}"
        for name in wanted
        if name in stored and stored[name] != wanted[name]
    ]
    if changes:
        raise UserError(
            f"The settings no longer fit the stored state: {'; '.join(changes)}. "
            "Change them back, or start afresh."
        )


class Shard:
    """`data` holds the models. `seen` lists the streams, each with the sweep of its last record."""

    def __init__(self, data: Store, seen: Store, fixed: dict[str, Any]) -> None:
        self.data = data
        self.seen = seen
        self.header = self.read("header", HEADER, lambda: Header(fixed))
        check_fit(self.header.fixed, fixed)

    @classmethod
    def in_memory(cls, fixed: dict[str, Any]) -> "Shard":
        return cls(MemoryStore(), MemoryStore(), fixed)

    def read(self, key: str, stored_as: Format[T], default: Callable[[], T]) -> T:
        data = self.data.get(key)
        return default() if data is None else stored_as.unpack(data)

    def count_streams(self, change: int) -> None:
        if change:
            self.header.streams += change
            self._save_header()

    def touch(self, stream: str) -> None:
        self.seen.put(stream, b"%d" % self.header.sweeps)

    def plan_sweep(self, latest: int) -> int:
        """The time of the next sweep. A plan from before a restart stands, unless it is later."""
        self.header.next_sweep = min(self.header.next_sweep or latest, latest)
        self._save_header()
        return self.header.next_sweep

    def sweep(self) -> list[str]:
        """Counts one sweep, and takes the streams that have been idle too long off the list."""
        self.header.sweeps += 1
        self.header.next_sweep = None
        oldest = self.header.sweeps - SWEEPS_PER_EXPIRY
        idle = [stream for stream, sweep in self.seen.items() if int(sweep) < oldest]
        for stream in idle:
            self.seen.remove(stream)
        self.header.streams -= len(idle)
        self._save_header()
        return idle

    def _save_header(self) -> None:
        self.data.put("header", HEADER.pack(self.header))
