"""Asks the brokers where a job's topics end, and how far the job has read."""

from collections.abc import Iterable
from dataclasses import dataclass

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaException, TopicPartition

from densiflow.jobs.kafka.topics import Cluster
from densiflow.schemas.job import Job

Partition = tuple[str, int]
Offsets = dict[Partition, int]

ANSWER_SECONDS = 5.0


@dataclass(frozen=True)
class Look:
    """What the brokers said at one moment."""

    firsts: Offsets
    """Of every partition, like the two below together."""
    input_ends: Offsets
    output_ends: Offsets
    committed: Offsets
    """The job's place in its inputs at its last checkpoint."""
    group_fault: str = ""
    """Why `committed` could not be read."""


class Lookout:
    """Its client is of the job's consumer group, but neither joins it nor commits."""

    def __init__(self, job: Job, cluster: Cluster, outputs: Iterable[str]) -> None:
        self._sources = list(job.inputs.values())
        self._outputs = list(outputs)
        self._client = cluster.consumer(**{"group.id": f"densiflow-{job.name}"})

    def close(self) -> None:
        self._client.close()

    def look(self) -> Look:
        """Raises `KafkaException` if the brokers do not answer."""
        while self._client.poll(0):  # Its errors would pile up.
            pass
        partitions = self._partitions()
        inputs = [p for p in partitions if any(source.reads(p[0]) for source in self._sources)]
        outputs = [p for p in partitions if p[0] in self._outputs]
        # Before the ends, so that the job is never seen past them.
        committed, fault = self._committed(inputs)
        ends = self._offsets(inputs + outputs, OFFSET_END)
        return Look(
            self._offsets(inputs + outputs, OFFSET_BEGINNING),
            {partition: ends[partition] for partition in inputs},
            {partition: ends[partition] for partition in outputs},
            committed,
            fault,
        )

    def _partitions(self) -> list[Partition]:
        """Only a pattern needs the list of all topics, which can be long."""
        names: list[str | None] = [None]
        if not any(source.topic_pattern for source in self._sources):
            names = [*self._outputs, *(topic for s in self._sources for topic in s.topics)]
        return [
            (topic, partition)
            for name in names
            for topic, found in self._client.list_topics(name, ANSWER_SECONDS).topics.items()
            for partition in found.partitions
        ]

    def _committed(self, partitions: list[Partition]) -> tuple[Offsets, str]:
        asked = [TopicPartition(*partition) for partition in partitions]
        try:
            places = self._client.committed(asked, ANSWER_SECONDS) if asked else []
        except KafkaException as error:
            return {}, error.args[0].name()
        return {(p.topic, p.partition): p.offset for p in places if p.offset >= 0}, ""

    def _offsets(self, partitions: list[Partition], which: int) -> Offsets:
        """One request to each broker: Kafka takes these two offsets in place of a time."""
        asked = [TopicPartition(*partition, which) for partition in partitions]
        places = self._client.offsets_for_times(asked, ANSWER_SECONDS) if asked else []
        for place in places:
            if place.error:
                raise KafkaException(place.error)
        return {(place.topic, place.partition): place.offset for place in places}
