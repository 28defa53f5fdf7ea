"""Finds output that a checkpoint holds as written, but whose transaction Kafka has aborted.

Kafka aborts a transaction that is open past its timeout, and Flink only logs the refused commit.
The aborted records are still in the topic, hidden from readers of committed ones. Each carries a
receipt in a header, by which a shard tells its own from those that Flink aborted on purpose.

The output is cut by marks. The next mark is taken once every transaction before the last one has
ended. A stretch is read only if that took so long that one of its transactions may have expired.
"""

import secrets
import time
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

from confluent_kafka import KafkaException
from msgspec import Struct

from densiflow.estimators.stored import Format
from densiflow.jobs.kafka.partitions import Offsets, Partitions, partition_name, topic_of
from densiflow.schemas.errors import UserError

RECEIPT_HEADER = "densiflow"
OUTPUT_MAY_BE_MISSING = (
    "Output may be missing: the job was down for longer than Kafka's transaction timeout, and "
    "what would tell is no longer there. Start the job with `--from previous` to write it again "
    "(some ids may then come twice), or with `--from latest` to go on without it."
)
# The share of the timeout that is trusted, since the brokers' clocks are not ours.
_SAFE_SHARE = 0.8
_CLOCK_SKEW_SECONDS = 60
# The sink ends the transactions that it finds open as soon as it starts.
_SETTLING_SECONDS = 20
_LONGEST_PERIOD_SECONDS = 5.0


class Mark(Struct):
    """The output's end at one moment."""

    ends: Offsets
    attempt: str
    taken: float
    opened_after: float
    """Each of the attempt's transactions with records past the mark began after this time."""


class Ledger(Struct):
    """A shard's output is known to be committed up to `mark`."""

    mark: Mark
    batches: dict[str, int]
    """For each attempt, how many batches of it the shard's state counts as written."""
    written: float = 0
    """The time of the last batch."""


LEDGER = Format("output ledger", 1, Ledger)


class Restored(NamedTuple):
    """What the job was started from. Times are seconds since 1970."""

    started: float
    saved: float = 0
    may_be_aborted: bool = False
    """Its transactions may have been aborted before their timeout."""
    is_accepted: bool = False
    """It is a stop's, or the user chose it, so the job goes on even if it cannot be audited."""


class _Aborted(NamedTuple):
    attempt: str
    batch: int
    message: Any


def period_seconds(timeout: float) -> float:
    return min(_LONGEST_PERIOD_SECONDS, max(0.5, timeout / 20))


class Audit:
    """One worker's, for one attempt: Flink makes a new one at each restart."""

    def __init__(
        self, partitions: Partitions, topics: list[str], timeout: float, restored: Restored
    ) -> None:
        self.period = period_seconds(timeout)
        self._partitions = partitions
        self._topics = topics
        self._timeout = timeout
        self._restored = restored

    def open(self) -> None:
        """Call before the attempt's first output."""
        self._attempt = secrets.token_hex(4)
        self._first = self._pending = self._mark(time.time())
        self._settled: Mark | None = None
        self._polled = 0.0
        self._found: dict[tuple[float, float, bool], dict[int, list[_Aborted]]] = {}

    def new_ledger(self) -> Ledger:
        return Ledger(self._pending, {})

    def receipt(self, shard: int, ledger: Ledger) -> bytes:
        """Counts one more batch as written."""
        batch = ledger.batches[self._attempt] = ledger.batches.get(self._attempt, 0) + 1
        ledger.written = time.time()
        return f"{shard}.{self._attempt}.{batch}".encode()

    def lost(self, shard: int, ledger: Ledger) -> list[Any]:
        """Moves the ledger on, and returns the shard's aborted messages from what it passes."""
        inherited = ledger.mark.attempt != self._attempt
        self._poll(wait=inherited)
        if self._settled is None or not (inherited or self._settled.taken > ledger.mark.taken):
            return []
        until = self._first if inherited else self._settled
        lost = []
        if any(ledger.batches.values()) and self._is_at_risk(ledger):
            is_earlier = ledger.written < self._restored.started
            key = ledger.mark.taken, until.taken, is_earlier
            if key not in self._found:
                self._found[key] = self._aborted(*self._stretch(ledger.mark, until, is_earlier))
            lost = [
                found.message
                for found in self._found[key][shard]
                if found.batch <= ledger.batches.get(found.attempt, 0)
            ]
        ledger.mark = until
        ledger.batches = {self._attempt: ledger.batches.get(self._attempt, 0)}
        return lost

    def _mark(self, opened_after: float) -> Mark:
        taken, ends = time.time(), self._partitions.ends(self._partitions.of(self._topics))
        return Mark(ends, self._attempt, taken, opened_after)

    def _poll(self, wait: bool) -> None:
        """With `wait`, lost output is written again before any new output."""
        if time.time() - self._polled < self.period / 2:
            return
        self._try_to_settle()
        while wait and not self._settled and time.time() - self._first.taken < _SETTLING_SECONDS:
            time.sleep(0.2)
            self._try_to_settle()
        self._polled = time.time()

    def _try_to_settle(self) -> None:
        with suppress(KafkaException):  # In an outage, the stretch only grows longer.
            ends = self._partitions.ends(self._partitions.of(self._topics))
            stable = self._partitions.stable_ends(ends)
            # A topic that was made again is shorter than it was.
            if all(
                stable[name] >= min(self._pending.ends.get(name, 0), end)
                for name, end in ends.items()
            ):
                self._settled, self._pending = self._pending, self._mark(self._pending.taken)
                self._found.clear()

    def _is_at_risk(self, ledger: Ledger) -> bool:
        if self._restored.may_be_aborted and ledger.mark.taken < self._restored.started:
            return True
        return self._pending.taken - ledger.mark.opened_after > _SAFE_SHARE * self._timeout

    def _stretch(self, mark: Mark, until: Mark, is_earlier: bool) -> tuple[Offsets, Offsets]:
        """With `is_earlier`, all the output in question is from before the job was started."""
        topics = set(map(topic_of, mark.ends))
        ends = {name: end for name, end in until.ends.items() if topic_of(name) in topics}
        if is_earlier:
            # Another run may have gone on from the same state for days.
            later = self._partitions.at_time(ends, self._restored.saved + _CLOCK_SKEW_SECONDS)
            ends = {name: min(end, later[name]) for name, end in ends.items()}
        starts = {name: mark.ends.get(name, 0) for name in ends}
        kept = self._partitions.starts(ends)
        accepted = self._restored.is_accepted and mark.taken < self._restored.started
        if not accepted and any(kept[name] > starts[name] for name in starts):
            raise UserError(OUTPUT_MAY_BE_MISSING)
        return {name: max(start, kept[name]) for name, start in starts.items()}, ends

    def _aborted(self, starts: Offsets, ends: Offsets) -> dict[int, list[_Aborted]]:
        """By shard. They are what only a reader of uncommitted records sees."""
        committed = {name: bytearray(max(0, ends[name] - starts[name])) for name in starts}
        for message in self._partitions.read(starts, ends, "read_committed"):
            name = partition_name(message.topic(), message.partition())
            committed[name][message.offset() - starts[name]] = True
        found = defaultdict(list)
        for message in self._partitions.read(starts, ends, "read_uncommitted"):
            name = partition_name(message.topic(), message.partition())
            if committed[name][message.offset() - starts[name]]:
                continue
            if receipt := dict(message.headers() or []).get(RECEIPT_HEADER):
                shard, attempt, batch = receipt.decode().split(".")
                found[int(shard)].append(_Aborted(attempt, int(batch), message))
        return found
