"""How long the job's Kafka transactions may stay open."""

from densiflow.jobs.kafka.clients import java_properties
from densiflow.jobs.kafka.topics import Cluster
from densiflow.schemas.errors import UserError
from densiflow.schemas.job import Job

# The most that brokers allow by default. The connector's own default, an hour, is refused.
DEFAULT_TIMEOUT_MS = 15 * 60 * 1000


def timeout_ms(job: Job) -> int:
    return int(java_properties(job.kafka).get("transaction.timeout.ms", DEFAULT_TIMEOUT_MS))


def check_transactions(job: Job, cluster: Cluster) -> None:
    most = cluster.broker_setting("transaction.max.timeout.ms")
    if job.delivery == "exactly_once" and most and int(most) < timeout_ms(job):
        raise UserError(
            f"The brokers allow transactions of at most {most} ms. Fix: put "
            f"`properties: {{transaction.timeout.ms: {most}}}` under `kafka`."
        )
