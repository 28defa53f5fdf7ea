"""Ends a job that has `stop: end` with a savepoint, from which it can go on live."""

import time

from densiflow.jobs import java
from densiflow.jobs.kafka.audit import period_seconds
from densiflow.jobs.kafka.partitions import Offsets
from densiflow.jobs.kafka.transactions import timeout_ms
from densiflow.jobs.resume.points import Metadata, Point
from densiflow.jobs.submit import Submitted
from densiflow.schemas.job import Job

# The audit has passed a batch after this many rounds, each of a checkpoint and a poll.
_AUDIT_ROUNDS = 3


class Backfill:
    def __init__(self, job: Job, submitted: Submitted, ends: Offsets) -> None:
        self._submitted = submitted
        self._ends = ends
        self._timeout = timeout_ms(job) / 1000
        self._round = job.checkpoint_seconds + period_seconds(self._timeout)
        self._seen: Point | None = None
        self._checkpoint_time = self._audited_at = time.time()
        self._is_read = False

    def is_done(self) -> bool:
        """Whether a checkpoint has every partition at its end. Ask every second or so."""
        checkpoints = self._submitted.run.checkpoints()
        if checkpoints and checkpoints[-1] != self._seen:
            now, self._seen = time.time(), checkpoints[-1]
            if now - self._checkpoint_time > self._timeout / 2:  # Output may have expired.
                self._audited_at = now + _AUDIT_ROUNDS * self._round
            self._checkpoint_time = now
            sources = Metadata(self._seen).sources().values()
            splits = {name: split for source in sources for name, split in source.items()}
            self._is_read = all(
                name in splits and splits[name].offset >= end for name, end in self._ends.items()
            )
        return self._is_read and time.time() >= self._audited_at

    def finish(self) -> str:
        """Answers the records that still wait, and says where the models are."""
        client, run = self._submitted
        path = java.stop_with_savepoint(client, run.stop_uri, drain=True)
        return f"Finished: the input is read to its end. The next run goes on from {path}"
