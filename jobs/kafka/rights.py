"""Names the rights that a job's user lacks, before the job fails on one."""

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AclOperation  # type: ignore[attr-defined]

from densiflow.jobs.kafka.partitions import REQUEST_SECONDS, error_code
from densiflow.jobs.kafka.topics import Cluster, group_of, input_topics
from densiflow.jobs.kafka.transactions import id_prefix
from densiflow.schemas.errors import UserError
from densiflow.schemas.job import Job


def check_rights(job: Job, cluster: Cluster) -> None:
    exactly_once = job.delivery == "exactly_once"
    needed = dict.fromkeys(input_topics(job, cluster), (AclOperation.READ,))
    # The sink lists the outputs' open transactions, and the audit reads the outputs.
    writing = (AclOperation.WRITE, *[AclOperation.READ] * exactly_once)
    missing = [
        f"{right.name} on the topic {topic!r}"
        for topic, rights in (needed | dict.fromkeys(job.output.topics.values(), writing)).items()
        for right in _lacking_on_topic(cluster, topic, rights)
    ]
    if not _may_use_group(cluster, group_of(job)):
        missing.append(f"READ on the group {group_of(job)!r}")
    if exactly_once and not _may_transact(job, cluster):
        missing.append(f"WRITE on the transactional ids that start with {id_prefix(job)!r}")
    if missing:
        raise UserError(f"The job's Kafka user needs these rights: {'; '.join(missing)}.")


def _lacking_on_topic(
    cluster: Cluster, topic: str, rights: tuple[AclOperation, ...]
) -> list[AclOperation]:
    try:
        found = cluster.offsets.described([topic], include_authorized_operations=True).get(topic)
    except KafkaException as error:
        if error_code(error) != KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise
        return list(rights)
    granted = found and found.authorized_operations
    return [right for right in rights if granted and right not in granted]


def _may_use_group(cluster: Cluster, group: str) -> bool:
    """A broker says what is granted only on a group that it knows."""
    (answer,) = cluster.offsets.admin.describe_consumer_groups(
        [group], include_authorized_operations=True, request_timeout=REQUEST_SECONDS
    ).values()
    if answer.exception():
        return error_code(answer.exception()) != KafkaError.GROUP_AUTHORIZATION_FAILED
    granted = answer.result().authorized_operations
    return not granted or AclOperation.READ in granted


def _may_transact(job: Job, cluster: Cluster) -> bool:
    """With an id that the sink never takes, so that a running job is not disturbed."""
    trial = {"transactional.id": f"{id_prefix(job)}check", "transaction.timeout.ms": 1000}
    try:
        cluster.producer(**trial).init_transactions(REQUEST_SECONDS)
    except KafkaException as error:
        if error_code(error) != KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
            raise
        return False
    return True
