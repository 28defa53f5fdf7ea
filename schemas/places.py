"""Kafka records' ids, which become text only where a message needs them."""

from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from msgspec import Struct
from numpy.typing import NDArray
from pyarrow import compute as pc

from densiflow.estimators.stored import Shape, require_indexes
from densiflow.schemas.block import Objects


class Places(Struct):
    """Stands in for a block's array of `topic:partition:offset`."""

    topics: list[str]
    topic_codes: Annotated[NDArray[np.int32], Shape("rows")]
    partitions: Annotated[NDArray[np.int32], Shape("rows")]
    offsets: Annotated[NDArray[np.int64], Shape("rows")]

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, rows: Any) -> Any:
        code, partition, offset = self.topic_codes[rows], self.partitions[rows], self.offsets[rows]
        if isinstance(rows, int | np.integer):
            return f"{self.topics[code]}:{partition}:{offset}"
        return Places(self.topics, code, partition, offset)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Objects:
        return self.texts().to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]

    def tolist(self) -> list[str]:
        return list(np.asarray(self))

    def texts(self) -> Any:
        """An Arrow array. A topic's name holds nothing that JSON would escape."""
        topics = pa.array(self.topics, pa.string())
        numbers = (pa.array(part).cast(pa.string()) for part in (self.partitions, self.offsets))
        return pc.binary_join_element_wise(topics.take(self.topic_codes), *numbers, ":")

    def check_stored(self) -> None:
        require_indexes(self.topic_codes, len(self.topics), "a topic")
