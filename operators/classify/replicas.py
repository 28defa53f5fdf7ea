"""Spreads a busy pair over several shards, and so over several workers."""

import numpy as np
from msgspec import structs

from densiflow.schemas.feature_block import PlacedBlock, Role

# Multiples of this, modulo 1, are as even as turns, and fall in step with no cycle in the data.
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def spread(blocks: dict[int, PlacedBlock], replicas: int, stride: int) -> dict[int, PlacedBlock]:
    """Each replica lies `stride` shards on, with all source rows and a share of the target."""
    spread_out = {}
    for shard, block in blocks.items():
        owners = ((block.offsets + block.partitions) * _GOLDEN_RATIO % 1 * replicas).astype(int)
        for replica in range(replicas):
            if rows := block[(block.roles == Role.SOURCE) | (owners == replica)]:
                repeats = np.full(len(rows), replica > 0)
                spread_out[shard + replica * stride] = structs.replace(rows, on_replica=repeats)
    return spread_out
