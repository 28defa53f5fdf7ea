"""Runs a job on a Flink inside a JVM of this process's own."""

import fcntl
from pathlib import Path
from threading import Event
from typing import TextIO

from densiflow.jobs import graph
from densiflow.jobs.causes import disk_is_full
from densiflow.jobs.embedded import processes
from densiflow.jobs.embedded.jvm import local_jvm
from densiflow.jobs.embedded.ports import free_port
from densiflow.jobs.embedded.supervisor import StartAgain, Supervisor
from densiflow.jobs.kafka.topics import Cluster, prepare_topics
from densiflow.jobs.resume.plan import Choice, plan
from densiflow.jobs.settings import embedded_options, job_options, local_folder, user_options
from densiflow.jobs.submit import Say, submit
from densiflow.schemas.errors import UserError
from densiflow.schemas.job import Job

_JVM_EXIT_SECONDS = 60


def run_embedded(job: Job, cluster: Cluster, choice: Choice, stop: Event, say: Say) -> None:
    """Runs until the input ends or `stop` is set."""
    folder = local_folder(job)
    with _lock(job, folder) as lock, local_jvm(job, folder / "flink.log") as started:
        lock.truncate(0)
        for process in started:
            print(process.pid, process.create_time(), file=lock, flush=True)
        while True:
            try:
                return _run_once(job, cluster, choice, stop, say)
            except StartAgain as reason:
                say(str(reason))
                while disk_is_full(job):
                    if stop.wait(1):
                        return None
                cluster.refresh()
                choice = Choice()


def _run_once(job: Job, cluster: Cluster, choice: Choice, stop: Event, say: Say) -> None:
    if created := prepare_topics(job, cluster):
        say(f"Created the topics {', '.join(created)}.")
    options = job_options(job) | embedded_options(job, free_port()) | user_options(job)
    planned = plan(job, cluster, choice)
    submitted = submit(job, graph.environment(options), cluster, planned, say, on_cluster=False)
    Supervisor(job, submitted, int(options["rest.port"]), say).until(stop)


def _lock(job: Job, folder: Path) -> TextIO:
    """The file names the last run's JVM, which outlives a killed run by seconds. It could still
    commit output then, past the checkpoint that this run is about to choose."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / "lock").open("a+")
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UserError(f"The job {job.name!r} is already running from {job.state_dir}.") from None
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}.") from None
    lock.seek(0)
    for pid, started in map(str.split, lock):
        if not processes.has_ended(int(pid), float(started), _JVM_EXIT_SECONDS):
            raise UserError(f"The last run's Flink is still up. Fix: kill {pid}")
    return lock
