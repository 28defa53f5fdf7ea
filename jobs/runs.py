"""Where `densiflow run` keeps a job's state, and which of it a new run resumes from.

STATE_DIR/NAME/run-000007/run.json           what the run began from, and how it ended
                          checkpoints/       its last few checkpoints
                          stop/              the savepoint of Ctrl-C
"""

import re
from typing import NamedTuple

import msgspec

from densiflow.jobs.java import Files
from densiflow.jobs.restoring import Point, point_at
from densiflow.jobs.settings import state_uri
from densiflow.schemas.errors import UserError
from densiflow.schemas.job import Job


class Record(msgspec.Struct):
    began_from: str | None
    stopped_at: str | None = None
    """The savepoint of a stop that went through, and so committed all output."""
    finished: bool = False
    """Flink deletes a finished run's checkpoints. Without this, older ones would seem current."""
    lost_output: str | None = None
    """What to tell the user, until they choose where to go on from."""


class Run(NamedTuple):
    uri: str
    record: Record

    @property
    def stop_uri(self) -> str:
        return f"{self.uri}/stop"

    def save(self) -> None:
        Files.write(f"{self.uri}/run.json", msgspec.json.encode(self.record))

    def points(self) -> list[Point]:
        """Oldest first."""
        folders = [job.uri for job in Files.entries(f"{self.uri}/checkpoints")]
        checkpoints = [e for f in folders for e in Files.entries(f) if e.name.startswith("chk-")]
        checkpoints.sort(key=lambda entry: int(entry.name.removeprefix("chk-")))
        points = [point for entry in checkpoints if (point := point_at(entry.uri))]
        for stop in Files.entries(self.stop_uri):
            # A stop can fail after its savepoint. The job then goes on, and checkpoints again.
            if (point := point_at(stop.uri)) and (not points or point.time >= points[-1].time):
                points.append(point)
        return points


def earlier_runs(job: Job) -> list[Run]:
    """Oldest first."""
    folders = sorted(
        e.uri for e in Files.entries(state_uri(job)) if re.fullmatch(r"run-\d+", e.name)
    )
    records = ((folder, Files.read(f"{folder}/run.json")) for folder in folders)
    return [Run(folder, msgspec.json.decode(data, type=Record)) for folder, data in records if data]


def resume_point(runs: list[Run]) -> str | None:
    if not runs:
        return None
    last = runs[-1]
    if last.record.lost_output:
        raise UserError(last.record.lost_output)
    if last.record.finished:
        raise UserError(
            "This job has already run to its end. To run it again from the start, and write "
            "its output again, add --fresh."
        )
    points = last.points()
    return points[-1].uri if points else last.record.began_from


def begin_run(job: Job, runs: list[Run], began_from: str | None) -> Run:
    """KafkaRecords a new run, and deletes runs from before the two that it descends from."""
    number = int(runs[-1].uri.rpartition("-")[2]) + 1 if runs else 1
    run = Run(f"{state_uri(job)}/run-{number:06}", Record(began_from))
    run.save()
    if (parent := _holder(runs, began_from)) and (
        grandparent := _holder(runs, parent.record.began_from)
    ):
        for old in runs[: runs.index(grandparent)]:
            Files.delete(old.uri)
    return run


def lineage(runs: list[Run]) -> list[Point]:
    """The points that the last run's state has passed through and that are still kept."""
    began_from = runs[-1].record.began_from
    earlier: list[Point] = []
    if parent := _holder(runs[:-1], began_from):
        earlier = lineage(runs[: runs.index(parent) + 1])
        uris = [point.uri for point in earlier]
        earlier = earlier[: uris.index(began_from) + 1] if began_from in uris else []
    elif began_from and (point := point_at(began_from)):
        earlier = [point]
    return earlier + runs[-1].points()


def _holder(runs: list[Run], uri: str | None) -> Run | None:
    return next((run for run in runs if uri and uri.startswith(f"{run.uri}/")), None)
