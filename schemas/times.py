"""Times as people and programs write them, read as milliseconds since 1970, or as NaN.

Topics and files share this. A time with no zone is in UTC.
"""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute as pc

Floats = NDArray[np.float64]
# Asked only when a date such as 01/02/2024 comes up. It gives a key of ORDERS.
Order = Callable[[], str]

ORDERS = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}
_PLAIN_DATES = ("%Y %m %d", "%Y %m", "%Y%m%d")
_SHORT_MONTHS = ("%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %Y")
_NAMED_MONTHS = (*_SHORT_MONTHS, *(pattern.replace("b", "B") for pattern in _SHORT_MONTHS))
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b", re.I)
# What is worth giving to strptime, which is slow.
_DATE_WORDS = re.compile(r"\d{8}|\w{1,9}( \w{1,9}){1,2}", re.A)
_DATE_AND_CLOCK = (
    r"(?is)^(?P<date>.*?)(?:(?: at)?[ T,_:@]+(?P<hour>[01]?\d|2[0-4])[:.](?P<minute>[0-5]\d)"
    r"(?:[:.](?P<second>[0-5]\d(?:[.,]\d+)?))?[ \x{202f}]?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?:Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_NUMBER = r"(?i)^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"
# An epoch number below each bound is in that unit: seconds, then milli-, micro- and nanoseconds.
# Seconds reach the year 5138, and the finer units begin in 1973.
_EPOCH_BOUNDS = np.array([1e11, 1e14, 1e17])
MILLISECONDS = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}


def from_epoch(values: Floats) -> Floats:
    unit = np.searchsorted(_EPOCH_BOUNDS, np.abs(values), "right")
    return np.asarray(values * np.array([*MILLISECONDS.values()])[unit])


def from_timestamps(cells: Any) -> Floats:
    """`cells` is an Arrow array of timestamps or dates."""
    micro = cells.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    return np.asarray(micro.to_numpy(zero_copy_only=False) / 1000)


def from_text(cells: Any, order: Order | None = None) -> Floats:
    """`cells` is an Arrow array. Without `order`, a date must show which part is its month."""
    for unit, zone in (("us", None), ("us", "UTC"), ("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            _ = cells[:10].cast(pa.timestamp(unit, zone))  # Failing on all would be slow.
            return from_timestamps(cells.cast(pa.timestamp(unit, zone)))
    cells = pc.utf8_trim_whitespace(cells.fill_null(""))
    # Eight digits are a date, as in 20260301.
    is_epoch = pc.and_(
        pc.match_substring_regex(cells, _NUMBER), pc.not_equal(pc.binary_length(cells), 8)
    )
    epochs = from_epoch(_array(pc.if_else(is_epoch, cells, None).cast(pa.float64())))
    parts = pc.extract_regex(pc.if_else(is_epoch, "", cells), _DATE_AND_CLOCK)
    dates = parts.field("date").dictionary_encode()
    days = np.array([_day(date, order) for date in dates.dictionary.to_pylist()], float)
    times = np.where(_array(is_epoch), epochs, days[_array(dates.indices)] + _clock(parts))
    unread = np.flatnonzero(np.isnan(times))
    times[unread] = list(map(_rare_iso, cells.take(unread).to_pylist()))
    return times


def dates_in(cells: Any) -> list[str]:
    """The different dates in an Arrow array of text, without their clocks."""
    parts = pc.extract_regex(pc.utf8_trim_whitespace(cells.drop_null()), _DATE_AND_CLOCK)
    return list(parts.field("date").unique().to_pylist())


def readings(date: str) -> dict[str, float]:
    """The date's midnight under each of ORDERS that fits it."""
    days = {order: _midnight(date, patterns) for order, patterns in ORDERS.items()}
    return {order: day for order, day in days.items() if day is not None}


def _day(date: str, order: Order | None) -> float | None:
    day = _midnight(date, _NAMED_MONTHS if re.search("[a-z]", date, re.I) else _PLAIN_DATES)
    return readings(date).get(order()) if day is None and order and readings(date) else day


def _midnight(date: str, patterns: tuple[str, ...]) -> float | None:
    words = " ".join(re.split(r"[-/.,\s]+", _WEEKDAY.sub("", date))).strip()
    return _first_fit(words, patterns) if _DATE_WORDS.fullmatch(words) else None


@lru_cache(2**14)
def _first_fit(words: str, patterns: tuple[str, ...]) -> float | None:
    for pattern in patterns:
        with suppress(ValueError):
            return datetime.strptime(words, pattern).replace(tzinfo=UTC).timestamp() * 1000
    return None


def _clock(parts: Any) -> Floats:
    """Milliseconds after the date's midnight in UTC."""

    def number(name: str) -> Any:
        digits = pc.replace_substring(parts.field(name), ",", ".")
        return _array(pc.utf8_lpad(digits, 1, "0").cast(pa.float64()))

    def holds(name: str, text: str) -> Any:
        return _array(pc.equal(pc.utf8_lower(parts.field(name)), text))

    hour = np.where(
        holds("half", ""), number("hour"), number("hour") % 12 + 12 * holds("half", "p")
    )
    zone = (number("zone_hour") * 60 + number("zone_minute")) * np.where(holds("sign", "-"), -1, 1)
    return np.asarray(((hour * 60 + number("minute") - zone) * 60 + number("second")) * 1000)


def _rare_iso(text: str) -> float:
    """Such as 20260301T1200 and 2026-W09-7."""
    try:
        time = datetime.fromisoformat(text)
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp() * 1000
    except (ValueError, OverflowError):
        return math.nan


def _array(cells: Any) -> Any:
    return cells.to_numpy(zero_copy_only=False)
