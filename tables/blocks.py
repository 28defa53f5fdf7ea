"""A table's rows as the checked blocks that the steps take."""

from collections.abc import Callable, Iterable, Iterator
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
from densiflow.tables.batch import Batch
from densiflow.tables.table import Table
from densiflow.tables.time_column import TimeColumn


class BlockReader:
    """`mapping` holds names as the user typed them; `self.mapping` has them as the file does."""

    def __init__(self, table: Table, mapping: Mapping) -> None:
        self.table = table
        self.time = TimeColumn(table, mapping.time) if mapping.time else None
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
        mapping = self.mapping
        problems = problems_of(batch, [*mapping.values, *self.roles()])
        optional = [*mapping.each, *mapping.numeric, *mapping.categorical]
        self.table.lacking |= {(batch.part, name): None for name in optional if batch.lacks(name)}
        start = numbered_rows(batch.numbers)
        if self.time:
            start.times = self.time.read(batch, problems)
        block = fill(start, lambda name: self._column(batch, name, problems), problems)
        return block, dead_letters(batch, problems)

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
        values = self.table.values(name, self.table.head)
        found = {type(value) for value in cells.identifiers(values, name, {}, booleans=True)}
        found -= {type(None)}
        return pa.int64() if found == {int} else pa.bool_() if found == {bool} else pa.string()

    def _column(self, batch: Batch, name: str, problems: Problems) -> Column:
        table, mapping = self.table, self.mapping
        if name in mapping.numeric and batch.delimiter:
            return table.optional_numbers(name, batch)
        if name not in (*mapping.values, *mapping.each, *mapping.numeric):
            return table.values(name, batch, is_key=name in (*mapping.keys, mapping.id))
        column = table.numbers(name, batch, problems, strict=mapping.is_density)
        if mapping.values and isinstance(column, np.ndarray):
            for row in np.flatnonzero(np.isnan(column)).tolist():
                problems.setdefault(row, f"field {name!r} is missing")
        return column


def problems_of(batch: Batch, required: Iterable[str]) -> Problems:
    """The batch's own; and every other row, if its header lacks a column that is required."""
    for name in filter(batch.lacks, required):
        reason = f"{batch.part} has no column {name!r}"
        return dict.fromkeys(range(len(batch)), reason) | batch.problems
    return dict(batch.problems)


def dead_letters(batch: Batch, problems: Problems) -> list[DeadLetter]:
    return [
        dead_letter(batch.file, None, int(batch.numbers[row]), reason, batch.record(row))
        for row, reason in sorted(problems.items())
    ]
