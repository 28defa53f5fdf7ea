"""Readies a checkpoint or savepoint for a job to restore."""

import re
import time
from typing import NamedTuple

import msgspec

from densiflow.jobs.graph import SINK_UID
from densiflow.jobs.java import Files, metadata_without
from densiflow.jobs.kafka.transactions import timeout_ms
from densiflow.jobs.settings import state_uri
from densiflow.operators.state.shard import check_fit
from densiflow.schemas.job import Job

RECOVERY_PATH = "execution.state-recovery.path"


class Point(NamedTuple):
    """A whole checkpoint or savepoint."""

    time: float
    uri: str


def point_at(uri: str) -> Point | None:
    """Flink writes `_metadata` last, and in one move."""
    uri = uri.removesuffix("/_metadata").rstrip("/")
    found = [entry for entry in Files.entries(uri) if entry.name == "_metadata"]
    return Point(found[0].modified, found[0].uri.removesuffix("/_metadata")) if found else None


def note_settings(job: Job, job_id: str) -> None:
    """Flink's job id is part of the path of the job's checkpoints and savepoints."""
    Files.write(f"{state_uri(job)}/settings/{job_id}.json", msgspec.json.encode(job.fixed()))


def check_settings(job: Job, restored: str) -> None:
    """Refuses a job file that no longer fits. Renamed state is checked later, by the operator."""
    if found := re.search(r"/([0-9a-f]{32})/chk-\d+|/savepoint-([0-9a-f]{6})-", restored):
        notes = Files.entries(f"{state_uri(job)}/settings")
        matching = [note for note in notes if note.name.startswith(found[1] or found[2])]
        if len(matching) == 1:
            check_fit(msgspec.json.decode(Files.read(matching[0].uri) or b"{}"), job.fixed())


def without_old_transactions(job: Job, restored: str) -> str:
    """What to restore in place of a point whose output is known to be committed, or given up.

    Flink commits a restored point's transactions again. Past their timeout that can do no good,
    and once the brokers have forgotten them, after a week, it fails at every restart.
    """
    point = point_at(restored)
    if point is None or time.time() - point.time < timeout_ms(job) / 1000:
        return restored
    # Beside the original, since it may name its files by relative paths.
    settled = f"{point.uri}/_metadata-without-transactions"
    if Files.read(settled) is None:
        Files.write(settled, metadata_without(point.uri, SINK_UID))
    return settled
