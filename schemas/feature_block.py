"""The classify step's records in columns."""

from itertools import repeat
from operator import is_not

import numpy as np
from numpy.typing import NDArray

from densiflow.estimators.stored import Format
from densiflow.schemas.block import Block, Objects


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


FEATURE_BLOCK = Format("block", 1, FeatureBlock)
