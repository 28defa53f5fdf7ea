"""The job's Kafka transactions: their ids, and how long they may stay open."""

from densiflow.jobs.kafka.clients import java_properties
from densiflow.jobs.kafka.topics import Cluster
from densiflow.schemas.errors import UserError
from densiflow.schemas.job import Job

# The most that brokers allow by default. The connector's own default, an hour, is refused.
DEFAULT_TIMEOUT_MS = 15 * 60 * 1000
NEEDS_KAFKA_3 = (
    "Exactly once needs Kafka 3.0 or later, and READ on the output topics. "
    "Fix: upgrade the brokers, or set `delivery: at_least_once`."
)


def timeout_ms(job: Job) -> int:
    return int(java_properties(job.kafka).get("transaction.timeout.ms", DEFAULT_TIMEOUT_MS))


def id_prefix(job: Job) -> str:
    """Flink aborts every transaction whose id starts with it. No name holds a colon, so no job's
    prefix is the start of another's."""
    return f"densiflow:{job.kind}:{job.name}:"


def check_transactions(job: Job, cluster: Cluster) -> None:
    if job.delivery != "exactly_once":
        return
    most = cluster.broker_setting("transaction.max.timeout.ms")
    if most and int(most) < timeout_ms(job):
        raise UserError(
            f"The brokers allow transactions of at most {most} ms. Fix: put "
            f"`properties: {{transaction.timeout.ms: {most}}}` under `kafka`."
        )
    # Kafka 4 has no such setting.
    if (cluster.broker_setting("inter.broker.protocol.version") or "").startswith(
        ("0.", "1.", "2.")
    ):
        raise UserError(NEEDS_KAFKA_3)
