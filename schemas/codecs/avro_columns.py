"""Many messages as Avro, a column at a time. It writes the bytes that `avro_encoder` does."""

import io
from typing import Any

import fastavro
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute as pc

from densiflow.schemas.codecs.avro import avro_schema, frame
from densiflow.schemas.places import Places

_NULL = b"\0"  # Null is the first branch of every union that has it.


def avro_records(message: type[Any], schema_id: int, fields: dict[str, Any]) -> Any:
    """An Arrow array of records. A field is an array with a row a message, or one value that all
    messages have. NaN is null, and so is a row of NaN."""
    pieces = [frame(schema_id)]
    for field in avro_schema(message)["fields"]:
        pieces.append(_encoded(field["type"], fields[field["name"]]))
    return _joined(*pieces)


def _encoded(avro_type: Any, column: Any) -> Any:
    if isinstance(column, Places):
        return _as_branch(avro_type, "string", _strings(column.texts()))
    if not isinstance(column, np.ndarray):
        return _one(avro_type, column)
    if column.dtype.kind == "f":
        rows = column.reshape(len(column), -1).astype("<f8")
        cells, kind = _fixed(rows), "double"
        if column.ndim > 1:
            cells, kind = _joined(_one("long", rows.shape[1]), cells, _one("long", 0)), "array"
        return _with_nulls(_as_branch(avro_type, kind, cells), np.isnan(rows).all(axis=1))
    try:
        array = pa.array(column)
    except pa.ArrowException:  # Ids that are text in some records and numbers in others.
        return pa.array([_one(avro_type, cell) for cell in column], pa.binary())
    if pa.types.is_null(array.type):
        return _NULL
    if pa.types.is_string(array.type):
        cells, kind = _strings(array.fill_null("")), "string"
    elif pa.types.is_boolean(array.type):
        cells, kind = _fixed(_numbers(array.fill_null(False))[:, None]), "boolean"
    else:
        cells, kind = _varints(_numbers(array.cast(pa.int64()).fill_null(0))), "long"
    return _with_nulls(_as_branch(avro_type, kind, cells), _numbers(array.is_null()))


def _one(avro_type: Any, value: Any) -> bytes:
    body = io.BytesIO()
    fastavro.schemaless_writer(body, avro_type, value)
    return body.getvalue()


def _as_branch(avro_type: Any, kind: str, cells: Any) -> Any:
    if not isinstance(avro_type, list):
        return cells
    kinds = [branch if isinstance(branch, str) else branch["type"] for branch in avro_type]
    return _joined(_one("long", kinds.index(kind)), cells)


def _with_nulls(cells: Any, nulls: NDArray[np.bool_]) -> Any:
    return pc.if_else(nulls, _NULL, cells) if nulls.any() else cells


def _strings(texts: Any) -> Any:
    return _joined(_varints(_numbers(pc.binary_length(texts))), texts.cast(pa.binary()))


def _varints(numbers: NDArray[Any]) -> Any:
    """Zigzag, then seven bits a byte, with the top bit set in all but the last."""
    numbers = numbers.astype(np.int64)
    zigzag = ((numbers << 1) ^ (numbers >> 63)).view(np.uint64)
    shifts = np.arange(0, max(int(zigzag.max()).bit_length(), 1), 7, dtype=np.uint64)
    rest = zigzag[:, None] >> shifts
    goes_on = rest > 0x7F
    septets = (rest.astype(np.uint8) & 0x7F) | (goes_on.view(np.uint8) << 7)
    lengths = goes_on.sum(axis=1) + 1
    return _binary(septets[np.arange(len(shifts)) < lengths[:, None]], lengths.cumsum())


def _fixed(rows: NDArray[Any]) -> Any:
    return _binary(np.ascontiguousarray(rows), rows[0].nbytes * np.arange(1, len(rows) + 1))


def _binary(data: NDArray[Any], ends: NDArray[Any]) -> Any:
    offsets = np.append(0, ends).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data.tobytes())]
    return pa.Array.from_buffers(pa.binary(), len(ends), buffers)


def _numbers(array: Any) -> NDArray[Any]:
    return np.asarray(array.to_numpy(zero_copy_only=False))


def _joined(*pieces: Any) -> Any:
    return pc.binary_join_element_wise(*pieces, b"")
