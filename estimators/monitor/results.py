"""What a monitor says about values, incidents and seasons."""

from typing import Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

Kind = Literal["spike", "departure", "distribution", "frozen", "silence"]
Point = float | list[float]


class MovedQuantile(NamedTuple):
    """Where the quantile `q` of the latest values lies, and where it used to."""

    q: float
    value: float
    expected: float


class Alert(msgspec.Struct, frozen=True, kw_only=True):
    """An incident opens or closes. Times are in seconds, and None if the stream has none."""

    # The place in its call of the value that decided it. None when silence opens.
    index: int | None
    # The stream's row in a `Monitors`.
    row: int
    time: float | None
    state: Literal["open", "closed"]
    kind: Kind
    # Numbers the stream's incidents from 1. It is the same on opening and closing.
    incident: int
    started: float | None
    # 1 at the threshold, and more when worse. On closing, the worst.
    severity: float
    # Of a counter these are rates. Silence has none.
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
