"""Starts one contender on a filled topic, and watches its output topic grow."""

import itertools
import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.kafka.inputs import FEATURES, PARTITIONS
from densiflow.jobs.embedded import processes
from densiflow.jobs.kafka.topics import Cluster

QUIX_PYTHON = ".venv-quix/bin/python"
_START_SECONDS = 90


class Result(NamedTuple):
    rate: float
    """Outputs a second."""
    cpu_us: dict[str, float]
    """Microseconds of CPU per output, by kind of process."""
    peak_mb: float
    state_mb: float

    def __str__(self):
        cpu = ", ".join(f"{kind} {us:.1f}" for kind, us in self.cpu_us.items())
        return (
            f"{self.rate:>10,.0f}/s   CPU us/record: {cpu}   "
            f"Python {self.peak_mb:,.0f} MB, state {self.state_mb:,.1f} MB"
        )


class Bench:
    def __init__(self, broker, cluster, folder):
        self.broker, self.cluster, self.folder = broker, cluster, Path(folder)
        self._runs = itertools.count()

    def density_job(self, topic, **settings):
        outputs = ("scores", "alerts", "snapshots", "dead_letters")
        source = {"topic": topic, "key": "host", "value": "timing.total_ms"}
        return self._job("density", outputs, {"input": source}, settings)

    def classify_job(self, source, target, **settings):
        sections = {
            "source": {"topic": source, "label": "label"},
            "target": {"topic": target},
            "features": {"numeric": FEATURES},
        }
        return self._job("classify", ("predictions", "events", "dead_letters"), sections, settings)

    @contextmanager
    def running(self, contender, job):
        job_file = self.folder / f"{job['name']}.yaml"
        job_file.write_text(json.dumps(job))
        commands = [[sys.executable, "-m", "benchmarks.kafka.flink_peers", contender]]
        if contender == "densiflow":
            commands = [[sys.executable, "-m", "densiflow.cli.main", "run"]]
        elif contender == "quix":
            # One process a core, where the work can be split.
            workers = 2 if job["job"] == "density" else 1
            commands = [[QUIX_PYTHON, str(Path(__file__).with_name("quix_peer.py"))]] * workers
        with job_file.with_suffix(".log").open("w") as log:
            started = [subprocess.Popen([*c, job_file], stdout=log, stderr=log) for c in commands]
        try:
            yield started
        finally:
            processes.kill(_family(started))
            for process in started:
                process.wait()

    def measure(self, contender, job, total, *, steady=True, seconds=80):
        """Until `total` outputs or `seconds` after the first. A steady rate leaves out the first
        half of that time, in which the JVM compiles and the models are young."""
        samples, peak, log = [], 0, self.folder / f"{job['name']}.log"
        with self.running(contender, job) as started, self.counter(job) as written:
            deadline = time.monotonic() + _START_SECONDS
            while (now := time.monotonic()) < deadline:
                ended = any(process.poll() is not None for process in started)
                if ended or "Restarting" in log.read_text():
                    raise RuntimeError(log.read_text()[-3000:])
                if (count := written()) > (samples[-1][1] if samples else 0):
                    deadline = deadline if samples else now + seconds
                    family = _family(started)
                    samples.append((now, count, self._cpu(family)))
                    python = [process for process in family if process.name() != "java"]
                    peak = max(peak, sum(process.memory_info().rss for process in python))
                if count >= total:
                    break
                time.sleep(0.25)
        if len(samples) < 3:
            raise RuntimeError(
                f"{contender} wrote too little to measure: {log.read_text()[-3000:]}"
            )
        (start, first, cpu_then), (end, last, cpu) = (
            samples[steady * len(samples) // 2],
            samples[-1],
        )
        cost = {kind: (cpu[kind] - cpu_then[kind]) / (last - first) * 1e6 for kind in cpu}
        state = sum(f.stat().st_size for f in self.folder.glob(f"{job['name']}/**/shared/*"))
        return Result((last - first) / (end - start), cost, peak / 2**20, state / 2**20)

    @contextmanager
    def counter(self, job, output=None):
        """Counts outputs as they are written, committed or not, so that commits add no steps.

        A job that writes only alerts is followed by the offsets of its checkpoints.
        """
        if not (output or answers_topic(job)):
            group = Cluster(self.cluster.kafka, f"densiflow-{job['name']}").offsets
            read = group.of([job["input"]["topic"]])
            yield lambda: sum(group.committed(read).values())
            return
        topic = job["output"][output] if output else answers_topic(job)
        partitions = self.cluster.offsets.of([topic])
        yield lambda: sum(self.cluster.offsets.ends(partitions).values())

    def _job(self, kind, outputs, sections, settings):
        name = f"run{next(self._runs)}-{time.time_ns()}"
        topics = {output: f"{name}-{output}" for output in outputs}
        self.cluster.create(topics.values(), PARTITIONS)
        job = {"job": kind, "name": name, "state_dir": ".", "output": topics, **sections}
        job["kafka"] = {"bootstrap_servers": self.broker.address}
        for key, value in settings.items():
            job[key] = job.get(key, {}) | value if isinstance(value, dict) else value
        return job

    def _cpu(self, family):
        def seconds(group):
            return sum(sum(process.cpu_times()[:2]) for process in group)

        java = {process for process in family if process.name() == "java"}
        broker = processes.family(self.broker.process.pid)
        return {"JVM": seconds(java), "Python": seconds(family - java), "broker": seconds(broker)}


def answers_topic(job):
    return job["output"]["scores" if job["job"] == "density" else "predictions"]


def _family(started):
    return set().union(*(processes.family(process.pid) for process in started))
