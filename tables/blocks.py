"""A table's rows as the checked blocks that the steps take."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from densiflow.schemas import cells
from densiflow.schemas.block import Block, Objects, dead_letter, objects
from densiflow.schemas.cells import Column, Problems
from densiflow.schemas.feature_block import FeatureBlock
from densiflow.schemas.mapping import B, Columns, Mapping, numbered_rows
from densiflow.schemas.messages import DeadLetter
from densiflow.tables.ahead import ahead
from densiflow.tables.spelled_times import TimeColumn
from densiflow.tables.spelling import Spelling, spelling_of
from densiflow.tables.table import Batch, Table


class BlockReader:
    """`mapping` holds names as the user typed them; `self.mapping` has them as the file does."""

    def __init__(self, opened: Table | Spelling, mapping: Mapping) -> None:
        self.spelling = spelling = spelling_of(opened)
        self.table = table = spelling.table
        self.time = TimeColumn(spelling, mapping.time) if mapping.time else None
        self.mapping = Mapping(
            values=list(map(table.require, mapping.values)),
            each=list(map(table.require, mapping.each)),
            numeric=list(map(table.require, mapping.numeric)),
            categorical=list(map(table.require, mapping.categorical)),
            label=mapping.label and table.require(mapping.label),
            key=list(map(table.require, mapping.keys)),
            id=mapping.id and table.require(mapping.id),
        )

    def __iter__(self) -> Iterator[tuple[Block, list[DeadLetter]]]:
        return map(self.values, ahead(self.table.batches()))

    def values(self, batch: Batch) -> tuple[Block, list[DeadLetter]]:
        return self.read(batch, self.mapping.value_block)

    def features(self, batch: Batch) -> tuple[FeatureBlock, list[DeadLetter]]:
        return self.read(batch, self.mapping.feature_block)

    def read(
        self, batch: Batch, fill: Callable[[Block, Columns, Problems], B]
    ) -> tuple[B, list[DeadLetter]]:
        problems = dict(batch.problems)
        start = numbered_rows(batch.numbers)
        if self.time:
            start.times = self.time.read(batch, problems)
        block = fill(start, lambda name: self._column(batch, name, problems), problems)
        return block, dead_letters(self.table.name, batch, problems)

    def beside(self, batch: Batch, name: str, letters: list[DeadLetter]) -> Objects:
        """Another column's values, for the rows of `batch` that are not among `letters`."""
        kept = ~np.isin(batch.numbers, [letter.offset for letter in letters])
        return objects(self.table.values(name, batch))[kept]

    def roles(self) -> dict[str, str]:
        """The use of each column that is named for one."""
        mapping = self.mapping
        roles = {mapping.label: "the label", mapping.id: "the id"}
        roles |= dict.fromkeys(mapping.keys, "the key")
        roles |= dict.fromkeys(self.time.columns if self.time else [], "the time")
        return {name: role for name, role in roles.items() if name}

    def arrow_type(self, name: str | None) -> Any:
        """Of an id or label column; with None, of row numbers."""
        if name is None:
            return pa.int64()
        values = self.spelling.values(name, self.table.head.cells(name))
        found = {type(value) for value in cells.identifiers(values, name, {}, booleans=True)}
        found -= {type(None)}
        return pa.int64() if found == {int} else pa.bool_() if found == {bool} else pa.string()

    def _column(self, batch: Batch, name: str, problems: Problems) -> Column:
        found, mapping = batch.cells(name), self.mapping
        if name not in (*mapping.values, *mapping.each, *mapping.numeric):
            return self.spelling.values(name, found, is_key=name in (*mapping.keys, mapping.id))
        if name in mapping.numeric and self.table.delimiter:
            return self.spelling.optional_numbers(name, batch)
        column = self.spelling.numbers(name, found, problems)
        if mapping.values and isinstance(column, np.ndarray):
            for row in np.flatnonzero(np.isnan(column)).tolist():
                problems.setdefault(row, f"field {name!r} is missing")
        return column


def dead_letters(name: str, batch: Batch, problems: Problems) -> list[DeadLetter]:
    return [
        dead_letter(name, None, int(batch.numbers[row]), reason, batch.record(row))
        for row, reason in sorted(problems.items())
    ]
