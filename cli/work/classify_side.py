"""One of `densiflow classify`'s files, as blocks."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from densiflow.cli.work.destinations import Destinations
from densiflow.cli.work.summary import Skipped, with_progress
from densiflow.schemas.block import Objects
from densiflow.schemas.feature_block import PlacedBlock
from densiflow.schemas.mapping import Mapping
from densiflow.schemas.messages import DeadLetter
from densiflow.tables.ahead import ahead
from densiflow.tables.blocks import BlockReader
from densiflow.tables.table import Batch, Table


class Side:
    """The source, the target or the labels by id. `truth` is a target's column of true labels."""

    def __init__(self, title: str, table: Table, mapping: Mapping, truth: str | None = None):
        self.title, self.table, self.truth = title, table, truth
        self.reader = BlockReader(table, mapping)
        self.skipped = Skipped(table)
        self.label_counts: Counter[Any] = Counter()
        self.streams: set[str] = set()

    def peek(self) -> Iterator[PlacedBlock]:
        """The rows, with nothing counted or written."""
        blocks = ahead(self._read(batch)[0] for batch in ahead(self.table.batches()))
        return with_progress(blocks, self.table.name, lambda: self.table.share_read)

    def read(
        self, destinations: Destinations, take_truths: Callable[[PlacedBlock, Objects], None]
    ) -> Iterator[PlacedBlock]:
        """The rows, once. Refused ones become dead letters. True labels never enter a block."""
        table = self.table
        parts = ahead((batch, *self._read(batch)) for batch in ahead(table.batches()))
        for batch, block, letters in with_progress(parts, table.name, lambda: table.share_read):
            self.skipped.add(letters, len(block))
            destinations.write({"dead_letters": letters})
            self.streams.update(block.streams.tolist())
            if self.reader.mapping.label:
                self.label_counts.update(block.labels.tolist())
            if self.truth:
                take_truths(block, self.reader.beside(batch, self.truth, letters))
            yield block
        self.skipped.require_rows()

    def _read(self, batch: Batch) -> tuple[PlacedBlock, list[DeadLetter]]:
        block, letters = self.reader.features(batch)
        numbers = np.setdiff1d(batch.numbers, [letter.offset for letter in letters], True)
        return PlacedBlock.of_file(block, self.table.name, numbers), letters
