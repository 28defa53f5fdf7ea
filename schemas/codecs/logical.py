"""Decimals and times, which Avro, Protobuf and Kafka Connect store as bytes and counts.

No conversion raises. What cannot be converted costs its record only if a job reads that field.
"""

import base64
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

Conversion = Callable[[Any], Any]

NANOSECOND, MICROSECOND, MILLISECOND, SECOND = 1, 10**3, 10**6, 10**9
DAY = 86_400 * SECOND
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Beyond any database's decimals, and small enough that a power of ten is quick.
_LARGEST_SCALE = 20_000
_MOST_DECIMAL_BYTES = 1024


class ConnectTime(str):
    """ISO text as a record's time. As a feature or a key it is still the number that was sent."""

    number: int


@dataclass(frozen=True)
class Time:
    """Converts a count of `unit` nanoseconds since 1970."""

    unit: int
    of_connect: bool = False

    def __call__(self, count: Any) -> Any:
        if type(count) is not int:
            return count
        try:
            time = _EPOCH + timedelta(microseconds=count * self.unit // MICROSECOND)
            value: Any = time.date() if self.unit == DAY else time
        except OverflowError:
            value = "a time out of range"
        if self.of_connect:
            value = ConnectTime(value)
            value.number = count
        return value


def decimal(scale: Any, unscaled: Any) -> Any:
    """From big-endian two's complement, which JSON holds in base64. A whole number stays exact."""
    if isinstance(unscaled, str):
        with suppress(ValueError):
            unscaled = base64.b64decode(unscaled, validate=True)
    if not isinstance(unscaled, bytes):
        return unscaled
    with suppress(ValueError, TypeError, OverflowError):
        scale = int(scale)
        if abs(scale) <= _LARGEST_SCALE and 0 < len(unscaled) <= _MOST_DECIMAL_BYTES:
            top = int.from_bytes(unscaled, signed=True) * 10 ** max(-scale, 0)
            bottom = 10 ** max(scale, 0)
            nearest = top / bottom
            return nearest if top % bottom else top // bottom
    return "an unreadable decimal"


def variable_decimal(parts: Any) -> Any:
    """Debezium's decimal that carries its own scale."""
    if isinstance(parts, dict) and parts.keys() == {"scale", "value"}:
        return decimal(parts["scale"], parts["value"])
    return parts


_CONNECT_TIMES = {
    "org.apache.kafka.connect.data.Date": DAY,
    "org.apache.kafka.connect.data.Timestamp": MILLISECOND,
    "io.debezium.time.Date": DAY,
    "io.debezium.time.Timestamp": MILLISECOND,
    "io.debezium.time.MicroTimestamp": MICROSECOND,
    "io.debezium.time.NanoTimestamp": NANOSECOND,
}


def connect_conversion(name: Any, parameters: Any) -> Conversion | None:
    """For the name and parameters of a Kafka Connect schema."""
    if name == "org.apache.kafka.connect.data.Decimal":
        return partial(decimal, parameters.get("scale") if isinstance(parameters, dict) else None)
    if name == "io.debezium.data.VariableScaleDecimal":
        return variable_decimal
    if unit := _CONNECT_TIMES.get(str(name)):
        return Time(unit, of_connect=True)
    return None


def of_fields(conversions: dict[Any, Conversion | None]) -> Conversion | None:
    """Converts the named fields of an object."""
    needed = {name: convert for name, convert in conversions.items() if convert}

    def convert_fields(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return value | {
            name: convert(value[name]) for name, convert in needed.items() if name in value
        }

    return convert_fields if needed else None


def of_items(convert: Conversion | None) -> Conversion | None:
    """Converts each item of a list, or each value of a map."""
    if convert is None:
        return None

    def convert_items(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: convert(item) for name, item in value.items()}
        return list(map(convert, value)) if isinstance(value, list) else value

    return convert_items
