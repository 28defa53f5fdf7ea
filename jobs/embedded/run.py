"""Runs a job on a Flink inside a JVM of this process's own."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import TextIO

import pyflink

from densiflow.jobs import graph, java, restoring, runs
from densiflow.jobs.embedded import processes
from densiflow.jobs.embedded.ports import free_port
from densiflow.jobs.embedded.supervisor import Say, Supervisor, TaskManagerEnded
from densiflow.jobs.jars import connector_jars
from densiflow.jobs.kafka.clients import without_secrets
from densiflow.jobs.settings import embedded_options, job_options, local_folder, user_options
from densiflow.schemas.errors import UserError
from densiflow.schemas.job import Job

_JVM_EXIT_SECONDS = 60
# The optimising compiler is kept to code that runs per record. Left to itself, it takes half a
# core for the first minute.
_JVM_OPTIONS = (
    "-XX:+UseParallelGC -Xms768m -XX:NewRatio=1 "
    "-XX:Tier4InvocationThreshold=200000 -XX:Tier4MinInvocationThreshold=30000 "
    "-XX:Tier4CompileThreshold=600000 -XX:Tier4BackEdgeThreshold=1000000"
)


@contextmanager
def local_flink(job: Job) -> Iterator[None]:
    """Starts the JVM, and on the way out ends it and its Python workers."""
    folder = local_folder(job)
    with _lock(job, folder) as lock:
        _set_up_jvm(job, folder / "flink.log")
        others = processes.family(os.getpid())
        try:
            java.bind_to_loopback()
            lock.truncate(0)
            for jvm in processes.family(os.getpid()) - others:
                print(jvm.pid, jvm.create_time(), file=lock, flush=True)
            yield
        except java.JavaError as error:
            cause = without_secrets(java.root_cause(str(error)), job.kafka)
            raise UserError(f"Flink failed: {cause} (log: {folder / 'flink.log'})") from None
        finally:
            started = processes.family(os.getpid()) - others
            java.disconnect()
            processes.end(started)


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


def _set_up_jvm(job: Job, log: Path) -> None:
    reporter = Path(pyflink.__file__).parent.glob("plugins/metrics-prometheus/*.jar")
    jars = [*connector_jars(), *reporter, os.environ.get("HADOOP_CLASSPATH", "")]
    heap_mb = 1024 * (job.parallelism or 1)
    os.environ |= {
        # PyFlink's one way to add to the JVM's own class path.
        "HADOOP_CLASSPATH": os.pathsep.join(str(jar) for jar in jars if jar),
        "LOG4J_PROPERTIES": str(Path(__file__).with_name("log4j.properties")),
        "DENSIFLOW_LOG": str(log),
        # Otherwise all Python functions share this process, and its one GIL.
        "_python_worker_execution_mode": "process",
        "JVM_ARGS": f"{_JVM_OPTIONS} -Xmx{heap_mb}m {os.environ.get('JVM_ARGS', '')}",
        # glibc would hand each batch's memory back to the system, and fault it in again.
        "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
        "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    }


def run_embedded(
    job: Job, stop: Event, say: Say, *, fresh: bool = False, start: str | None = None
) -> None:
    """Runs until the input ends or `stop` is set. It resumes unless `fresh`, or from `start`."""
    with local_flink(job):
        java.Files.load_plugins(user_options(job))
        while True:
            try:
                return _run_once(job, stop, say, fresh, start)
            except TaskManagerEnded:
                say("Flink's TaskManager has ended. Starting another.")
                fresh, start = False, None


def _run_once(job: Job, stop: Event, say: Say, fresh: bool, start: str | None) -> None:
    earlier = runs.earlier_runs(job)
    restored = _chosen(start) if start else None if fresh else runs.resume_point(earlier)
    recovery = restored
    if restored:
        restoring.check_settings(job, restored)
        if start or any(restored == before.record.stopped_at for before in earlier):
            recovery = restoring.without_old_transactions(job, restored)
    current, port = runs.begin_run(job, earlier, restored), free_port()
    options = job_options(job, current.uri) | embedded_options(job, port)
    if recovery:
        options[restoring.RECOVERY_PATH] = recovery
    options |= user_options(job)
    env, tables = graph.environments(options)
    graph.build(job, env, tables)
    client = env.execute_async(job.name)
    restoring.note_settings(job, str(client.get_job_id()))
    say(f"Resuming from {restored}" if restored else f"Starting afresh, from {job.start}.")
    supervisor = Supervisor(job, [*earlier, current], client, int(options["rest.port"]), say)
    supervisor.until(stop, restores_transactions=recovery == restored)


def _chosen(start: str) -> str:
    point = restoring.point_at(start if ":/" in start else f"file:{Path(start).absolute()}")
    if point is None:
        raise UserError(f"--from needs a checkpoint's or savepoint's folder, and {start} is none.")
    return point.uri
