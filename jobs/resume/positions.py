"""Where a run reads each partition from."""

from typing import NamedTuple

from densiflow.jobs.kafka.input_watch import MADE_AGAIN, deleted
from densiflow.jobs.kafka.partitions import Offsets, topic_of
from densiflow.jobs.kafka.topics import Cluster, input_topics
from densiflow.jobs.resume.points import Split
from densiflow.jobs.resume.record import Record
from densiflow.schemas.errors import UserError
from densiflow.schemas.job import Job

Sources = dict[str, dict[str, Split]]


class Reading(NamedTuple):
    topic_ids: dict[str, str]
    starts: Offsets
    ends: Offsets | None
    """Only in a backfill."""
    keeps_state: bool
    """Whether the sources can restore their own state. Otherwise they are given `starts`."""
    warnings: list[str]


def reading(job: Job, cluster: Cluster, stored: Sources, earlier: Record | None) -> Reading:
    """Goes on from the sources' `stored` state, and before that from the run that left it."""
    topic_ids = cluster.offsets.topic_ids(input_topics(job, cluster))
    oldest = cluster.offsets.starts(cluster.offsets.of(topic_ids))
    _require_an_earlier_topic(job, stored)
    splits = {name: split for source in stored.values() for name, split in source.items()}
    known = dict(earlier.starts) if earlier else {}
    known |= {name: split.offset for name, split in splits.items() if split.offset >= 0}
    before = earlier.topic_ids if earlier else {}
    again = [
        topic for topic in topic_ids if before.get(topic, topic_ids[topic]) != topic_ids[topic]
    ]
    known = {name: known[name] for name in oldest if name in known and topic_of(name) not in again}
    warnings = [f"The topic {t!r} {MADE_AGAIN}, so it is read from its beginning." for t in again]
    warnings += [
        f"{count:,} records of the topic {topic!r} were deleted before the job read them. "
        "Keep its retention above your longest outage."
        for topic, count in deleted(known, oldest).items()
    ]
    fits = all(
        input_name in job.inputs
        and all(
            name in oldest and job.inputs[input_name].reads(topic_of(name)) and split.stop is None
            for name, split in source.items()
        )
        for input_name, source in stored.items()
    )
    # A partition that the job has not seen is new, so none of it is from before `start`.
    starts = oldest | known if stored or earlier else _first_starts(job, cluster, oldest)
    ends = cluster.offsets.stable_ends(oldest) if job.stop == "end" else None
    return Reading(topic_ids, starts, ends, fits and not again and ends is None, warnings)


def _first_starts(job: Job, cluster: Cluster, oldest: Offsets) -> Offsets:
    if time := job.start_time:
        return cluster.offsets.at_time(oldest, time.timestamp())
    return cluster.offsets.stable_ends(oldest) if job.start == "latest" else oldest


def _require_an_earlier_topic(job: Job, stored: Sources) -> None:
    """Topics may come and go. But with none of the earlier ones, the models are of other data."""
    for name, source in job.inputs.items():
        topics = sorted(set(map(topic_of, stored.get(name, {}))))
        if name != "queries" and topics and not any(map(source.reads, topics)):
            raise UserError(
                f"The settings no longer fit the stored state: {name}.topic was "
                f"{', '.join(topics)!r} and is now {source.title!r}. Keep one of the earlier "
                "topics in its list, or start afresh."
            )
