"""The stored form of all state: a format's name and version, a checksum, then MessagePack.

A layout is a type that msgspec knows, whose fields may also be numpy arrays. Opening a value holds
each array to its annotated type and `Shape`, and calls `check_stored` on each struct that has it,
so that compiled loops, which check no bounds, never see an index that is out of range.
"""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar, get_args

import lz4.frame
import msgspec
import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")

# The byte after the version. The first release had no checksum, and its LZ4 frames start with 4.
_PLAIN, _COMPRESSED, _UNCHECKED = b"p", b"z", b"\x04"
_CHECKSUM_BYTES = 4
# An LZ4 frame would add more to a shorter value than it saves.
_SHORTEST_COMPRESSED = 256
_SIGNS_OF_DAMAGE = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError)


class StateError(ValueError):
    """Stored bytes that this release cannot open."""


class Shape:
    """A stored array's shape, as in `Annotated[Floats, Shape("kernels", 3)]`.

    A name stands for any length that is the same throughout the struct.
    """

    def __init__(self, *axes: int | str) -> None:
        self.axes = axes

    def fits(self, shape: tuple[int, ...], lengths: dict[str, int]) -> bool:
        return len(shape) == len(self.axes) and all(
            length == (lengths.setdefault(axis, length) if isinstance(axis, str) else axis)
            for axis, length in zip(self.axes, shape, strict=True)
        )


def require(holds: object, fault: str) -> None:
    """For a struct's `check_stored`, and for upgrades."""
    if not holds:
        raise ValueError(fault)


def require_indexes(indexes: NDArray[Any], stop: int, name: str, start: int = 0) -> None:
    require(((indexes >= start) & (indexes < stop)).all(), f"{name} is out of range")


def as_array(parts: Any) -> NDArray[Any]:
    """An array from the plain data that an upgrade is given."""
    dtype, shape, data = parts
    if isinstance(data, list):
        return np.fromiter(data, object, len(data)).reshape(shape)
    return np.frombuffer(data, dtype).reshape(shape).copy()


@dataclass(frozen=True)
class Format(Generic[T]):
    """One kind of state. Define each at the top level of a module, where the tests find it."""

    name: str
    version: int
    layout: type[T]
    upgrades: tuple[Callable[[Any], Any], ...] = ()
    """From version 1 to 2, from 2 to 3, and so on. Each is given plain dicts and lists, and
    returns the same, with arrays as they came or as numpy's."""
    headerless: bool = False
    """Version 1 was bare bytes, which the first upgrade is given as they are."""

    def __post_init__(self) -> None:
        if len(self.upgrades) != self.version - 1:
            raise TypeError(f"each earlier version of {self.name} needs an upgrade")

    def pack(self, state: T) -> bytes:
        body, packing = _encoder.encode(state), _PLAIN
        if len(body) >= _SHORTEST_COMPRESSED:
            body, packing = lz4.frame.compress(body, store_size=False), _COMPRESSED
        header = b"%s\0%c%s" % (self.name.encode(), self.version, packing)
        return b"".join((header, _checksum(header, body), body))

    def unpack(self, data: bytes) -> T:
        try:
            version, body = self._opened(data)
            if version < self.version:
                plain = body if self.headerless and version == 1 else msgspec.msgpack.decode(body)
                for upgrade in self.upgrades[version - 1 :]:
                    plain = upgrade(plain)
                body = _encoder.encode(plain)
            state: T = _decoder(self.layout).decode(body)  # type: ignore[arg-type]
            _check(state, None, {}, self.name)
        except StateError:
            raise
        except (ValueError, msgspec.MsgspecError, *_SIGNS_OF_DAMAGE) as error:
            raise StateError(f"this saved {self.name} is damaged: {error}") from error
        return state

    def _opened(self, data: bytes) -> tuple[int, Any]:
        """The version, and the MessagePack."""
        prefix = self.name.encode() + b"\0"
        packing_at, checksum_at = len(prefix) + 1, len(prefix) + 2
        body = memoryview(data)[checksum_at + _CHECKSUM_BYTES :]
        checksum = _checksum(prefix + data[len(prefix) : checksum_at], body)
        intact = data[checksum_at : checksum_at + _CHECKSUM_BYTES] == checksum
        if data[: len(prefix)] != prefix:
            require(not intact, "its name has changed")
            if self.headerless:
                return 1, data
            raise StateError(f"these bytes are not a saved {self.name}")
        require(len(data) > packing_at, "it is cut short")
        version, packing = data[len(prefix)], data[packing_at:checksum_at]
        if version > self.version:
            raise StateError(
                f"this {self.name} was saved in format {version}, and this release reads "
                f"up to format {self.version}: upgrade Densiflow"
            )
        if version == 1 and packing == _UNCHECKED:
            return 1, lz4.frame.decompress(memoryview(data)[packing_at:])
        require(intact and version, "its checksum is wrong")
        return version, lz4.frame.decompress(body) if packing == _COMPRESSED else body


def annotated_dtype(annotation: Any) -> Any:
    """`np.float64` for `NDArray[np.float64]`, and None for an array of any type."""
    scalars = (part for part in parts_of(annotation) if isinstance(part, type))
    return next((scalar for scalar in scalars if issubclass(scalar, np.generic)), None)


def parts_of(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from parts_of(argument)


def _checksum(header: bytes, body: bytes | memoryview) -> bytes:
    return zlib.crc32(body, zlib.crc32(header)).to_bytes(_CHECKSUM_BYTES)


def _array_to_parts(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise NotImplementedError(f"{type(value).__name__} cannot be stored")
    data = value.ravel().tolist() if value.dtype.hasobject else value.tobytes()
    return value.dtype.str, value.shape, data


_encoder = msgspec.msgpack.Encoder(enc_hook=_array_to_parts)
_dtype_of = cache(annotated_dtype)


def _array_from_parts(annotation: Any, parts: Any) -> NDArray[Any]:
    array, dtype = as_array(parts), _dtype_of(annotation)
    if dtype and array.size and not issubclass(array.dtype.type, dtype):
        raise ValueError(f"an array of {array.dtype} is in place of one of {dtype.__name__}")
    return array


@cache
def _decoder(layout: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(layout, dec_hook=_array_from_parts)


@cache
def _checked_fields(struct: Any) -> list[tuple[str, Shape | None]]:
    """The fields that have a shape or may hold structs."""
    found = []
    for field in msgspec.structs.fields(struct):
        parts = list(parts_of(field.type))
        shape = next((part for part in parts if isinstance(part, Shape)), None)
        if shape or any(isinstance(p, TypeVar) or hasattr(p, "__struct_fields__") for p in parts):
            found.append((field.name, shape))
    return found


def _check(value: Any, shape: Shape | None, lengths: dict[str, int], name: str) -> None:
    if isinstance(value, np.ndarray):
        if shape and not shape.fits(value.shape, lengths):
            raise ValueError(f"{name} has the shape {value.shape}, not {shape.axes}")
    elif isinstance(value, msgspec.Struct):
        own_lengths: dict[str, int] = {}
        for field, field_shape in _checked_fields(type(value)):
            _check(getattr(value, field), field_shape, own_lengths, field)
        if check_stored := getattr(value, "check_stored", None):
            check_stored()
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            _check(item, shape, lengths, name)
