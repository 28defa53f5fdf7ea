"""Reads JSON lines, or one JSON document, as a job reads a topic's records."""

import io
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import msgspec
from msgspec import structs

from densiflow.schemas.cells import Problems
from densiflow.schemas.codecs.json import decode_json
from densiflow.schemas.errors import UserError
from densiflow.schemas.limits import MAX_MESSAGE_BYTES
from densiflow.schemas.mapping import paths_in, pluck
from densiflow.tables.batch import Batch, Cells, File, Remarks
from densiflow.tables.nesting import SHORT_LIST, find_route, rows_in

COMMENTS = ("#", "//", "```")
# A document is parsed whole.
MAX_DOCUMENT_CHARACTERS = 64 * 2**20
_BATCH_BYTES = 2 * 2**20
_SAMPLED_RECORDS = 20
encode_row = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode


class JsonBatch(Batch):
    """A column is a field path. With `by_item`, so is each item of a short list."""

    def __init__(self, payloads: list[bytes], by_item: bool) -> None:
        super().__init__(len(payloads), {}, payloads.__getitem__, Problems())
        self._documents, self._by_item = decode_json(payloads, self.problems), by_item

    def names(self) -> list[str]:
        names = []
        for path in paths_in(self._documents):
            (first,) = pluck(self._documents[:1], path)
            if self._by_item and isinstance(first, list) and 0 < len(first) <= SHORT_LIST:
                names += paths_in(
                    [{path: dict(zip(map(str, range(SHORT_LIST)), first, strict=False))}]
                )
            else:
                names.append(path)
        return names

    def has_path(self, name: str) -> bool:
        return any(cell is not None for cell in self.cells(name))

    def lacks(self, name: str) -> bool:
        return False

    def cells(self, name: str) -> Cells:
        return pluck(self._documents, name)


class JsonRows:
    def __init__(self, file: File, wanted: list[str]) -> None:
        self._file = file
        self._document = self._whole_document()
        payloads = list(islice(self._records(Remarks()), _SAMPLED_RECORDS))
        sample = [node for node in map(_loads, payloads) if isinstance(node, dict | list)]
        is_lines = self._document is None or b"\n" not in b"".join(payloads[:1])
        is_lines &= self._document is None or len(self._document) == 1
        try:
            self._route = find_route(file.name, sample, wanted, file.reading.rows, is_lines)
        except RecursionError:
            self._route = ()  # Such records are refused one by one.
        self._is_nested = bool(self._route or (sample and isinstance(sample[0], list)))
        if self._route:
            file.reading = structs.replace(file.reading, rows=".".join(self._route))

    def __call__(self, remarks: Remarks) -> Iterator[Batch]:
        records = self._records(remarks)
        if self._is_nested:
            records = (row for payload in records for row in self._unnested(payload))
        is_first = True
        while payloads := _take(records):
            batch = JsonBatch(payloads, self._is_nested)
            if is_first and len(batch.problems) > len(batch) / 2:
                row, reason = min(batch.problems.items())
                raise UserError(
                    f"{self._file.name} does not hold one JSON object a line: in row {row + 1}, "
                    f"{reason}. `jq -c .` puts each object on a line."
                )
            if self._route:
                remarks[f"rows from the list {self._file.reading.rows!r}"] += len(batch)
            is_first = False
            yield batch

    def _unnested(self, payload: bytes) -> list[bytes]:
        """What cannot be taken apart is left for the decoder, which says why."""
        with suppress(RecursionError, UnicodeError):
            if (node := _loads(payload)) is not None:
                return list(map(encode_row, rows_in(node, self._route, {})))
        return [payload]

    def _whole_document(self) -> list[bytes] | None:
        """The items of the file's one array, or its one object. None if it is lines."""
        with self._file.text("surrogateescape") as text:
            lines = list(islice(_lines(text, Remarks()), 2))
        if len(lines) > 1 and _loads(lines[0]) is not None:
            return None
        with self._file.text("surrogateescape") as text:
            whole = text.read(MAX_DOCUMENT_CHARACTERS + 1)
        is_array, data = whole.lstrip().startswith("["), whole.encode(errors="surrogateescape")
        if len(whole) > MAX_DOCUMENT_CHARACTERS and (
            is_array or lines[0] == b"{" or len(lines) < 2
        ):
            raise UserError(
                f"{self._file.name} is one JSON document of over 64 MB. "
                "`jq -c '.[]'`, with the path of its rows, makes it JSON lines."
            )
        try:
            found = msgspec.json.decode(data, type=list[msgspec.Raw] if is_array else msgspec.Raw)
        except (msgspec.DecodeError, RecursionError) as error:
            if _loads(data) is not None:  # Python's parser takes NaN.
                return list(map(encode_row, _loads(data))) if is_array else [data]
            if is_array:
                raise UserError(f"{self._file.name} is not a JSON array: {error}.") from None
            return None
        return list(map(bytes, found)) if is_array else [data.strip()]

    def _records(self, remarks: Remarks) -> Iterator[bytes]:
        if self._document is not None:
            yield from self._document
        else:
            # A line that is not text is then refused by itself, as a record of a topic is.
            with self._file.text("surrogateescape") as text:
                yield from _lines(text, remarks)


def _lines(text: io.TextIOWrapper, remarks: Remarks) -> Iterator[bytes]:
    read_line = partial(text.readline, MAX_MESSAGE_BYTES + 2)
    for line in iter(read_line, ""):
        is_cut = len(line) > MAX_MESSAGE_BYTES and not line.endswith("\n")
        if (line := line.strip()).startswith(COMMENTS):
            remarks["comment lines passed over"] += 1
        elif line:
            yield line.removesuffix(",").encode(errors="surrogateescape")
        while is_cut:  # The line will be refused: its end is of no use.
            is_cut = read_line()[-1:] not in "\n"


def _loads(payload: bytes) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(payload)
    return None


def _take(records: Iterator[bytes]) -> list[bytes]:
    payloads: list[bytes] = []
    size = 0
    while size < _BATCH_BYTES and (more := list(islice(records, 64))):
        payloads += more
        size += sum(map(len, more))
    return payloads
