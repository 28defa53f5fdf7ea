"""Asks the brokers where a job's topics end, and how far the job has read."""

from collections.abc import Iterable
from dataclasses import dataclass

from confluent_kafka import KafkaException

from densiflow.jobs.kafka.partitions import Offsets, partition_name, place
from densiflow.jobs.kafka.topics import CONNECT_SECONDS, impatient_partitions
from densiflow.schemas.job import Job


@dataclass(frozen=True)
class Look:
    """What the brokers said at one moment."""

    starts: Offsets
    """Of the inputs and the outputs."""
    output_ends: Offsets
    input_ends: Offsets
    committed: Offsets
    """The job's place in its inputs at its last checkpoint."""
    input_fault: str = ""
    """Why nothing is known of the inputs."""


class Lookout:
    def __init__(self, job: Job, outputs: Iterable[str]) -> None:
        self._sources = list(job.inputs.values())
        self._outputs = list(outputs)
        self._brokers = impatient_partitions(job)
        # librdkafka's admin client crashes if a group's coordinator moves while it is asked.
        self._group = self._brokers.consumer()

    def close(self) -> None:
        self._group.close()

    def look(self) -> Look:
        """Raises `KafkaException` if the brokers do not answer about the outputs."""
        brokers = self._brokers
        brokers.admin.poll(0)  # Their errors would pile up.
        self._group.consume(1000, 0)
        starts = brokers.starts(brokers.of(self._outputs))
        ends = brokers.stable_ends(starts)
        try:
            inputs = brokers.starts(brokers.of(self._inputs()))
            return Look(starts | inputs, ends, brokers.stable_ends(inputs), self._committed(inputs))
        except KafkaException as error:
            return Look(starts, ends, {}, {}, error.args[0].name())

    def _inputs(self) -> list[str]:
        """Only a pattern needs the list of all topics, which can be long."""
        if not any(source.topic_pattern for source in self._sources):
            return [topic for source in self._sources for topic in source.topics]
        topics = self._brokers.admin.list_topics(timeout=CONNECT_SECONDS).topics
        return [topic for topic in topics if any(s.reads(topic) for s in self._sources)]

    def _committed(self, partitions: Iterable[str]) -> Offsets:
        asked = list(map(place, partitions))
        places = self._group.committed(asked, CONNECT_SECONDS) if asked else []
        return {partition_name(p.topic, p.partition): p.offset for p in places if p.offset >= 0}
