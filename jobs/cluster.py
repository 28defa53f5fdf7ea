"""Runs a job under `flink run`, or as the application of a cluster of its own."""

import time
from contextlib import closing
from typing import Any

from densiflow.jobs import graph, java
from densiflow.jobs.backfill import Backfill
from densiflow.jobs.causes import explaining
from densiflow.jobs.checks import check_services
from densiflow.jobs.kafka.audit import Restored
from densiflow.jobs.kafka.topics import Cluster, prepare_topics
from densiflow.jobs.resume import runs
from densiflow.jobs.resume.plan import Choice, Plan, plan
from densiflow.jobs.resume.positions import reading
from densiflow.jobs.session import Session
from densiflow.jobs.settings import job_options, user_options
from densiflow.jobs.submit import RECOVERY_PATH, Say, Submitted, digest, submit
from densiflow.operators.state.shard import check_fit
from densiflow.schemas.errors import UserError
from densiflow.schemas.job import Job

_RETRY_SECONDS = 10
_POLL_SECONDS = 1
_SESSIONS = ("remote", "kubernetes-session", "yarn-session")


def run_on_cluster(job: Job, choice: Choice, say: Say) -> None:
    """Returns once the job is submitted, or with `stop: end` once it has finished."""
    with explaining(job, "Flink refused the job"):
        env = graph.environment(job_options(job) | user_options(job))
        is_application = java.option(env, "execution.target") == "embedded"
        cluster = _prepare(job, say, keep_trying=is_application)
        if is_application and java.is_recovering(env):
            submitted = _rejoin(job, env, cluster, say)
        else:
            planned = _plan(job, env, cluster, choice)
            submitted = submit(job, env, cluster, planned, say, on_cluster=True)
        if (ends := submitted.run.record.ends) is not None:
            backfill = Backfill(job, submitted, ends)
            while not backfill.is_done():
                if submitted.client.get_job_status().result().is_terminal_state():
                    raise UserError("The job was ended before the end of its input.")
                time.sleep(_POLL_SECONDS)
            say(backfill.finish())


def _plan(job: Job, env: Any, cluster: Cluster, choice: Choice) -> Plan:
    if given := java.option(env, RECOVERY_PATH):
        if choice != Choice():
            raise UserError("Give -s, --from or --fresh, and only one of them.")
        choice = Choice(point=given)
    if java.option(env, "execution.target") not in _SESSIONS:
        return plan(job, cluster, choice)
    with closing(Session(env)) as session:
        session.check(job)
        return plan(job, cluster, choice, session.savepoint_of)


def _rejoin(job: Job, env: Any, cluster: Cluster, say: Say) -> Submitted:
    """A highly available cluster has brought back the job as it was first submitted."""
    run = next(runs.newest_first(job))
    graph.build(job, env, reading(job, cluster, {}, None), Restored(time.time()))
    client = env.execute_async(job.name)
    if run.record.job_file != digest(job):
        try:
            check_fit(run.record.settings, job.fixed())
        except UserError as error:
            say(f"!!  {error} The job runs on with its earlier file.")
        else:
            say("The job file has changed. The cluster now ends, and its next start takes it up.")
            client.cancel().result()
            run.record.ends = None
    return Submitted(client, run)


def _prepare(job: Job, say: Say, keep_trying: bool) -> Cluster:
    """In application mode this runs again whenever the JobManager restarts. An error then would
    end the job for good, so an outage is waited out."""
    while True:
        try:
            cluster = check_services(job, lambda _: None)
            prepare_topics(job, cluster)
            return cluster
        except UserError as error:
            if not keep_trying:
                raise
            say(f"densiflow: {error} Trying again.")
            time.sleep(_RETRY_SECONDS)
