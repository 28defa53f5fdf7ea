"""All of a shard's streams: their roster and models, kept in step with the journal."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from densiflow.estimators.gleam.gleam import Gleam
from densiflow.estimators.monitor.monitor import Monitor
from densiflow.estimators.monitor.monitors import Monitors
from densiflow.operators.clock import now_ms
from densiflow.operators.density.groups import GROUP_SLOTS, LEDGER, Groups, empty_ledger
from densiflow.operators.density.journal import Journal, Page
from densiflow.operators.density.roster import ROLL, Counts, Roster, empty_roll
from densiflow.operators.density.version1 import ReleasedStreams
from densiflow.operators.state.shard import Shard
from densiflow.schemas.block import Block, Indexes

# Models are saved once the journal has a row for this many of their bytes. That balances the cost
# of saving against that of the replay after a restart.
MODEL_BYTES_PER_ROW = 100
# A journal this short is replayed in a twentieth of a second.
SHORT_JOURNAL_ROWS = 100_000
# A stream's name, its entry in a dict, and its rows of the roster's arrays.
ROSTER_BYTES = 250


class Streams:
    """`monitors` is empty. With `journaled` false, the shard is right only after `save`."""

    def __init__(
        self, shard: Shard, monitors: Monitors, cache_bytes: float, journaled: bool
    ) -> None:
        self.cache_bytes = cache_bytes
        self._shard, self._journaled = shard, journaled
        ledger = shard.read("ledger", LEDGER, empty_ledger)
        self.groups = Groups(shard.data, monitors, ledger)
        self.roster = Roster(shard.read("roster", ROLL, lambda: empty_roll(now_ms() / 1000)))
        self._journal = Journal(shard.data, ledger.journal_start)
        self._mark: int | None = None
        """While models are being saved: where the journal will then begin."""
        if rows := self._journal.read():
            self.groups.recover(rows)
            unseen = rows.after(self.roster.roll.position - ledger.journal_start)
            self.roster.enroll(unseen.names)
            self.roster.note(unseen)
        self.released = ReleasedStreams(shard)

    @property
    def room(self) -> float:
        """The bytes that the models may take in memory."""
        return self.cache_bytes - ROSTER_BYTES * len(self.roster)

    def receive(self, block: Block) -> tuple[Page, Counts]:
        """Gives the rows, and each one's number in its stream. Go on with `learning`."""
        self.convert(block.streams)
        page = self.roster.page(block.streams, block.numbers, block.times / 1000)
        if page.names:
            new_groups = self.groups.create(page.slots[page.is_first])
            # A replay starts from a stored group, which knows its settings.
            for number in new_groups if self._journaled else ():
                self.groups.save(number)
        if self._journaled:
            self._journal.append(page)
        else:
            self._journal.skip(len(page))
        return page, self.roster.note(page)

    def learning(self, page: Page) -> Iterator[Indexes]:
        """Parts of the rows, which their models must learn before the next part is asked for."""
        yield from self.groups.learning(page.slots, self.room)
        if self._journaled:
            self._shorten_journal(len(page))
        self.settle()

    def convert(self, streams: Iterable[str]) -> None:
        """Takes in those that are still as the first release stored them."""
        if self.released.names and (names := sorted(self.released.names.intersection(streams))):
            self.adopt((name, self.released.take(name)) for name in names)

    def adopt(self, estimators: Iterable[tuple[str, Gleam | Monitor]]) -> None:
        monitors, pairs = self.groups.monitors, iter(estimators)
        while some := dict(islice(pairs, GROUP_SLOTS)):
            self.roster.enroll(list(some))
            slots = np.array([self.roster.slots[name] for name in some])
            rows = np.array([monitors.adopt(estimator) for estimator in some.values()])
            self.roster.roll.counts[slots] = monitors.counts(rows)
            self.groups.create(slots)
            for own in _by_group(slots):
                self.groups.replace(slots[own], rows[own])
            self.groups.shrink(self.room)
        self.save_roster()

    def forget(self, slots: Indexes) -> None:
        """`slots` rise."""
        self.roster.remove(slots)
        for own in (slots[places] for places in _by_group(slots)):
            number = int(own[0]) // GROUP_SLOTS
            names = self.roster.roll.names[number * GROUP_SLOTS : (number + 1) * GROUP_SLOTS]
            if names.count(None) == len(names):
                self.groups.drop(number)
            else:
                self.groups.replace(own, self.groups.monitors.add(len(own)))
                self.groups.shrink(self.room)
        self.save_roster()

    def save(self) -> None:
        """Saves every model, which leaves the journal empty."""
        self._save_before(self._journal.mark(), len(self.groups.rows))

    def save_roster(self) -> None:
        self._shard.data.put("roster", ROLL.pack(self.roster.roll))
        self.settle()

    def settle(self) -> None:
        """Call after loading a model other than by `learning`."""
        self.groups.shrink(self.room)
        self._shard.count_streams(
            len(self.roster) + len(self.released.names) - self._shard.header.streams
        )
        if self.groups.changed:
            self._shard.data.put("ledger", LEDGER.pack(self.groups.ledger))
            self.groups.changed = False

    def _shorten_journal(self, added: int) -> None:
        """Each block saves its share of the groups, so that no block waits for them all."""
        longest = max(SHORT_JOURNAL_ROWS, self.groups.nbytes / MODEL_BYTES_PER_ROW)
        if self._mark is None and len(self._journal) > longest:
            self._mark = self._journal.mark()
        if self._mark is not None:
            groups = len(self.groups.rows) / GROUP_SLOTS
            self._save_before(self._mark, math.ceil(2 * groups * added / longest))

    def _save_before(self, mark: int, most_groups: int) -> None:
        unsaved = self.groups.unsaved(mark)
        for number in unsaved[:most_groups]:
            self.groups.save(number)
            self.groups.shrink(self.room)
        if len(unsaved) <= most_groups:
            self._journal.drop_before(mark)
            self.groups.ledger.journal_start, self.groups.changed = mark, True
            self._mark = None
            self.save_roster()


def _by_group(slots: Indexes) -> list[Indexes]:
    """The places of rising slots, a list for each group."""
    starts = np.unique(slots // GROUP_SLOTS, return_index=True)[1]
    return np.split(np.arange(len(slots)), starts)[1:]
