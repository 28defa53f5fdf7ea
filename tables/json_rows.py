"""Reads JSON lines, or one JSON document, as a job reads a topic's records."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import msgspec
from msgspec import structs

from densiflow.schemas.cells import Problems
from densiflow.schemas.codecs.envelopes import MARKS, unwrap
from densiflow.schemas.codecs.json import decode_json
from densiflow.schemas.errors import UserError
from densiflow.schemas.limits import MAX_MESSAGE_BYTES
from densiflow.schemas.mapping import paths_in, pluck
from densiflow.tables.batch import Batch, Cells, File, Remarks
from densiflow.tables.nesting import SHORT_LIST, find_route, rows_in

COMMENTS = (b"#", b"//", b"```")
# A document is parsed whole.
MAX_DOCUMENT_BYTES = 64 * 2**20
_BATCH_BYTES = 2 * 2**20
_PIECE_CHARACTERS = 2**16
_SAMPLED_RECORDS = 20
encode_row = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode


class JsonBatch(Batch):
    """A column is a field path. With `by_item`, so is each item of a short list."""

    def __init__(self, payloads: list[bytes], wanted: list[str], by_item: bool) -> None:
        super().__init__(len(payloads), {}, payloads.__getitem__, Problems())
        self._documents, self._by_item = decode_json(payloads, self.problems), by_item
        self.undecoded = dict(self.problems)
        if not set().union(*self._documents).isdisjoint(MARKS):
            for row, document in enumerate(self._documents):
                try:
                    self._documents[row] = unwrap(document, wanted)
                except ValueError as error:
                    self._documents[row], self.problems[row] = {}, str(error)

    def names(self) -> list[str]:
        names = []
        for path in paths_in(self._documents):
            (first,) = pluck(self._documents[:1], path)
            if self._by_item and isinstance(first, list) and 0 < len(first) <= SHORT_LIST:
                names += paths_in([{f"{path}.{place}": item for place, item in enumerate(first)}])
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
        self._file, self._wanted = file, wanted
        self._document = self._whole_document()
        payloads = list(islice(self._records(Remarks()), _SAMPLED_RECORDS))
        sample = [node for node in map(_loads, payloads) if isinstance(node, dict | list)]
        # A document on one line may be a file of one record.
        is_lines = self._document is None or [b"\n" in item for item in self._document] == [False]
        if any(isinstance(node, dict) and node.keys() == {"schema", "payload"} for node in sample):
            sample = []  # Kafka Connect's envelope holds one row, and a list of its fields.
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
            batch = JsonBatch(payloads, self._wanted, self._is_nested)
            if is_first and len(batch.undecoded) > len(batch) / 2:
                row, reason = min(batch.undecoded.items())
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
            first, *more = islice(chain(_lines(text, Remarks()), [b""]), 2)
        if any(more) and _loads(first) is not None:
            return None
        is_array, name = first.startswith(b"["), self._file.name
        with self._file.text("surrogateescape") as text:
            data = text.read(MAX_DOCUMENT_BYTES + 1).encode(errors="surrogateescape")
        try:
            if len(data) > MAX_DOCUMENT_BYTES:
                raise ValueError("a document may have 64 MB")
            data = re.sub(rb"\n[ \t]*+(?:#|//|```).*", b"\n", b"\n" + data)[1:]
            with suppress(msgspec.DecodeError):
                found = msgspec.json.decode(
                    data, type=list[msgspec.Raw] if is_array else msgspec.Raw
                )
                return list(map(bytes, found)) if is_array else [data.strip()]
            found = json.loads(data)  # Python's parser takes NaN, and names the line of a fault.
            return list(map(encode_row, found if is_array else [found]))
        except (ValueError, RecursionError) as error:
            if any(more) and not is_array and first != b"{":
                return None  # Lines, of which the first is bad.
            raise UserError(
                f"{name} holds neither one JSON object a line nor one document: {error}. "
                "`jq -c .` puts each object on a line, and `jq -c '.[]'` each item of an array."
            ) from None

    def _records(self, remarks: Remarks) -> Iterator[bytes]:
        if self._document is not None:
            yield from self._document
        else:
            # A line that is not text is then refused by itself, as a record of a topic is.
            with self._file.text("surrogateescape") as text:
                yield from _lines(text, remarks)


def _lines(text: io.TextIOWrapper, remarks: Remarks) -> Iterator[bytes]:
    return chain.from_iterable(_pieces(text, remarks))


def _pieces(text: io.TextIOWrapper, remarks: Remarks) -> Iterator[list[bytes]]:
    read_line = partial(text.readline, MAX_MESSAGE_BYTES + 2)
    while piece := text.read(_PIECE_CHARACTERS) + read_line():
        data = piece.encode(errors="surrogateescape").strip()
        lines = data.split(b"\n")
        if not (data[:1] + data[-1:] == b"{}" and data.count(b"}\n{") == len(lines) - 1):
            lines = [line.removesuffix(b",") for line in map(bytes.strip, lines) if line]
            count, lines = len(lines), [line for line in lines if not line.startswith(COMMENTS)]
            remarks += Remarks({"comment lines passed over": count - len(lines)})
        yield lines
        while piece[-1:] not in "\n":  # A line that is too long is refused: its end is of no use.
            piece = read_line()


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
