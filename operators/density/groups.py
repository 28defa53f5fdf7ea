"""A shard's models: in memory as rows of one `Monitors`, and in the store in groups of slots."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from densiflow.estimators.monitor.monitors import Monitors
from densiflow.estimators.stored import Format, Shape, StateError
from densiflow.operators.density.journal import Page
from densiflow.operators.density.roster import Floats, Slots
from densiflow.operators.state.store import Store
from densiflow.schemas.block import Indexes, group

# Shares a round trip to the JVM among many streams, and keeps a stored value near 1 MB.
# Stored state depends on it.
GROUP_SLOTS = 32
# While a block's models are loaded, the cache may pass its bytes by this factor.
OVERDRAFT = 1.125
# A group is idle once the shard has had this many rows a stream without any for it.
IDLE_ROUNDS = 4
_NOT_LOADED = -1


class Ledger(Struct):
    journal_start: int
    saved_at: Annotated[NDArray[np.int64], Shape("groups")]
    """The journal's rows before this are in the group's stored models."""
    stored: Annotated[NDArray[np.bool_], Shape("groups")]


LEDGER = Format("density ledger", 1, Ledger)


def empty_ledger() -> Ledger:
    return Ledger(0, np.zeros(0, np.int64), np.zeros(0, np.bool_))


class _Unreplayed(NamedTuple):
    places: Indexes
    """In the group."""
    values: Floats
    seconds: Floats


class Groups:
    """A group that leaves memory is saved first. Its owner stores the `ledger` when `changed`."""

    def __init__(self, store: Store, monitors: Monitors, ledger: Ledger) -> None:
        self.monitors, self.ledger, self.changed = monitors, ledger, False
        self.position = ledger.journal_start
        """The end of the journal."""
        self.rows = np.full(len(ledger.stored) * GROUP_SLOTS, _NOT_LOADED)
        """Each slot's row in `monitors`."""
        self.evictions = 0
        """Of groups that were still in use."""
        self._store = store
        self._used_at = ledger.saved_at.copy()
        self._loaded: dict[int, None] = {}
        """In the order in which they came."""
        self._unreplayed: dict[int, _Unreplayed] = {}

    @property
    def nbytes(self) -> float:
        """An estimate for all groups, from those in memory."""
        stored = np.count_nonzero(self.ledger.stored)
        return self.monitors.nbytes * max(stored / max(len(self._loaded), 1), 1)

    def recover(self, journal: Page) -> None:
        """Sets each group's unsaved rows aside. They are replayed when it is loaded."""
        numbers = journal.slots // GROUP_SLOTS
        if numbers.max() >= len(self._used_at):
            raise StateError("this density journal is damaged: a slot is out of range")
        positions = np.arange(self.position, self.position + len(journal))
        self.position += len(journal)
        unsaved = np.flatnonzero(positions >= self.ledger.saved_at[numbers])
        order, spans = group(numbers[unsaved])
        for number, (start, stop) in enumerate(spans):
            if len(own := unsaved[order[start:stop]]):
                places = journal.slots[own] % GROUP_SLOTS
                self._unreplayed[number] = _Unreplayed(
                    places, journal.values[own], journal.seconds[own]
                )
                self._used_at[number] = self.position

    def create(self, slots: Slots | Indexes) -> list[int]:
        """Makes blank models for those of these slots' groups that have none, and names them."""
        numbers = np.unique(slots // GROUP_SLOTS)
        if (more := numbers[-1] + 1 - len(self._used_at)) > 0:
            more += len(self._used_at) // 8
            self.ledger.saved_at = np.pad(self.ledger.saved_at, (0, more))
            self.ledger.stored = np.pad(self.ledger.stored, (0, more))
            self._used_at = np.pad(self._used_at, (0, more))
            self.rows = np.pad(self.rows, (0, more * GROUP_SLOTS), constant_values=_NOT_LOADED)
        table = self.rows.reshape(-1, GROUP_SLOTS)
        new = numbers[~self.ledger.stored[numbers] & (table[numbers, 0] == _NOT_LOADED)]
        table[new] = self.monitors.add(len(new) * GROUP_SLOTS).reshape(-1, GROUP_SLOTS)
        self._loaded |= dict.fromkeys(new.tolist())
        return list(new.tolist())

    def learning(self, slots: Slots, room: float) -> Iterator[Indexes]:
        """Cuts a block into parts whose models are in memory, each until the next is asked for."""
        end, numbers = self.position + len(slots), slots // GROUP_SLOTS
        waiting = np.arange(len(slots))
        while len(waiting):
            if (absent := self.rows[slots[waiting]] == _NOT_LOADED).any():
                self._load_some(np.unique(numbers[waiting[absent]]), room, needed=absent.all())
                absent = self.rows[slots[waiting]] == _NOT_LOADED
            part, waiting = waiting[~absent], waiting[absent]
            yield part
            self._used_at[numbers[part]] = end
            self.shrink(room)
        self.position = end

    def row(self, slot: int) -> int:
        """Loads the slot's group if need be."""
        self._load(slot // GROUP_SLOTS)
        return int(self.rows[slot])

    def replace(self, slots: Indexes, rows: Indexes) -> None:
        """Gives slots of one group other models, and saves it."""
        number = int(slots[0]) // GROUP_SLOTS
        self._load(number)
        self.monitors.free(self.rows[slots])
        self.rows[slots] = rows
        self._used_at[number] = self.position
        self.save(number)

    def drop(self, number: int) -> None:
        """Deletes a group that has no streams left."""
        self._unreplayed.pop(number, None)
        if number in self._loaded:
            self._unload(number)
        self._store.remove(_key(number))
        self.ledger.saved_at[number] = self._used_at[number] = self.position
        self.ledger.stored[number], self.changed = False, True

    def unsaved(self, before: int) -> list[int]:
        """The groups that may need the journal's rows before a position."""
        saved_at = self.ledger.saved_at
        return list(np.flatnonzero(saved_at < np.minimum(self._used_at, before)).tolist())

    def save(self, number: int) -> None:
        self._load(number)
        self._store.put(_key(number), self.monitors.to_bytes(self.rows[_slots(number)]))
        self.ledger.saved_at[number] = max(self._used_at[number], self.position)
        self.ledger.stored[number], self.changed = True, True

    def shrink(self, room: float) -> None:
        """Drops idle groups, then those that came last, and always keeps one.

        Streams mostly report in turn. Dropping the least recently used would then miss every time.
        """
        if self.monitors.nbytes <= room:
            return
        newest_first = np.fromiter(reversed(self._loaded), np.intp)
        in_use = self.position - self._used_at[newest_first] <= IDLE_ROUNDS * len(self.rows)
        for place in np.argsort(in_use, kind="stable")[:-1]:
            number = int(newest_first[place])
            self.evictions += int(in_use[place])
            if self._used_at[number] > self.ledger.saved_at[number]:
                self.save(number)
            self._unload(number)
            if self.monitors.nbytes <= room:
                return

    def _load_some(self, numbers: Indexes, room: float, needed: np.bool_) -> None:
        for number in numbers.tolist():
            if self.monitors.nbytes > room * OVERDRAFT and not needed:
                return
            self._load(number)
            needed = np.False_

    def _load(self, number: int) -> None:
        if number in self._loaded:
            return
        loaded = Monitors.from_bytes(self._store.get(_key(number)) or b"")
        if unreplayed := self._unreplayed.pop(number, None):
            loaded.score_then_learn(*unreplayed)
        retuned = loaded.settings != self.monitors.settings
        self.rows[_slots(number)] = self.monitors.extend(loaded)
        self._loaded[number] = None
        if retuned:  # A journal is only right under the settings that it was written with.
            self.save(number)

    def _unload(self, number: int) -> None:
        self.monitors.free(self.rows[_slots(number)].copy())
        self.rows[_slots(number)] = _NOT_LOADED
        del self._loaded[number]


def _slots(number: int) -> slice:
    return slice(number * GROUP_SLOTS, (number + 1) * GROUP_SLOTS)


def _key(number: int) -> str:
    return f"group/{number}"
