"""`densiflow feed`: a file's rows to a Kafka topic."""

import re
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from confluent_kafka import KafkaException

from densiflow.cli.work.summary import Skipped, Summary, counted, with_progress
from densiflow.jobs.kafka.partitions import REQUEST_SECONDS
from densiflow.jobs.kafka.topics import Cluster
from densiflow.operators.clock import in_future, now_ms
from densiflow.schemas.errors import UserError
from densiflow.schemas.kafka_section import Kafka
from densiflow.tables.batch import as_array
from densiflow.tables.formats import open_table
from densiflow.tables.ordering import Sorter
from densiflow.tables.reading import Reading
from densiflow.tables.records import MAX_RECORD_BYTES, Fields, Outgoing, RecordReader
from densiflow.tables.table import Table

# The least that a record must have left of its topic's retention, for a job to get to it.
_LEAST_LIFE = 0.1
_ANY_PARTITION = -1
_KEYLESS_PARTITION = 0
# Kafka's client takes a timestamp of 0 to mean the clock, and has none that is earlier.
_CLOCK, _EARLIEST = 0, 1


class _Outbox:
    """The whole file is read first, so that a fault in it sends nothing, and times are in order."""

    def __init__(self) -> None:
        self._sorter = Sorter()
        self.oldest = np.inf
        self.sent = self.future = self.before_1970 = 0

    def add(self, records: Outgoing) -> None:
        times = records.times
        by_clock = np.isnan(times) | in_future(times)
        self.future += int(in_future(times).sum())
        self.before_1970 += int((times < 0).sum())
        self.oldest = min(self.oldest, times[~by_clock].min(initial=np.inf))
        columns = {
            "key": pa.array(records.keys, pa.binary()),
            "value": pa.array(records.values, pa.binary()),
            "timestamp": np.where(by_clock, _CLOCK, np.maximum(times, _EARLIEST)).astype(np.int64),
        }
        self._sorter.add(pa.table(columns), np.nan_to_num(times))

    def pages(self) -> Iterator[Iterator[tuple[bytes | None, bytes, int]]]:
        for page, _ in self._sorter.sorted():
            yield zip(*(as_array(column).tolist() for column in page.columns), strict=True)
            self.sent += len(page)

    def close(self) -> None:
        self._sorter.close()


def feed_file(
    paths: list[Path],
    reading: Reading,
    kafka: Kafka,
    topic: str,
    fields: Fields,
    partitions: int | None,
) -> Summary:
    check_topic_name(topic)
    time = fields.time
    with (
        open_table(paths, reading, filter(None, [*fields.keys, time])) as table,
        closing(_Outbox()) as outbox,
    ):
        reader = RecordReader(table, fields)
        cluster = Cluster(kafka)
        skipped = Skipped(table)
        for records in with_progress(reader, table.name, lambda: table.share_read):
            outbox.add(records)
            skipped.add(records.refused, len(records.values))
        skipped.require_rows()
        summary = Summary()
        skipped.describe(summary, "Read")
        # Retention counts from a record's own timestamp, so it would delete old-dated rows at once.
        if cluster.create([topic], partitions or 1, {"retention.ms": "-1"} if time else None):
            summary.add(
                "Created", f"the topic {topic!r}" + ", kept without a time limit" * bool(time)
            )
        else:
            _check_existing(cluster, topic, partitions, outbox.oldest, summary)
        _send(cluster, topic, outbox, skipped.used)
    summary.add("Sent", f"{counted(skipped.used, 'record')} to {topic!r}, all confirmed")
    _warn(summary, table, outbox)
    return summary


def check_topic_name(topic: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic) or topic in (".", ".."):
        raise UserError(f"{topic!r} cannot name a topic: use letters, digits, '.', '_' and '-'.")


def _check_existing(
    cluster: Cluster, topic: str, partitions: int | None, oldest: float, summary: Summary
) -> None:
    if partitions not in (None, actual := cluster.partitions[topic]):
        summary.add("Warning", f"{topic!r} exists already, with {counted(actual, 'partition')}")
    if "compact" in (cluster.topic_setting(topic, "cleanup.policy") or ""):
        raise UserError(
            f"The topic {topic!r} is compacted: it would keep only each key's last row. "
            "Name a new topic, or set its cleanup.policy to delete."
        )
    if np.isinf(oldest):
        return
    retention = cluster.topic_setting(topic, "retention.ms")
    if cluster.topic_setting(topic, "message.timestamp.type") == "LogAppendTime":
        summary.add("Warning", f"{topic!r} sets its own timestamps, so --time did not set them")
    elif retention is None:
        summary.add("Warning", "this user cannot read retention.ms, which may delete old rows")
    elif 0 <= int(retention) * (1 - _LEAST_LIFE) < now_ms() - oldest:
        day = datetime.fromtimestamp(max(0, oldest) / 1000, UTC).date()
        raise UserError(
            f"The topic {topic!r} keeps records for {int(retention) / 86_400_000:.3g} days, and "
            f"would soon delete rows dated {day}. Name a new topic, set its retention.ms to -1, "
            "or leave out --time."
        )


def _send(cluster: Cluster, topic: str, outbox: _Outbox, total: int) -> None:
    failures: list[Any] = []
    settings = {
        "on_delivery": lambda error, _: failures.append(error),
        "delivery.report.only.error": True,
        "delivery.timeout.ms": REQUEST_SECONDS * 1000,
        "compression.type": "lz4",
        "linger.ms": 20,
        "message.max.bytes": MAX_RECORD_BYTES + 2**15,
        "queue.buffering.max.messages": 0,  # No limit: each page is flushed.
    }
    producer = cluster.producer(**settings)
    for page in with_progress(outbox.pages(), "Sending", lambda: outbox.sent / total):
        try:
            for key, value, timestamp in page:
                partition = _ANY_PARTITION if key else _KEYLESS_PARTITION
                producer.produce(topic, value, key, partition, timestamp=timestamp)
            producer.flush()
        except KafkaException as error:
            failures.append(error.args[0])
        if failures:
            raise UserError(
                f"{topic!r} took the first {outbox.sent:,} of {total:,} records, and perhaps some "
                f"more. Then Kafka said: {failures[0].str()}"
            )


def _warn(summary: Summary, table: Table, outbox: _Outbox) -> None:
    if table.strays:
        summary.add("Warning", "what is not a number went as null; --text COL keeps it as text")
    if outbox.future:
        rows = counted(outbox.future, "row")
        summary.add("Warning", f"{rows} dated in the future got the clock's timestamp")
    if outbox.before_1970:
        rows = counted(outbox.before_1970, "row")
        summary.add("Warning", f"{rows} dated before 1970 got Kafka's earliest timestamp")
