"""A stream's state, the settings as compiled code reads them, and what it writes for a value."""

from typing import Annotated

from densiflow.estimators.gleam.numerics import Floats
from densiflow.estimators.monitor.steps.clock import Clock
from densiflow.estimators.monitor.steps.counter import Counter
from densiflow.estimators.monitor.steps.errors import Errors
from densiflow.estimators.monitor.steps.forecast import Forecast, Outlook
from densiflow.estimators.monitor.steps.incidents import History, Incident
from densiflow.estimators.monitor.steps.plain import Node, Table
from densiflow.estimators.monitor.steps.ranks import Ranks
from densiflow.estimators.monitor.steps.records import Byte, dtype_of, reader_of
from densiflow.estimators.monitor.steps.repeats import Repeats
from densiflow.estimators.monitor.steps.seasons import Seasons, Shape
from densiflow.estimators.monitor.steps.signs import Caution, Signs, Verdict

# A stream is young for this many values, which are kept and learnt again when it grows up.
YOUTH = 64
PENDING, HOURS = 896, 24
# What a stream needs from Python before its next value, as bits.
GROW, HAND_OVER, OPENED, RECOVERED, ACCEPTED, RESTART = (1 << bit for bit in range(6))


class Stream:
    """What every stream has, however young. All zeros is a stream with no values."""

    count: int
    due: int
    was_negative: bool
    # Where its `Grown` is, or 0.
    grown_address: int
    # Everything but the densities works on values less this, which keeps their digits.
    origin: float
    # The forecast's share of the density, and its recent gain over the values' own density.
    forecast_share: float
    advantage: float
    clock: Clock
    counter: Counter
    repeats: Repeats
    forecast: Forecast
    table: Table
    incident: Incident
    young_values: Annotated[Floats, YOUTH]
    young_times: Annotated[Floats, YOUTH]


class Handover:
    """Values wait here for the stream's `Gleam`, until a limit is reached."""

    count: int
    most_values: int
    most_outliers: int
    outliers: int
    latest_time: float
    # A ring, whose next place is `total` modulo its size.
    total: int
    values: Annotated[Floats, PENDING]


class Grown:
    """What a stream has once it is no longer young."""

    # Until this local time, the day's shape is being seen for the first time.
    first_day_ends: float
    # The forecast's spread at each hour of the day, over its spread lately.
    hour_factors: Annotated[Floats, HOURS]
    signs: Signs
    ranks: Ranks
    errors: Errors
    history: History
    seasons: Seasons
    handover: Handover


class Rules:
    warm_up: int
    outlier_rate: float
    learn_outliers: bool
    lowest: float
    highest: float
    half_life: float
    false_alarm_every: float
    caution: Caution
    shift_threshold: float
    alerts_below: bool
    alerts_above: bool
    min_seconds: float
    min_size: float
    accept_after_seconds: float
    # Where the time zone's `Offset`s are, and how many.
    zone_address: int
    zone_size: int


class Offset:
    """From this time on, local time is ahead by these seconds."""

    start: float
    seconds: float


class Work:
    """The rules, and what the steps tell each other about the value in hand."""

    rules: Rules
    # Values are being learnt again: they are rates already, and their times are local.
    replaying: bool
    # As given, or a counter's rate; and that less the origin.
    seen: float
    value: float
    time: float
    local_time: float
    rounding: float
    hour: int
    hour_factor: float
    # An error that the seasons, being new, may well make.
    leeway: float
    shape: Shape
    outlook: Outlook
    verdict: Verdict


class Score:
    density: float
    p_value: float
    mode: float
    expected: float
    low: float
    high: float
    rate: float
    # The error of `expected` is `error` times `spread`.
    error: float
    spread: float
    outlier: bool
    side: Byte
    # The value is part of an incident, or says nothing, as at a counter's restart.
    withheld: bool


STREAM, GROWN, NODE, SCORE, WORK = map(dtype_of, (Stream, Grown, Node, Score, Work))
grown_at, offset_at = reader_of(Grown), reader_of(Offset)
