"""Tries everything that a job needs before it runs."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from densiflow.jobs.jars import connector_jars, find_java
from densiflow.jobs.kafka.rights import check_rights
from densiflow.jobs.kafka.samples import as_records, streams_are_ids
from densiflow.jobs.kafka.topics import Cluster, check_topics
from densiflow.jobs.kafka.transactions import check_transactions
from densiflow.jobs.settings import local_folder
from densiflow.operators.decode import Decoder, KafkaRecords, decoders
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
    cluster = check_services(job, say)
    faults = []
    for name, decoder in decoders(job).items():
        for topic in cluster.topics_of(job.inputs[name]):
            if topic in cluster.partitions:
                records = as_records(list(cluster.read(topic, last=SAMPLE_PER_PARTITION)))
                faults += _try_sample(topic, decoder, records, say)
    return cluster, faults


def keys_that_are_ids(job: Job, cluster: Cluster) -> list[str]:
    """A topic that holds only its streams' first values looks the same, so a run goes ahead."""
    return [
        f"{topic}: its keys hardly ever repeat, so each record would get a model of its own, and "
        "none would leave its warm-up. Name a `key` that repeats, or ask for one model"
        + (" with `input.one_stream: true`." if name == "input" else " by leaving `key` out.")
        for name, decoder in decoders(job).items()
        for topic in cluster.topics_of(job.inputs[name])
        if name in ("input", "target")
        and topic in cluster.partitions
        and streams_are_ids(cluster, topic, decoder)
    ]


def check_services(job: Job, say: Callable[[str], None]) -> Cluster:
    """The brokers, the job's rights and topics there, and the schema registry."""
    cluster = Cluster.of(job)
    say(f"ok  Broker: {job.kafka.bootstrap_servers}")
    with cluster.explaining("The brokers did not answer"):
        check_rights(job, cluster)
        say("ok  Rights")
        check_topics(job, cluster)
        check_transactions(job, cluster)
    missing = [topic for topic in job.output.topics.values() if topic not in cluster.partitions]
    say("ok  Topics" + (f" (a run creates {', '.join(missing)})" if missing else ""))
    if job.schema_registry:
        Registry(job.schema_registry).check()
        say(f"ok  Schema registry: {job.schema_registry.url}")
    return cluster


def check_state(job: Job, cluster: Cluster, say: Callable[[str], None]) -> None:
    """Says what a run would go on from. Only Flink's JVM can read that."""
    if Path(job.state_dir).is_absolute() and not local_folder(job).exists():
        say("--  State: none yet")
        return
    from densiflow.jobs.embedded.jvm import local_jvm
    from densiflow.jobs.resume.plan import Choice, plan

    with TemporaryDirectory() as folder, local_jvm(job, Path(folder, "flink.log")):
        metadata, reading, *_ = plan(job, cluster, Choice())
        say(f"ok  State: {metadata.point.uri}" if metadata else "--  State: none yet")
    for warning in reading.warnings:
        say(f"!!  {warning}")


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
    documents = [found for found in decoder.documents(records, {}) if found]
    known = paths_in(documents)
    return [
        f"{topic}: none of its last {len(documents)} records has the field {path!r}. "
        + suggest(path, known)
        for path in (decoder.mapping.paths if decoder.mapping and documents else [])
        if path not in known and all(value is None for value in pluck(documents, path))
    ]


def has_run(job: Job) -> bool:
    return (local_folder(job) / "flink.log").exists()
