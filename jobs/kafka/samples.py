"""A topic's latest records, and what they show about its keys."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from densiflow.jobs.kafka.topics import Cluster
from densiflow.operators.decode import SCHEMA_ID_HEADER, Decoder, KafkaRecords
from densiflow.schemas.block import objects

# Many hosts that report in turn look like ids until the sample holds more than one round. So a
# sample that looks like ids is followed by a deeper one.
_SAMPLE_SIZES = (2000, 600_000)
_BATCH = 20_000
# Fewer records than this may all be of different streams by chance.
_TELLING = 50
# An order may have a few events, which come close together.
_MOST_RECORDS_PER_ID = 10
_MOST_RETURNING = 0.1


def as_records(messages: list[Any]) -> KafkaRecords:
    places = [(m.partition(), m.offset(), m.timestamp()[1]) for m in messages]
    partitions, offsets, timestamps = np.array(places, np.int64).reshape(-1, 3).T
    return KafkaRecords(
        objects(message.key() for message in messages),
        objects(message.value() for message in messages),
        partitions,
        offsets,
        timestamps,
        objects(message.topic() for message in messages),
        objects(dict(message.headers() or []).get(SCHEMA_ID_HEADER) for message in messages),
    )


def streams_are_ids(cluster: Cluster, topic: str, decoder: Decoder) -> bool:
    """Whether the topic's records would nearly all get a model of their own."""
    for size in _SAMPLE_SIZES:
        messages = cluster.read(topic, last=max(size // cluster.partitions[topic], _TELLING))
        partitions = defaultdict(list)
        while batch := list(islice(messages, _BATCH)):
            records = as_records(batch)
            for partition, stream in zip(records.partitions, decoder.streams(records), strict=True):
                partitions[partition].append(stream)
        if not are_ids(partitions.values()):
            return False
    return True


def are_ids(partitions: Iterable[list[str]]) -> bool:
    """Given each partition's streams in order: ids have few records each, and do not come back."""
    count = distinct = late = returning = 0
    for streams in partitions:
        first_half, last_quarter = (
            set(streams[: len(streams) // 2]),
            streams[len(streams) * 3 // 4 :],
        )
        count, distinct = count + len(streams), distinct + len(set(streams))
        late += len(last_quarter)
        returning += sum(stream in first_half for stream in last_quarter)
    is_telling = count >= _TELLING
    return (
        is_telling
        and count < _MOST_RECORDS_PER_ID * distinct
        and returning < _MOST_RETURNING * late
    )
