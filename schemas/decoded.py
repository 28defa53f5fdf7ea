"""What crosses from a job's decoding stage to its keyed step."""

from typing import Any, Generic, TypeVar

from msgspec import Struct

from densiflow.estimators.stored import Format
from densiflow.schemas.block import Block
from densiflow.schemas.feature_block import PlacedBlock, upgrade_block
from densiflow.schemas.messages import DeadLetter, Query

B = TypeVar("B", bound=Block)


class Decoded(Struct, Generic[B]):
    """What one batch of Kafka records holds for one shard."""

    block: B | None = None
    queries: list[tuple[bytes | None, Query]] = []
    dead_letters: list[tuple[bytes | None, DeadLetter]] = []


def _upgrade_features(old: dict[str, Any]) -> dict[str, Any]:
    return old | {"block": old["block"] and upgrade_block(old["block"])}


# An unaligned checkpoint stores these, so they keep the name that they were released under.
DECODED_VALUES = Format("parcel", 2, Decoded[Block], (dict,))
DECODED_FEATURES = Format("parcel", 2, Decoded[PlacedBlock], (_upgrade_features,))
