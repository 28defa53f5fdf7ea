"""A shard: the streams whose names hash alike, and which share one Flink key."""

import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from densiflow.estimators.stored import Format
from densiflow.operators.state import version1
from densiflow.operators.state.store import MemoryStore, Store
from densiflow.schemas.errors import UserError

T = TypeVar("T")

# Idle time is counted in sweeps, not by the clock, so that an outage expires nothing.
SWEEPS_PER_EXPIRY = 4


class Header(msgspec.Struct):
    fixed: dict[str, Any]
    streams: int = 0
    sweeps: int = 0
    timers: dict[str, int] = {}
    """When each is due, in milliseconds since 1970. Flink's own timers carry no name."""


class LastSeen(msgspec.Struct):
    sweep: int


HEADER = Format("shard", 2, Header, (version1.header,))
LAST_SEEN = Format("last seen", 2, LastSeen, (version1.last_seen,), headerless=True)


def shard_of(stream: str, shards: int) -> int:
    """Stored state depends on this hash: it can never change."""
    return zlib.crc32(stream.encode()) % shards


def check_fit(stored: dict[str, Any], wanted: dict[str, Any]) -> None:
    """Refuses settings under which the stored models would be wrong.

    State that is older than a setting has it unset. So `fixed()` must give a new setting as None
    where it means what earlier releases did.
    """
    # As they are once stored, where a tuple is a list.
    stored, wanted = msgspec.json.decode(msgspec.json.encode([stored, wanted]))
    changes = [
        f"{name} was {stored.get(name)!r} and is now {value!r}"
        for name, value in wanted.items()
        if stored and stored.get(name) != value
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
        stored = data.get("header")
        self.is_new = stored is None
        self.header = Header(fixed) if stored is None else HEADER.unpack(stored)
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
        self.seen.put(stream, LAST_SEEN.pack(LastSeen(self.header.sweeps)))

    def set_timer(self, name: str, time: int) -> bool:
        """Says whether it was set: an earlier time of the same timer stands."""
        if name in self.header.timers and self.header.timers[name] <= time:
            return False
        self.header.timers[name] = time
        self._save_header()
        return True

    def take_timers(self, time: int) -> set[str]:
        """The names of the timers that are due by `time`, which are then no longer set."""
        timers = self.header.timers
        if due := {name for name in timers if timers[name] <= time}:
            self.header.timers = {name: timers[name] for name in timers if name not in due}
            self._save_header()
        return due

    def sweep(self) -> list[str]:
        """Counts one sweep, and takes the streams that have been idle too long off the list."""
        self.header.sweeps += 1
        oldest = self.header.sweeps - SWEEPS_PER_EXPIRY
        idle = [
            stream for stream, last in self.seen.items() if LAST_SEEN.unpack(last).sweep < oldest
        ]
        for stream in idle:
            self.seen.remove(stream)
        self.header.streams -= len(idle)
        self._save_header()
        return idle

    def _save_header(self) -> None:
        self.data.put("header", HEADER.pack(self.header))
