"""Reads a job's output topics into a live report."""

import time
from contextlib import ExitStack, suppress
from threading import Lock

import msgspec
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from densiflow.jobs.kafka.topics import Cluster
from densiflow.reports.report import ClassifyReport, DensityReport, Report
from densiflow.reports.views import Page, whole
from densiflow.schemas.cells import Problems
from densiflow.schemas.codecs.json import Codec
from densiflow.schemas.density_job import DensityJob
from densiflow.schemas.errors import UserError
from densiflow.schemas.job import Job
from densiflow.schemas.messages import OUTPUTS, Message

# The outputs that are drawn, and how many of each one's latest messages are read at the start.
BACKLOG = {
    "scores": 200_000,
    "predictions": 100_000,
    "snapshots": 20_000,
    "events": 10_000,
    "dead_letters": 1000,
}
# A partition that has not been read to its end for this long is cut back to its backlog.
CATCH_UP_SECONDS = 15.0
RETRY_SECONDS = 2.0
_BATCHES_PER_BACKLOG = 20
_IDLE_SECONDS = 0.1


class Follower:
    """One thread calls `poll`; any may call `page`. It waits for topics that do not exist yet."""

    def __init__(self, job: Job, codec: Codec) -> None:
        self._codec = codec
        self._report: Report = (
            DensityReport(job.name, job.input.values, live=True)
            if isinstance(job, DensityJob)
            else ClassifyReport(job.name, live=True)
        )
        self._lock = Lock()
        self._readers = ExitStack()
        self._tails: list[_Tail] = []
        self._missing = {name: t for name, t in job.output.topics.items() if name in BACKLOG}
        self._heard: float | None = None
        self._cluster = Cluster(job.kafka)
        self._open_topics()
        self._next_try = time.monotonic() + RETRY_SECONDS

    def close(self) -> None:
        self._readers.close()

    def poll(self) -> None:
        """Reads a batch from each topic, or waits a moment if all are quiet."""
        if self._missing and time.monotonic() > self._next_try:
            with suppress(UserError):  # The brokers are down, and may come back.
                self._cluster.refresh()
                self._open_topics()
            self._next_try = time.monotonic() + RETRY_SECONDS
        batches = [tail.read(self._codec) for tail in self._tails]
        if not any(batches):
            time.sleep(_IDLE_SECONDS)
            return
        with self._lock:
            for batch in batches:
                self._report.add(batch)
        self._heard = time.monotonic()

    def page(self, stream: str | None, search: str) -> Page:
        with self._lock:
            page = self._report.live_contents(stream, search)
        tails = list(self._tails)
        notes = {
            "Reading": ", ".join(tail.topic for tail in tails) + self._last_heard() * bool(tails),
            "Waiting for": ", ".join(f"the topic {t}" for t in list(self._missing.values())),
            "Skipped to keep up": "; ".join(
                f"{whole(t.skipped)} messages of {t.topic}" for t in tails if t.skipped
            ),
            "Unreadable": "; ".join(
                f"{whole(t.unreadable)} of {t.topic} ({t.reason})" for t in tails if t.unreadable
            ),
            "Kafka says": "; ".join(f"{t.fault} on {t.topic}" for t in tails if t.fault),
        }
        page.notes += [(label, text) for label, text in notes.items() if text]
        return page

    def _last_heard(self) -> str:
        if self._heard is None:
            return ". No message has come yet."
        quiet = time.monotonic() - self._heard
        counts = ". Counts cover what this watch has read, from near each topic's end."
        return counts + f" Nothing new for {whole(quiet)} s." * (quiet >= 10)

    def _open_topics(self) -> None:
        for name, topic in list(self._missing.items()):
            if topic in self._cluster.partitions:
                self._tails.append(_Tail(self._cluster, name, topic, self._readers))
                del self._missing[name]


class _Tail:
    """The end of one topic."""

    def __init__(self, cluster: Cluster, output: str, topic: str, readers: ExitStack) -> None:
        self.topic = topic
        self.skipped = self.unreadable = 0
        self.reason = self.fault = ""
        self._kind = OUTPUTS[output]
        self._batch = BACKLOG[output] // _BATCHES_PER_BACKLOG
        self._backlog = max(BACKLOG[output] // cluster.partitions[topic], 1)
        self._consumer = readers.enter_context(cluster.reader([topic], self._backlog))
        self._caught_up: set[int | None] = set()
        self._next_check = time.monotonic() + CATCH_UP_SECONDS

    def read(self, codec: Codec) -> list[Message]:
        payloads = []
        for record in self._consumer.consume(self._batch, 0):
            if (error := record.error()) is None:
                payloads.append(record.value())
                self.fault = ""
            elif error.code() == KafkaError._PARTITION_EOF:
                self._caught_up.add(record.partition())
            else:
                self.fault = error.name()
        if payloads and time.monotonic() > self._next_check:
            with suppress(KafkaException):  # The next check tries again.
                self._skip_ahead()
        return self._decode(payloads, codec)

    def _decode(self, payloads: list[bytes | None], codec: Codec) -> list[Message]:
        problems: Problems = {}
        try:
            documents = codec(payloads, problems)
        except UserError as error:  # The registry is down, and may come back.
            self._pass_over(len(payloads), str(error))
            return []
        messages = []
        for row, document in enumerate(documents):
            try:
                messages.append(msgspec.convert(document, self._kind))
            except ValueError as error:
                self._pass_over(1, problems.get(row, str(error)))
        return messages

    def _pass_over(self, count: int, reason: str) -> None:
        self.unreadable += count
        self.reason = reason[:300]

    def _skip_ahead(self) -> None:
        for place in self._consumer.position(self._consumer.assignment()):
            _, end = self._consumer.get_watermark_offsets(place, cached=True)
            excess = end - self._backlog - place.offset
            if place.partition not in self._caught_up and place.offset >= 0 and excess > 0:
                ahead = TopicPartition(self.topic, place.partition, place.offset + excess)
                self._consumer.seek(ahead)
                self.skipped += excess
        self._caught_up.clear()
        self._next_check = time.monotonic() + CATCH_UP_SECONDS
