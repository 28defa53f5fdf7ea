"""The classify step's records in columns."""

from enum import IntEnum
from itertools import repeat
from operator import is_not
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from densiflow.estimators.stored import Format, as_array
from densiflow.schemas.block import Block, Objects, same


class FeatureBlock(Block, kw_only=True):
    """`numbers` are the numeric features, with NaN for missing."""

    categories: Objects
    labels: Objects
    """None in target rows."""
    places: NDArray[np.int64] | None = None
    """Shape (n, 3): Kafka timestamp, partition and offset."""
    payloads: Objects | None = None
    """A source record's bytes, for the dead letter that one class too many would be."""

    @property
    def is_source(self) -> NDArray[np.bool_]:
        return np.fromiter(map(is_not, self.labels.tolist(), repeat(None)), bool, len(self.labels))


class Role(IntEnum):
    """Which input a row is of. Rows with one timestamp go in this order."""

    SOURCE = 0
    TARGET = 1
    LABEL = 2


class PlacedBlock(FeatureBlock, kw_only=True):
    """Rows with where each came from, which settles their order and names them in dead letters."""

    roles: NDArray[np.int8]
    timestamps: NDArray[np.int64]
    topics: Objects
    """Or the file's name."""
    partitions: NDArray[np.int64]
    """`NO_PARTITION` in a file."""
    offsets: NDArray[np.int64]
    """Or the file's row numbers."""

    @classmethod
    def of_topics(
        cls,
        rows: FeatureBlock,
        *,
        timestamps: NDArray[np.int64],
        topics: Objects,
        partitions: NDArray[np.int64],
        offsets: NDArray[np.int64],
        payloads: Objects,
    ) -> "PlacedBlock":
        """Rows without features are labels by id."""
        labeled = Role.SOURCE if rows.numbers.size + rows.categories.size else Role.LABEL
        is_labeled = rows.is_source
        return cls(
            **structs.asdict(rows)
            | {
                "places": np.column_stack([timestamps, partitions, offsets]),
                "payloads": np.where(is_labeled, payloads, same(None, len(rows))),
            },
            roles=np.where(is_labeled, labeled, Role.TARGET).astype(np.int8),
            timestamps=timestamps,
            topics=topics,
            partitions=partitions,
            offsets=offsets,
        )

    @classmethod
    def of_file(cls, rows: FeatureBlock, name: str, numbers: NDArray[Any]) -> "PlacedBlock":
        count = len(rows)
        return cls.of_topics(
            structs.replace(rows, keys=same(None, count)),
            timestamps=np.nan_to_num(rows.times).astype(np.int64),
            topics=same(name, count),
            partitions=np.full(count, NO_PARTITION),
            offsets=numbers.astype(np.int64),
            payloads=same(None, count),
        )


def upgrade_block(old: dict[str, Any]) -> dict[str, Any]:
    """From version 1, which kept no topic, and a record's place in one array."""
    is_source = np.not_equal(as_array(old["labels"]), np.array(None))
    timestamps, partitions, offsets = as_array(old["places"]).T
    return old | {
        "payloads": old["payloads"] or same(None, len(is_source)),
        "roles": np.where(is_source, Role.SOURCE, Role.TARGET).astype(np.int8),
        "timestamps": timestamps,
        "topics": np.where(is_source, "source", "target").astype(object),
        "partitions": partitions,
        "offsets": offsets,
    }


NO_PARTITION = -1
FEATURE_BLOCK = Format("block", 1, FeatureBlock)
