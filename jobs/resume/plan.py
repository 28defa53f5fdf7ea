"""Decides what a start goes on from. It writes nothing, so `check` can use it too."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from densiflow.jobs.kafka.audit import OUTPUT_MAY_BE_MISSING, Restored
from densiflow.jobs.kafka.partitions import topic_of
from densiflow.jobs.kafka.topics import Cluster
from densiflow.jobs.kafka.transactions import timeout_ms
from densiflow.jobs.resume import runs
from densiflow.jobs.resume.points import Metadata, Point, point_at
from densiflow.jobs.resume.positions import Reading, Sources, reading
from densiflow.jobs.resume.runs import Run
from densiflow.jobs.settings import state_uri
from densiflow.operators.state.shard import check_fit
from densiflow.schemas.errors import UserError
from densiflow.schemas.job import Job

FindSavepoint = Callable[[str], str | None]
_BY_NAME = ("latest", "previous")
# Brokers keep an idle group's offsets for a week by default, and for a day before Kafka 2.
_GROUP_OFFSETS_SECONDS = 24 * 3600


class Choice(NamedTuple):
    """The user's, where they made one."""

    fresh: bool = False
    point: str | None = None
    """A checkpoint's or savepoint's URI, `latest` or `previous`."""


def choose(fresh: bool, point: str | None) -> Choice:
    """From the options `--fresh` and `--from`."""
    if fresh and point:
        raise UserError("Give --fresh or --from, not both.")
    if point and point not in _BY_NAME and ":/" not in point:
        point = f"file:{Path(point).absolute()}"
    return Choice(fresh, point)


class Plan(NamedTuple):
    metadata: Metadata | None
    reading: Reading
    restored: Restored
    keeps_transactions: bool = True
    """Flink commits a restored point's transactions again. Past their timeout that can do no good,
    and once the brokers have forgotten them, after a week, it fails at every restart."""


def plan(
    job: Job, cluster: Cluster, choice: Choice, find_savepoint: FindSavepoint = lambda _: None
) -> Plan:
    """`find_savepoint` asks a Flink cluster where the job of this id was stopped."""
    last = None if choice.fresh else next(runs.newest_first(job), None)
    if choice.point and choice.point not in _BY_NAME:
        point: Point | None = _existing(choice.point)
    else:
        point = last and _resume_point(job, cluster, last, choice, find_savepoint)
    now = time.time()
    if point is None:
        # A run that ended before its first checkpoint has still fixed where `start` is.
        earlier = last.record if last and last.record.start == job.start else None
        return Plan(None, reading(job, cluster, {}, earlier), Restored(now))
    metadata, maker = Metadata(point), runs.run_that_made(job, point)
    if maker:
        check_fit(maker.record.settings, job.fixed())
    sources = metadata.sources()
    is_accepted = metadata.is_stop or choice.point is not None
    is_old = now - point.time >= timeout_ms(job) / 1000
    if is_old and not is_accepted and maker and not maker.record.has_receipts:
        _require_committed(job, cluster, sources)
    may_be_aborted = is_old or (choice.point is not None and not metadata.is_stop)
    return Plan(
        metadata,
        reading(job, cluster, sources, maker.record if maker else None),
        Restored(now, point.time, may_be_aborted, is_accepted),
        keeps_transactions=not is_old,
    )


def _resume_point(
    job: Job, cluster: Cluster, last: Run, choice: Choice, find_savepoint: FindSavepoint
) -> Point | None:
    if last.record.refusal and not choice.point:
        raise UserError(last.record.refusal)
    points = last.points(job)
    if not points and last.record.on_cluster and not choice.point:
        if savepoint := find_savepoint(last.record.job_id):
            return _existing(savepoint)
        _require_no_progress(job, cluster, last)
    wanted = 2 if choice.point == "previous" else 1
    return _counted_back(job, last, points, wanted)


def _counted_back(job: Job, run: Run, points: list[Point], count: int) -> Point | None:
    """The `count`th last point that the run's state has passed through. None is its beginning."""
    if len(points) >= count:
        return points[-count]
    if run.record.began_from is None:
        return None
    base = _existing(run.record.began_from)
    maker = runs.run_that_made(job, base)
    if len(points) + 1 == count or maker is None:
        return base
    return _counted_back(job, maker, [p for p in maker.points(job) if p.time < base.time], 1)


def _existing(uri: str) -> Point:
    if point := point_at(uri):
        return point
    raise UserError(
        f"There is no checkpoint or savepoint at {uri}. Give one with --from, or add --fresh."
    )


def _require_no_progress(job: Job, cluster: Cluster, last: Run) -> None:
    """A run with no checkpoint either made none, or was stopped, and Flink then deleted them."""
    offsets = cluster.offsets.committed(last.record.starts)
    is_recent = time.time() - last.time < _GROUP_OFFSETS_SECONDS
    has_moved = offsets != last.record.group_offsets or not (offsets or is_recent)
    if has_moved or (job.delivery == "exactly_once" and _has_written(cluster, last)):
        raise UserError(
            f"The last run of {job.name!r} was stopped, and its savepoint is not in "
            f"{state_uri(job)}/savepoints. Give it with `--from PATH`, or add `--fresh` to start "
            "afresh. `--from latest` goes on from where that run began."
        )


def _has_written(cluster: Cluster, run: Run) -> bool:
    """An idle source commits its offsets up to ten seconds late, so they alone do not tell."""
    then = run.record.output_ends
    starts = cluster.offsets.starts(then.keys() & cluster.offsets.of(set(map(topic_of, then))))
    if any(start > then[name] for name, start in starts.items()):
        return True
    since = {name: then[name] for name in starts}
    with closing(
        cluster.offsets.read(since, cluster.offsets.stable_ends(since), "read_committed")
    ) as written:
        return next(written, None) is not None


def _require_committed(job: Job, cluster: Cluster, sources: Sources) -> None:
    """Without receipts, the sign that a checkpoint's output was committed is that its offsets were.

    Flink commits both as soon as the checkpoint is complete.
    """
    read = {name: split.offset for source in sources.values() for name, split in source.items()}
    committed = cluster.offsets.committed(read)
    behind = (committed.get(name, -1) < offset for name, offset in read.items())
    if job.delivery == "exactly_once" and any(behind):
        raise UserError(OUTPUT_MAY_BE_MISSING)
