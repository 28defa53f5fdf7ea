"""Follows an embedded job: reports its failures, notices lost output, and stops it."""

import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event
from typing import Any

import requests

from densiflow.jobs import java, runs
from densiflow.jobs.embedded.rest import JobView
from densiflow.jobs.kafka.clients import without_secrets
from densiflow.jobs.kafka.transactions import timeout_ms
from densiflow.schemas.errors import UserError
from densiflow.schemas.job import Job

Say = Callable[[str], None]
_POLL_SECONDS = 1.0
# Fetching metrics is costly, so commits are only followed for this many checkpoints after a gap.
_CHECKPOINTS_AT_RISK = 5


class TaskManagerEnded(Exception):
    """Flink ends one whose task fails to close. An embedded Flink starts no other."""


class Supervisor:
    def __init__(
        self, job: Job, all_runs: list[runs.Run], client: Any, port: int, say: Say
    ) -> None:
        self._job, self._runs, self._client, self._say = job, all_runs, client, say
        self._port = port
        self._view = JobView(port, str(client.get_job_id()))
        self._timeout_seconds = timeout_ms(job) / 1000
        self._running = False
        self._had_task_manager = False
        self._last_failure = 0
        self._checkpoints = 0
        self._checkpoint_time = time.time()
        self._at_risk_until = 0
        self._failed_commits = 0.0

    def until(self, stop: Event, *, restores_transactions: bool) -> None:
        if restores_transactions and (restored := runs.lineage(self._runs)):
            self._checkpoint_time = restored[-1].time
        result, current = self._client.get_job_execution_result(), self._runs[-1]
        while not result.done():
            with suppress(requests.RequestException):
                self._report()
                if self._job.delivery == "exactly_once":
                    self._follow_commits()
            if stop.wait(_POLL_SECONDS):
                self._stop()
                return
        result.result()
        current.record.finished = True
        current.save()
        self._say("Finished: the input is read to its end.")

    def _report(self) -> None:
        for when, trace in sorted(self._view.failures().items()):
            if when > self._last_failure:
                self._last_failure, self._running, self._failed_commits = when, False, 0
                cause = without_secrets(java.root_cause(trace), self._job.kafka)
                if "InvalidPidMappingException" in cause and not self._checkpoints:
                    self._check_for_lost_output()  # The brokers no longer know the transaction.
                self._say(f"Restarting from the last checkpoint, after: {cause[:500]}")
        if self._had_task_manager and not self._view.task_managers():
            self._client.cancel().result()
            raise TaskManagerEnded
        if not self._running and self._view.is_running():
            self._running = self._had_task_manager = True
            self._say(f"Running. Flink's page: http://127.0.0.1:{self._port}  Ctrl-C stops.")

    def _follow_commits(self) -> None:
        if time.time() - self._checkpoint_time > self._timeout_seconds / 2:
            self._at_risk_until = self._checkpoints + _CHECKPOINTS_AT_RISK
        if (checkpoints := self._view.checkpoints()) > self._checkpoints:
            self._checkpoints, self._checkpoint_time = checkpoints, time.time()
        if checkpoints < self._at_risk_until:
            failed = self._view.total("failedCommittables")
            if failed > self._failed_commits:
                self._check_for_lost_output()
            self._failed_commits = failed

    def _check_for_lost_output(self) -> None:
        """Kafka refused a commit. That is harmless if a restart only repeated the commit, and a
        loss if the transaction expired. Only one opened longer ago than the timeout can have."""
        points = runs.lineage(self._runs)
        oldest_safe = time.time() - self._timeout_seconds
        expired = [point for point in points if point.time < oldest_safe]
        if not expired or any(expired[-1].uri == run.record.stopped_at for run in self._runs):
            return
        self._client.cancel().result()
        replay = f"--from {expired[-2].uri}" if len(expired) > 1 else "--fresh"
        current = self._runs[-1]
        current.record.lost_output = (
            "Output may be missing: Kafka refused to commit a transaction older than its timeout. "
            f"To write it again, add: {replay}  (some ids may then come twice). "
            f"To go on without it, add: --from {points[-1].uri}"
        )
        current.save()
        raise UserError(current.record.lost_output)

    def _stop(self) -> None:
        if self._running:
            self._say("Stopping with a savepoint...")
            with suppress(*java.JavaError):
                current = self._runs[-1]
                path = java.stop_with_savepoint(self._client, current.stop_uri).get()
                current.record.stopped_at = path
                current.save()
                self._say(f"Stopped. The next run resumes from {path}")
                return
        self._say("Stopped without a savepoint. The next run resumes from the last checkpoint.")
