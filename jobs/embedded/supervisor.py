"""Follows an embedded job: says what ails it, mends what it can, and stops it."""

import time
from contextlib import suppress
from threading import Event

import requests
from confluent_kafka import KafkaException

from densiflow.jobs import java
from densiflow.jobs.backfill import Backfill
from densiflow.jobs.causes import cause
from densiflow.jobs.embedded.rest import JobView
from densiflow.jobs.kafka.audit import OUTPUT_MAY_BE_MISSING
from densiflow.jobs.kafka.input_watch import MADE_AGAIN
from densiflow.jobs.kafka.topics import impatient_partitions
from densiflow.jobs.submit import Say, Submitted
from densiflow.schemas.errors import UserError
from densiflow.schemas.job import Job

_POLL_SECONDS = 1.0
# Fetching metrics is costly.
_HEALTH_SECONDS = 15
# After this many records, streams with any history at all have left their warm-up.
_TELLING_RECORDS = 10_000
_NEARLY_ALL = 0.95
# Past this many characters, messages of one cause differ in their request ids and the like.
_SAME_CAUSE = 120


class StartAgain(Exception):
    """A restart inside Flink cannot mend this, and a new run can."""


class Supervisor:
    def __init__(self, job: Job, submitted: Submitted, port: int, say: Say) -> None:
        self._job, self._say, self._port = job, say, port
        self._partitions = impatient_partitions(job)
        self._client, self._run = submitted
        self._view = JobView(port, self._run.record.job_id)
        ends = self._run.record.ends
        self._backfill = None if ends is None else Backfill(job, submitted, ends)
        self._running = False
        self._had_task_manager = False
        self._last_failure = 0
        self._last_cause = ""
        self._checkpoints_at_failure: int | None = None
        self._next_health = time.monotonic() + _HEALTH_SECONDS
        self._lost_records = 0.0
        self._told_of_warm_up = False

    def until(self, stop: Event) -> None:
        result = self._client.get_job_execution_result()
        while not result.done():
            with suppress(requests.RequestException):
                self._report_failures()
                self._report_running()
                if time.monotonic() > self._next_health:
                    self._next_health = time.monotonic() + _HEALTH_SECONDS
                    self._report_health()
            if self._backfill and self._running and self._backfill.is_done():
                with suppress(*java.JavaError):  # The job restarts, and it is tried again.
                    self._say(self._backfill.finish())
                    return
            if stop.wait(_POLL_SECONDS):
                self._stop()
                return
        result.result()

    def _report_failures(self) -> None:
        for when, trace in sorted(self._view.failures().items()):
            if when <= self._last_failure:
                continue
            self._last_failure, self._running = when, False
            self._checkpoints_at_failure = self._view.checkpoints()
            said = cause(trace, self._job)
            if OUTPUT_MAY_BE_MISSING in said:
                self._client.cancel().result()
                raise UserError(OUTPUT_MAY_BE_MISSING)
            # A new run leaves out the transactions that the brokers have forgotten.
            if MADE_AGAIN in said or "InvalidPidMappingException" in said:
                self._start_again("Starting again, since Kafka has changed under the job.")
            self._require_outputs()
            if said[:_SAME_CAUSE] != self._last_cause:
                self._last_cause = said[:_SAME_CAUSE]
                self._say(f"Restarting from the last checkpoint, after: {said}")
        if self._had_task_manager and not self._view.task_managers():
            # Flink ends one whose task fails to close. An embedded Flink starts no other.
            self._start_again("Flink's TaskManager has ended. Starting another.")

    def _report_running(self) -> None:
        """After a failure, only a checkpoint shows that it is over."""
        if self._running or not self._view.is_running():
            return
        self._had_task_manager = True
        failed_at = self._checkpoints_at_failure
        if failed_at is None or self._view.checkpoints() > failed_at:
            self._running, self._last_cause = True, ""
            self._say(f"Running. Flink's page: http://127.0.0.1:{self._port}  Ctrl-C stops.")

    def _report_health(self) -> None:
        self._require_outputs()
        totals = self._view.totals("records", "warming_up", "lost_records")
        if (lost := totals["lost_records"] - self._lost_records) > 0:
            self._say(f"!!  {lost:,.0f} records were deleted from the input before their turn.")
        self._lost_records = totals["lost_records"]
        records, warming_up = totals["records"], totals["warming_up"]
        is_stuck = records >= _TELLING_RECORDS and warming_up > _NEARLY_ALL * records
        if is_stuck and not self._told_of_warm_up:
            self._told_of_warm_up = True
            self._say(
                f"!!  {warming_up:,.0f} of {records:,.0f} records came while their stream was "
                "warming up. If the key is an id, and no stream has many records, set `key` to "
                "a field that repeats, or `one_stream: true`."
            )

    def _require_outputs(self) -> None:
        topics = self._job.output.topics.values()
        with suppress(KafkaException):
            found = self._partitions.described(topics)
            for topic in topics:
                if topic not in found:
                    self._start_again(f"The output topic {topic!r} was deleted. Making it again.")

    def _start_again(self, reason: str) -> None:
        self._client.cancel().result()
        raise StartAgain(reason)

    def _stop(self) -> None:
        if self._running:
            self._say("Stopping with a savepoint...")
            with suppress(*java.JavaError):
                path = java.stop_with_savepoint(self._client, self._run.stop_uri)
                self._say(f"Stopped. The next run resumes from {path}")
                return
        self._say("Stopped without a savepoint. The next run resumes from the last checkpoint.")
