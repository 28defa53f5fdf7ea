"""Reads the end of one output topic."""

import time

import msgspec
from confluent_kafka import KafkaError

from densiflow.jobs.kafka.partitions import Offsets, partition_name, place, topic_of
from densiflow.jobs.kafka.topics import Cluster
from densiflow.reports.live.lookout import Look
from densiflow.schemas.cells import Problems
from densiflow.schemas.codecs.json import Codec
from densiflow.schemas.errors import UserError
from densiflow.schemas.messages import OUTPUTS, Message

# The outputs that are drawn, and how many of each one's latest messages are read at the start.
BACKLOG = {
    "alerts": 100_000,
    "scores": 200_000,
    "predictions": 100_000,
    "snapshots": 20_000,
    "events": 10_000,
    "dead_letters": 1000,
}
# A partition whose end is not reached in this long is cut back to its backlog.
CATCH_UP_SECONDS = 15.0
RETRY_SECONDS = 2.0
_BATCHES_PER_BACKLOG = 20


class Tail:
    """It follows the partitions that each look finds, so it never waits for a broker itself."""

    def __init__(self, cluster: Cluster, output: str, topic: str, codec: Codec) -> None:
        self.topic = topic
        self.skipped = self.unreadable = 0
        self.reason = ""
        """Why the last unreadable message was."""
        self.fault = self.registry_fault = ""
        self.newest: float | None = None
        """When the newest message was written, in seconds since 1970."""
        self.is_behind = False
        self._output, self._codec = output, codec
        self._consumer = cluster.consumer(**{"enable.partition.eof": True})
        self._positions: Offsets = {}
        # The ends that are to be reached, and since when.
        self._goals: Offsets = {}
        self._goals_set = 0.0
        self._undecoded: list[bytes | None] = []
        self._next_try = 0.0

    def close(self) -> None:
        self._consumer.close()

    @property
    def exists(self) -> bool:
        return bool(self._positions)

    def follow(self, look: Look) -> None:
        ends = {p: end for p, end in look.output_ends.items() if topic_of(p) == self.topic}
        backlog = max(BACKLOG[self._output] // max(len(ends), 1), 1)
        starts = {p: max(look.starts[p], end - backlog) for p, end in ends.items()}
        if new := starts.keys() - self._positions.keys():
            self._consumer.incremental_assign([place(p, starts[p]) for p in new])
            self._positions |= {p: starts[p] for p in new}
        late = bool(self._goals) and time.monotonic() - self._goals_set > CATCH_UP_SECONDS
        # A skipped alert would leave its incident open for good.
        if late and self._output != "alerts":
            self._skip_to(starts)
        if new or late or not self._goals:
            self._goals = {p: end for p, end in ends.items() if end > self._positions[p]}
            self._goals_set = time.monotonic()
            self.is_behind = bool(self._goals and (new or late))
        if not self._goals:  # Nothing is unread, so no message would come to clear an old fault.
            self.fault = ""

    def read(self) -> list[Message]:
        """While the registry is down, one batch waits here and the rest in the topic."""
        if time.monotonic() < self._next_try:
            return []
        self._undecoded = self._undecoded or self._fetch()
        problems: Problems = {}
        try:
            documents = self._codec(self._undecoded, problems) if self._undecoded else []
        except UserError as error:
            self.registry_fault, self._next_try = str(error), time.monotonic() + RETRY_SECONDS
            return []
        self._undecoded, self.registry_fault = [], ""
        messages = []
        for row, document in enumerate(documents):
            try:
                messages.append(msgspec.convert(document, OUTPUTS[self._output]))
            except ValueError as error:
                self.unreadable += 1
                self.reason = problems.get(row, str(error))[:300]
        return messages

    def _fetch(self) -> list[bytes | None]:
        payloads = []
        for record in self._consumer.consume(BACKLOG[self._output] // _BATCHES_PER_BACKLOG, 0):
            partition = partition_name(self.topic, record.partition() or 0)
            offset = record.offset() or 0
            if (error := record.error()) is None:
                payloads.append(record.value())
                self._positions[partition], self.fault = offset + 1, ""
                self.newest = max(self.newest or 0, record.timestamp()[1] / 1000)
            elif error.code() == KafkaError._PARTITION_EOF:
                self._positions[partition], self.fault = offset, ""
                self._goals.pop(partition, None)
            elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # It needs no group.
                self.fault = error.name()
        self._goals = {p: end for p, end in self._goals.items() if end > self._positions[p]}
        self.is_behind &= bool(self._goals)
        return payloads

    def _skip_to(self, starts: Offsets) -> None:
        for partition, start in starts.items():
            if (excess := start - self._positions[partition]) > 0:
                self._consumer.incremental_unassign([place(partition, start)])
                self._consumer.incremental_assign([place(partition, start)])
                self._positions[partition] = start
                self.skipped += excess
