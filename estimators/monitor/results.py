"""What a monitor says about values, incidents and seasons."""

from typing import Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

# Only a job can tell silence, since no value comes to decide it.
Kind = Literal["spike", "departure", "distribution", "frozen", "silence"]
Point = float | list[float]


class MovedQuantile(msgspec.Struct, frozen=True):
    """Where the quantile `q` of the latest values lies, and where it used to."""

    q: float
    value: float
    expected: float


class Alert(msgspec.Struct, frozen=True, kw_only=True):
    """An incident opens or closes. Times are in seconds, and None if the stream has none."""

    # The place in its call of the value that decided it.
    row: int
    # Which of the streams of a `Monitors` it is about.
    stream: int
    time: float | None
    state: Literal["open", "closed"]
    kind: Kind
    # Numbers the stream's incidents from 1. It is the same on opening and closing.
    incident: int
    started: float | None
    # The stream's values from the incident's first to this one.
    length: int
    # 1 at the threshold, and more when worse. On closing, the worst.
    severity: float
    # On closing, those of the worst value. Of a counter they are rates.
    value: Point | None = None
    expected: Point | None = None
    low: Point | None = None
    high: Point | None = None
    side: Literal["low", "high"] | None = None
    # In several dimensions, the one most at fault.
    dimension: int | None = None
    quantiles: tuple[MovedQuantile, ...] = ()
    ending: Literal["recovered", "new_normal"] | None = None


class MonitorScores(NamedTuple):
    """One entry per value, then the alerts that these values decided, in order.

    While warming up the floats are NaN and nothing is an outlier. In several dimensions `mode`,
    `expected`, `low`, `high` and `rate` have the shape of the values.
    """

    density: NDArray[np.float64]
    p_value: NDArray[np.float64]
    outlier: NDArray[np.bool_]
    mode: NDArray[np.float64]
    side: NDArray[np.int8]
    expected: NDArray[np.float64]
    # All but `outlier_rate` of healthy values lie between these.
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    # Of a counter, the rise per second, which all the other columns describe. Otherwise NaN.
    rate: NDArray[np.float64]
    # The dimension most at fault.
    dimension: NDArray[np.uint8]
    alerts: list[Alert]


class Range(NamedTuple):
    """What is expected at each of some times."""

    expected: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]


class Season(NamedTuple):
    """The expected value over a local day from midnight, or week from Monday, in even steps."""

    dimension: int
    period: Literal["day", "week"]
    expected: NDArray[np.float64]
