"""What the reader of each format does."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import repeat
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from densiflow.schemas.block import Indexes, objects, rows_by_value
from densiflow.schemas.cells import Column, Problems
from densiflow.schemas.codecs import envelopes
from densiflow.schemas.codecs.json import Document
from densiflow.schemas.codecs.logical import MILLISECOND, ConnectTime
from densiflow.schemas.limits import LATEST_MS
from densiflow.schemas.mapping import pluck

# The start of the year 1.
_EARLIEST_MS = -62_135_596_800_000


class Fields(Protocol):
    def __call__(self, path: str, as_time: bool = False) -> Column:
        """Each record's value, as `pluck` finds it. Times may come as an array of milliseconds."""


class Reader(Protocol):
    """Of records that share a schema. Each method notes in `problems` why it refuses one."""

    format: str
    """As a job file names it."""

    def documents(
        self, bodies: list[Any], paths: Sequence[str], problems: Problems
    ) -> list[Document]:
        """Whole rows, with what `paths` name of their envelopes. A refused one is empty."""

    def fields(self, bodies: list[Any], paths: Sequence[str], problems: Problems) -> Fields:
        """Only `paths`, which is several times quicker."""


def by_prefix(
    records: list[bytes], prefix_of: Callable[[bytes], bytes]
) -> Iterator[tuple[bytes, Indexes, list[bytes]]]:
    """Each prefix, the rows that have it, and what follows it in them. `prefix_of` gives an empty
    one for a record that has none."""
    # Records between the least and the greatest share all that those two begin with.
    first = prefix_of(min(records)) if records else b""
    if first and first == prefix_of(max(records)):
        yield first, np.arange(len(records)), list(map(bytes.removeprefix, records, repeat(first)))
        return
    for prefix, rows in rows_by_value(objects(map(prefix_of, records))).items():
        yield prefix, rows, [records[row].removeprefix(prefix) for row in rows.tolist()]


def rows_of(
    documents: list[Document], unwrap: Callable[[Document], Document], problems: Problems
) -> list[Document]:
    """`unwrap` raises ValueError for a document with no row."""
    rows = []
    for index, document in enumerate(documents):
        try:
            rows.append(unwrap(document))
        except ValueError as error:
            problems.setdefault(index, str(error))
            rows.append({})
    return rows


def fields_of(documents: list[Document]) -> Fields:
    return lambda path, as_time=False: for_role(pluck(documents, path), as_time)


def for_role(values: list[Any], as_time: bool) -> list[Any]:
    if ConnectTime not in set(map(type, values)):
        return values
    return [(str(v) if as_time else v.number) if type(v) is ConnectTime else v for v in values]


def milliseconds(nanoseconds: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """None if a time is out of range. Reading them one by one then says which."""
    times = nanoseconds / MILLISECOND
    return times if ((times >= _EARLIEST_MS) & (times <= LATEST_MS)).all() else None


def event_fields(
    read: Callable[[list[str]], Fields],
    row_fields: Collection[str] | None,
    paths: Sequence[str],
    problems: Problems,
) -> Fields:
    """`row_fields` are those of the changed row, if the records' schema is a change event's."""
    if row_fields is None:
        return read(list(paths))
    inside = {path: envelopes.path_in_event(path, row_fields) for path in paths}
    fields = read([*inside.values(), "op"])
    envelopes.refuse_rowless(fields("op"), problems)
    return lambda path, as_time=False: fields(inside[path], as_time)
