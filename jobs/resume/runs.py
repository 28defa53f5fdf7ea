"""Each start of a job, embedded or on a cluster, is a run with a folder of its own.

STATE_DIR/NAME/run-000007/run.json        what the run began from; written once, before it starts
                          checkpoints/    its last few checkpoints
                          stop/           the savepoint of Ctrl-C, or of a backfill's end
               savepoints/                for `flink stop`
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from densiflow.jobs.resume import files, record_v1
from densiflow.jobs.resume.points import Metadata, Point, point_at
from densiflow.jobs.resume.record import VERSION, Record
from densiflow.jobs.settings import state_uri
from densiflow.schemas.errors import UserError
from densiflow.schemas.job import Job

# A restored checkpoint is needed until the next run's first one is complete.
_RUNS_WITH_STATE = 3


class Run(NamedTuple):
    uri: str
    time: float
    record: Record

    @property
    def checkpoints_uri(self) -> str:
        return self.record.checkpoints or f"{self.uri}/checkpoints"

    @property
    def stop_uri(self) -> str:
        return f"{self.uri}/stop"

    def checkpoints(self) -> list[Point]:
        """Oldest first."""
        found = files.entries(f"{self.checkpoints_uri}/{self.record.job_id}")
        numbers = {int(e.name[4:]): e.uri for e in found if re.fullmatch(r"chk-\d+", e.name)}
        return [point for n in sorted(numbers) if (point := point_at(numbers[n]))]

    def points(self, job: Job) -> list[Point]:
        """Its checkpoints, then its stop. Any other savepoint has committed none of its output."""
        points = self.checkpoints()
        folders = files.entries(self.stop_uri) + files.entries(f"{state_uri(job)}/savepoints")
        savepoints = [point for e in folders if self.made(e.uri) and (point := point_at(e.uri))]
        for point in sorted(savepoints):
            is_another_runs = self.record.shares_job_id and point.time < self.time
            if not is_another_runs and _is_final(Metadata(point), points):
                points.append(point)
        return points

    def made(self, uri: str) -> bool:
        """Flink's job id is part of the path of the job's checkpoints and savepoints."""
        job_id = self.record.job_id
        return bool(job_id) and (f"/{job_id}/chk-" in uri or f"/savepoint-{job_id[:6]}-" in uri)


def newest_first(job: Job) -> Iterator[Run]:
    """Each is read only when it is asked for."""
    old = []
    for folder in reversed(_folders(job)):
        if written := files.entry(f"{folder.uri}/run.json"):
            stored = msgspec.json.decode(files.read(written.uri))
            if stored.get("version", 1) > VERSION:
                raise UserError(f"{folder.uri} is from a newer release: upgrade Densiflow.")
            if "version" in stored:
                yield Run(folder.uri, written.modified, msgspec.convert(stored, Record))
            else:
                old.append((folder.uri, stored))
    yield from (Run(*run) for run in record_v1.upgraded(state_uri(job), old))


def run_that_made(job: Job, point: Point) -> Run | None:
    """A highly available cluster gives each of its runs the same job id."""
    runs = [run for run in newest_first(job) if run.made(point.uri)]
    return next((run for run in runs if run.time <= point.time), runs[0] if runs else None)


def begin(job: Job, record: Record) -> Run:
    folders = _folders(job)
    number = int(folders[-1].name.removeprefix("run-")) + 1 if folders else 1
    uri = f"{state_uri(job)}/run-{number:06}"
    files.create(f"{uri}/run.json", msgspec.json.encode(record))
    return next(newest_first(job))


def delete_old_state(job: Job, began_from: str | None) -> None:
    """Of the runs before the last few that this one descends from. Their records stay."""
    descent = 1
    for run in newest_first(job):
        if descent == _RUNS_WITH_STATE and run.uri != state_uri(job):
            if not (files.entry(f"{run.uri}/checkpoints") or files.entry(run.stop_uri)):
                continue
            files.delete(f"{run.uri}/checkpoints")
            files.delete(run.stop_uri)
        elif began_from and run.made(began_from):
            descent, began_from = descent + 1, run.record.began_from


def _is_final(savepoint: Metadata, points: list[Point]) -> bool:
    """A checkpoint can follow a stop while the job winds down. But if it has read further, the
    stop has failed, and the job has gone on."""
    if not (savepoint.is_stop and points):
        return savepoint.is_stop
    last, stopped = Metadata(points[-1]), savepoint.sources()
    return last.number < savepoint.number or all(
        stopped.get(name) == read for name, read in last.sources().items()
    )


def _folders(job: Job) -> list[files.Entry]:
    return sorted(e for e in files.entries(state_uri(job)) if re.fullmatch(r"run-\d+", e.name))
