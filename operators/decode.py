"""Turns a batch of Kafka records into one part per shard."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from densiflow.operators.clock import in_future
from densiflow.operators.state.shard import shard_of
from densiflow.schemas.block import Block, Objects, dead_letter, factorize, group, objects, same
from densiflow.schemas.cells import Problems
from densiflow.schemas.codecs.json import Codec, Document, decode_json
from densiflow.schemas.codecs.json_fields import json_columns
from densiflow.schemas.codecs.registry import Registry
from densiflow.schemas.decoded import Decoded
from densiflow.schemas.density_job import DensityJob, principal_components
from densiflow.schemas.feature_block import PlacedBlock
from densiflow.schemas.job import Job
from densiflow.schemas.limits import MAX_KEY_BYTES
from densiflow.schemas.mapping import DEFAULT_STREAM, Mapping, pluck
from densiflow.schemas.messages import Query
from densiflow.schemas.queries import read_query

SCHEMA_ID_HEADER = "__value_schema_id"


class KafkaRecords(NamedTuple):
    """Kafka records in columns. A key or a payload is bytes or None."""

    keys: Objects
    payloads: Objects
    partitions: NDArray[np.int64]
    offsets: NDArray[np.int64]
    timestamps: NDArray[np.int64]
    topics: Objects
    schema_ids: Objects
    """The header `SCHEMA_ID_HEADER`, where a record has it."""

    def take(self, rows: NDArray[np.intp]) -> "KafkaRecords":
        columns: list[Any] = [column[rows] for column in self]
        return KafkaRecords(*columns)


@dataclass(frozen=True)
class Decoder:
    """For one input. With `mapping` None, its records are queries of `query_shape`."""

    shards: int
    codec: Codec
    mapping: Mapping | None
    query_shape: tuple[int, int] = (1, 1)

    def __call__(self, records: KafkaRecords) -> dict[int, Decoded[Any]]:
        parts: defaultdict[int, Decoded[Any]] = defaultdict(Decoded)
        problems: Problems = {}
        keys = records.keys.tolist()
        if max(map(len, filter(None, keys)), default=0) > MAX_KEY_BYTES:
            reason = f"the record's key is over the limit of {MAX_KEY_BYTES} bytes"
            problems = {
                row: reason for row, key in enumerate(keys) if len(key or b"") > MAX_KEY_BYTES
            }
        payloads = records.payloads.tolist()
        if self.mapping is None:
            for row, query in self._queries(records, self.codec(payloads, problems), problems):
                part = parts[shard_of(query.stream, self.shards)]
                part.queries.append((records.keys[row], query))
        else:
            columns = self._columns(payloads, self.mapping.paths, problems)
            block = self._block(records, self.mapping, columns, problems)
            for shard, rows in self._by_shard(block).items():
                parts[shard].block = rows
        for row, reason in sorted(problems.items()):
            key, payload, partition, offset, _, topic, _ = (column[row] for column in records)
            letter = dead_letter(topic, int(partition), int(offset), reason, payload)
            parts[partition % self.shards].dead_letters.append(
                (key and key[:MAX_KEY_BYTES], letter)
            )
        return {int(shard): part for shard, part in parts.items()}

    def _columns(
        self, payloads: list[Any], paths: list[str], problems: Problems
    ) -> Callable[[str], list[Any]]:
        if self.codec is decode_json:
            return json_columns(payloads, paths, problems)
        return partial(pluck, self.codec(payloads, problems))

    def _ids(self, records: KafkaRecords) -> list[str]:
        places = records.topics.tolist(), records.partitions.tolist(), records.offsets.tolist()
        return [
            f"{topic}:{partition}:{offset}"
            for topic, partition, offset in zip(*places, strict=True)
        ]

    def _block(
        self,
        records: KafkaRecords,
        mapping: Mapping,
        columns: Callable[[str], list[Any]],
        problems: Problems,
    ) -> Block:
        count = len(records.keys)
        block = Block(
            ids=objects(self._ids(records)),
            streams=same(DEFAULT_STREAM, count),
            times=np.where(records.timestamps < 0, np.nan, records.timestamps),
            numbers=np.empty((count, 0)),
            keys=records.keys,
        )
        if mapping.by_kafka_key:
            keys, key_codes = factorize(records.keys)
            names = [
                key.decode(errors="backslashreplace") if key else DEFAULT_STREAM for key in keys
            ]
            block.streams = objects(names)[key_codes]
        if mapping.is_density:
            return mapping.value_block(block, columns, problems)
        rows = mapping.feature_block(block, columns, problems)
        kept = records.take(np.delete(np.arange(count), list(problems)))
        return PlacedBlock.of_topics(
            rows,
            # A future timestamp would be held for good, so its record goes first.
            timestamps=np.where(in_future(kept.timestamps), 0, kept.timestamps),
            topics=kept.topics,
            partitions=kept.partitions,
            offsets=kept.offsets,
            payloads=kept.payloads,
        )

    def _by_shard(self, block: Block) -> dict[int, Block]:
        streams, codes = factorize(block.streams)
        shards = np.array([shard_of(stream, self.shards) for stream in streams], np.intp)
        order, spans = group(shards[codes])
        block = block[order]
        return {
            shard: block[start:stop] for shard, (start, stop) in enumerate(spans) if stop > start
        }

    def _queries(
        self, records: KafkaRecords, documents: list[Document], problems: Problems
    ) -> list[tuple[int, Query]]:
        queries = []
        for row, (record, document) in enumerate(zip(self._ids(records), documents, strict=True)):
            try:
                if row not in problems:
                    queries.append((row, read_query(document, record, *self.query_shape)))
            except ValueError as error:
                problems[row] = str(error)
        return queries


def decoders(job: Job) -> dict[str, Decoder]:
    """The decoder of each of a job's inputs."""
    mappings = job.mappings()
    shape = (1, 1)
    shards = job.shards if isinstance(job, DensityJob) else job.shards_in_use
    if isinstance(job, DensityJob):
        dimensions = len(job.input.dimensions)
        shape = dimensions, principal_components(job.model, dimensions) or dimensions
    return {
        name: Decoder(shards, codec(job, source.format), mappings.get(name), shape)
        for name, source in job.inputs.items()
    }


def codec(job: Job, wire_format: str) -> Codec:
    if wire_format == "json" or job.schema_registry is None:
        return decode_json
    from densiflow.schemas.codecs.avro import AvroDecoder

    return AvroDecoder(Registry(job.schema_registry))
