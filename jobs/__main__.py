"""The entry point on a cluster: `flink run -pym densiflow.jobs JOB.yaml`."""

import sys
import time
from typing import Any

from densiflow.jobs import graph, java, restoring
from densiflow.jobs.kafka.clients import without_secrets
from densiflow.jobs.kafka.topics import Cluster, prepare_topics
from densiflow.jobs.kafka.transactions import check_transactions
from densiflow.jobs.settings import job_options, state_uri, user_options
from densiflow.schemas.codecs.registry import Registry
from densiflow.schemas.errors import UserError
from densiflow.schemas.job import Job
from densiflow.schemas.job_file import load_job

_RETRY_SECONDS = 10


def submit(job: Job) -> None:
    try:
        env, tables = graph.environments(job_options(job, state_uri(job)) | user_options(job))
        _prepare(job, keep_trying=java.option(env, "execution.target") == "embedded")
        _ready_to_restore(job, env)
        graph.build(job, env, tables)
        job_id = str(env.execute_async(job.name).get_job_id())
    except java.JavaError as error:
        cause = without_secrets(java.root_cause(str(error)), job.kafka)
        raise UserError(f"Flink refused the job: {cause}") from None
    try:
        restoring.note_settings(job, job_id)
    except (OSError, *java.JavaError):
        print(f"The job runs, but this client cannot write to {job.state_dir}.", file=sys.stderr)


def _ready_to_restore(job: Job, env: Any) -> None:
    if restored := java.option(env, restoring.RECOVERY_PATH):
        restoring.check_settings(job, restored)
        # A checkpoint keeps its transactions, so that a loss shows, unless `flink run -n` is used.
        may_drop = java.option(env, "execution.state-recovery.ignore-unclaimed-state") == "true"
        if may_drop or "/savepoint-" in restored:
            recovery = restoring.without_old_transactions(job, restored)
            env.configure(graph.as_configuration({restoring.RECOVERY_PATH: recovery}))


def _prepare(job: Job, keep_trying: bool) -> None:
    """In application mode this runs again whenever the JobManager restarts. An error then would
    end the job for good, so an outage is waited out."""
    while True:
        try:
            cluster = Cluster(job.kafka)
            check_transactions(job, cluster)
            prepare_topics(job, cluster)
            if job.schema_registry:
                Registry(job.schema_registry).check()
            return
        except UserError as error:
            if not keep_trying:
                raise
            print(f"densiflow: {error} Trying again.", file=sys.stderr, flush=True)
            time.sleep(_RETRY_SECONDS)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: flink run -pym densiflow.jobs JOB.yaml")
    try:
        submit(load_job(sys.argv[1]))
    except UserError as error:
        sys.exit(f"densiflow: {error}")


if __name__ == "__main__":
    main()
