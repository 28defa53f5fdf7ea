"""What crosses from a job's decoding stage to its keyed step."""

from typing import Generic, TypeVar

from msgspec import Struct

from densiflow.estimators.stored import Format
from densiflow.schemas.block import Block
from densiflow.schemas.feature_block import FeatureBlock
from densiflow.schemas.messages import DeadLetter, Query

B = TypeVar("B", bound=Block)


class Decoded(Struct, Generic[B]):
    """What one batch of Kafka records holds for one shard."""

    block: B | None = None
    queries: list[tuple[bytes | None, Query]] = []
    dead_letters: list[tuple[bytes | None, DeadLetter]] = []


# An unaligned checkpoint stores these, so they keep the name that they were released under.
DECODED_VALUES = Format("parcel", 1, Decoded[Block])
DECODED_FEATURES = Format("parcel", 1, Decoded[FeatureBlock])
