"""What `densiflow init` learns from a file or from topics."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from densiflow.jobs.kafka.samples import as_records, streams_are_ids
from densiflow.jobs.kafka.topics import Cluster
from densiflow.operators.decode import Decoder, KafkaRecords
from densiflow.schemas.cells import Problems
from densiflow.schemas.codecs.codec import Codec, is_framed
from densiflow.schemas.codecs.registry import Registry
from densiflow.schemas.errors import UserError
from densiflow.schemas.inputs import SchemaRegistry
from densiflow.schemas.mapping import Mapping
from densiflow.tables.formats import open_table
from densiflow.tables.reading import Reading
from densiflow.tables.table import Table

_SAMPLE_PER_PARTITION = 1000
_MOST_SAMPLED = 10_000


@dataclass(frozen=True)
class TopicSample:
    """The latest records of one input's topics."""

    cluster: Cluster
    topics: list[str]
    records: KafkaRecords
    codec: Codec
    format: str

    @property
    def title(self) -> str:
        return f"the topic{'s' * (len(self.topics) > 1)} {', '.join(map(repr, self.topics))}"

    @contextmanager
    def as_table(self, reading: Reading, paths: list[str]) -> Iterator[Table]:
        problems: Problems = {}
        documents = self.codec(list(self.records.payloads), problems, self.records.origins, paths)
        if not any(documents):
            reason = next(iter(problems.values()), "the record has no fields")
            raise UserError(f"No record of {self.title} can be read: {reason}.")
        with TemporaryDirectory(prefix="densiflow-") as folder:
            path = Path(folder, "sample.jsonl")
            path.write_text("\n".join(json.dumps(row, default=str) for row in documents if row))
            with open_table(path, reading, paths) as table:
                table.name = self.title
                yield table

    def require_fit(self, mapping: Mapping) -> None:
        """A file's reader takes spellings that a job does not, so a job's has the last word."""
        (part,) = Decoder(1, self.codec, mapping)(self.records).values()
        if not part.block:
            reasons = Counter(letter.reason for _, letter in part.dead_letters)
            raise UserError(
                f"A job can use no record of {self.title}: {reasons.most_common()[0][0]}."
            )

    def streams_are_ids(self, mapping: Mapping) -> bool:
        decoder = Decoder(1, self.codec, mapping)
        return any(streams_are_ids(self.cluster, topic, decoder) for topic in self.topics)


def sample_topics(
    cluster: Cluster, topics: list[str], registry: SchemaRegistry | None
) -> TopicSample | None:
    """None if they have no records."""
    messages, framed = [], {}
    for topic in topics:
        latest = (
            m for m in cluster.read(topic, last=_SAMPLE_PER_PARTITION) if m.value() is not None
        )
        if some := list(islice(latest, _MOST_SAMPLED // len(topics) + 1)):
            records = as_records(some)
            framed[sum(map(is_framed, records.payloads, records.schema_ids)) > len(some) / 2] = (
                topic
            )
            messages += some
    if not messages:
        return None
    if len(framed) > 1:
        raise UserError(
            f"The topic {framed[True]!r} has schema ids and {framed[False]!r} has none. "
            "One input's topics must all be plain JSON, or all use the schema registry."
        )
    if True in framed and registry is None:
        raise UserError(
            f"The topic {framed[True]!r} holds Avro, Protobuf or JSON Schema. "
            "Give --schema-registry URL."
        )
    records, codec = (
        as_records(messages),
        Codec(Registry(registry) if registry and True in framed else None),
    )
    formats = Counter(filter(None, codec.formats(list(records.payloads), records.origins)))
    return TopicSample(
        cluster, topics, records, codec, max(formats, key=formats.__getitem__, default="json")
    )
