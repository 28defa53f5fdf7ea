"""Watches an input's offsets as it is read, for records that were deleted before their turn."""

from itertools import pairwise
from typing import Any

import numpy as np

from densiflow.jobs.kafka.partitions import Offsets, Partitions, partition_name, topic_of
from densiflow.operators.decode import KafkaRecords
from densiflow.schemas.errors import UserError

MADE_AGAIN = "was deleted and made again"


class InputWatch:
    """`offsets` are where the job was started, before any of them was moved past deleted ones."""

    def __init__(self, partitions: Partitions, topic_ids: dict[str, str], offsets: Offsets) -> None:
        self._partitions = partitions
        self._topic_ids = topic_ids
        self._next = dict(offsets)

    def open(self, context: Any) -> None:
        self._lost = context.get_metric_group().add_group("densiflow").counter("lost_records")
        self._require_same_topics()
        for name, offset in self._partitions.committed(self._next).items():
            self._next[name] = max(offset, self._next.get(name, 0))
        self._read: set[str] = set()

    def __call__(self, records: KafkaRecords) -> None:
        offsets, numbers, topics = records.offsets, records.partitions, records.topics
        breaks = (np.diff(offsets) != 1) | (np.diff(numbers) != 0) | (topics[1:] != topics[:-1])
        gaps = []
        for start, stop in pairwise([0, *(np.flatnonzero(breaks) + 1).tolist(), len(offsets)]):
            name = partition_name(topics[start], numbers[start])
            first = int(offsets[start])
            expected = self._next.get(name, first)
            if first < expected and name in self._read:
                self._require_same_topics()
            # A transaction's marker takes one offset, and is not worth a question to the brokers.
            if first > expected + (name in self._read):
                gaps.append((name, expected, first))
            self._next[name] = first + stop - start
            self._read.add(name)
        self._lost.inc(self._deleted_in(gaps))

    def _deleted_in(self, gaps: list[tuple[str, int, int]]) -> int:
        """Transactions and compaction leave gaps too, but not before a partition's start."""
        starts = self._partitions.starts({name for name, _, _ in gaps})
        return sum(max(0, min(end, starts[name]) - start) for name, start, end in gaps)

    def _require_same_topics(self) -> None:
        """Offsets in the old topic mean nothing in the new one, and only a start can set them."""
        for topic, found in self._partitions.topic_ids(self._topic_ids).items():
            if found != self._topic_ids[topic]:
                raise UserError(
                    f"The topic {topic!r} {MADE_AGAIN}. Stop the job and start it, and it reads "
                    "the new topic from its beginning."
                )


def deleted(offsets: Offsets, starts: Offsets) -> dict[str, int]:
    """For each topic that has lost any, how many records lie between `offsets` and its start."""
    counts: dict[str, int] = {}
    for name, offset in offsets.items():
        if starts[name] > offset:
            counts[topic_of(name)] = counts.get(topic_of(name), 0) + starts[name] - offset
    return counts
