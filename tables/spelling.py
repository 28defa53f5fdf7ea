"""For the commands that have yet to take a table as it is."""

from typing import Any

from densiflow.tables.table import Batch, Table


class Spelling(Table):
    def __init__(self, table: Any) -> None:
        self.__dict__ = table.__dict__
        self.table: Any = table
        self.delimiter = table.head.delimiter

    def values(self, name: str, batch: Any, *, is_key: bool = False) -> list[Any]:
        if not isinstance(batch, Batch):
            batch = Batch(len(batch), {name: batch}, bytes, {}, self.delimiter)
        return super().values(name, batch, is_key=is_key)
