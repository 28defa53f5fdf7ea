"""The JVM of an embedded Flink."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import pyflink

from densiflow.jobs import java
from densiflow.jobs.causes import explaining
from densiflow.jobs.embedded import processes
from densiflow.jobs.jars import FILE_SYSTEMS, connector_jars, plugins_folder
from densiflow.jobs.resume import files
from densiflow.jobs.settings import user_options
from densiflow.schemas.job import Job

# The optimising compiler is kept to code that runs per record. Left to itself, it takes half a
# core for the first minute.
_JVM_OPTIONS = (
    "-XX:+UseParallelGC -Xms768m -XX:NewRatio=1 "
    "-XX:Tier4InvocationThreshold=200000 -XX:Tier4MinInvocationThreshold=30000 "
    "-XX:Tier4CompileThreshold=600000 -XX:Tier4BackEdgeThreshold=1000000"
)


@contextmanager
def local_jvm(job: Job, log: Path) -> Iterator[set[psutil.Process]]:
    """Starts the JVM and gives its processes. On the way out it ends them and their workers."""
    _set_up(job, log)
    others = processes.family(os.getpid())
    try:
        with explaining(job, "Flink failed", f" (log: {log})"):
            java.bind_to_loopback()
            files.load_plugins(user_options(job))
            yield processes.family(os.getpid()) - others
    finally:
        started = processes.family(os.getpid()) - others
        java.disconnect()
        processes.end(started)


def _set_up(job: Job, log: Path) -> None:
    reporter = Path(pyflink.__file__).parent.glob("plugins/metrics-prometheus/*.jar")
    jars = [*connector_jars(), *reporter, os.environ.get("HADOOP_CLASSPATH", "")]
    # Where PyFlink has to find its own home, it also overrides FLINK_PLUGINS_DIR.
    os.environ.setdefault("FLINK_HOME", str(Path(pyflink.__file__).parent))
    file_system = FILE_SYSTEMS.get(job.state_dir.partition("://")[0])
    if file_system and "FLINK_PLUGINS_DIR" not in os.environ:
        os.environ["FLINK_PLUGINS_DIR"] = str(plugins_folder(file_system))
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
