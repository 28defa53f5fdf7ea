"""Tries everything that a job needs before it runs."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from densiflow.jobs.jars import connector_jars, find_java
from densiflow.jobs.kafka.topics import Cluster, check_topics
from densiflow.jobs.kafka.transactions import check_transactions
from densiflow.jobs.settings import local_folder
from densiflow.operators.decode import SCHEMA_ID_HEADER, Decoder, KafkaRecords, decoders
from densiflow.schemas.block import objects
from densiflow.schemas.codecs.registry import Registry
from densiflow.schemas.errors import suggest
from densiflow.schemas.job import Job
from densiflow.schemas.mapping import paths_in, pluck

SAMPLE_PER_PARTITION = 200
# Fewer records than this say too little to refuse a run over.
_TELLING_SAMPLE = 20


def check(job: Job, say: Callable[[str], None]) -> tuple[Cluster, list[str]]:
    """Raises at what would stop the job. Returns the connection, and what the samples show to
    be wrong with the job file's fields."""
    say(f"ok  Java: {find_java()}")
    say(f"ok  Kafka connector: {connector_jars()[0].name}")
    cluster = Cluster(job.kafka)
    say(f"ok  Broker: {job.kafka.bootstrap_servers}")
    check_topics(job, cluster)
    check_transactions(job, cluster)
    missing = [topic for topic in job.output.topics.values() if topic not in cluster.partitions]
    say("ok  Topics" + (f" (a run creates {', '.join(missing)})" if missing else ""))
    if job.schema_registry:
        Registry(job.schema_registry).check()
        say(f"ok  Schema registry: {job.schema_registry.url}")
    faults = []
    for name, decoder in decoders(job).items():
        for topic in cluster.topics_of(job.inputs[name]):
            if topic in cluster.partitions:
                records = as_records(list(cluster.read(topic, last=SAMPLE_PER_PARTITION)))
                faults += _try_sample(topic, decoder, records, say)
    return cluster, faults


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


def _try_sample(
    topic: str, decoder: Decoder, records: KafkaRecords, say: Callable[[str], None]
) -> list[str]:
    count = len(records.keys)
    if not count:
        say(f"--  {topic}: no records yet, so its fields were not tried")
        return []
    parts = decoder(records).values()
    letters = [letter for part in parts for _, letter in part.dead_letters]
    faults = _absent_fields(topic, decoder, records)
    if letters:
        reason = Counter(letter.reason for letter in letters).most_common(1)[0][0]
        example = next(letter for letter in letters if letter.reason == reason)
        summary = (
            f"{topic}: {len(letters)} of its last {count} records would be dead letters, "
            f"such as {example.id}, where {reason}."
        )
        if len(letters) == count and not faults:
            faults.append(summary)
        elif not faults:
            say(f"!!  {summary}")
    elif not faults:
        say(f"ok  {topic}: its last {count} records all fit")
    if count < _TELLING_SAMPLE:
        for fault in faults:
            say(f"!!  {fault}")
        return []
    return faults


def _absent_fields(topic: str, decoder: Decoder, records: KafkaRecords) -> list[str]:
    """A misspelt key or feature is no dead letter: it would quietly read as missing."""
    documents = [found for found in decoder.codec(records.payloads.tolist(), {}) if found]
    known = paths_in(documents)
    return [
        f"{topic}: none of its last {len(documents)} records has the field {path!r}. "
        + suggest(path, known)
        for path in (decoder.mapping.paths if decoder.mapping and documents else [])
        if path not in known and all(value is None for value in pluck(documents, path))
    ]


def has_run(job: Job) -> bool:
    return (local_folder(job) / "flink.log").exists()
