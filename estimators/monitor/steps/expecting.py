"""What is expected of a value at a time, and the value's score against that."""

import math

from densiflow.estimators.gleam.numerics import SMALLEST_DENSITY
from densiflow.estimators.monitor.steps import errors, forecast, plain, seasons
from densiflow.estimators.monitor.steps.clock import HOUR
from densiflow.estimators.monitor.steps.incidents import DEPARTURE
from densiflow.estimators.monitor.steps.layout import (
    HOURS,
    Grown,
    Rules,
    Score,
    Stream,
    Work,
    offset_at,
)
from densiflow.estimators.monitor.steps.records import clip, larger, smaller, step

# The forecast gives the p-value while it gains this many nats a value over the values' density.
LEAST_ADVANTAGE, ADVANTAGE_RATE = 0.04, 0.005
# The density is a mixture of both, whose shares follow at this rate and never fall under this.
SHARE_RATE, LEAST_SHARE = 0.03, 0.005
# The first value that differs from all before it counts as an error of this many spreads.
FIRST_CHANGE = 4.0
# A stream that starts from a density makes this many forecasts before they count.
FIRST_FORECASTS = 16
FARTHEST_ERROR = 1e100
HELD_DENSITY = 0.0
DUMP = 0.0


@step
def local_time_of(rules: Rules, time: float) -> float:
    index, size = 0, rules.zone_size
    while size > 1:
        half = size // 2
        index += half if offset_at(rules.zone_address, index + half).start <= time else 0
        size -= half
    return time + offset_at(rules.zone_address, index).seconds


@step
def expect(stream: Stream, grown: Grown, work: Work) -> None:
    """Fills in the shape and the outlook for the work's local time."""
    work.shape.days = work.shape.weeks = 0
    work.hour_factor = 1.0
    if stream.grown_address:
        work.hour = math.floor(work.local_time / HOUR) % HOURS
        work.hour_factor = grown.hour_factors[work.hour]
        noise = work.hour_factor * stream.forecast.slow_spread
        seasons.look_up(grown.seasons, work.local_time, noise, work.shape)
    least = larger(forecast.GRAIN_SHARE * stream.repeats.grain, work.rounding)
    forecast.predict(stream.forecast, work.shape, work.hour_factor, least, work.outlook)


@step
def uses_table(stream: Stream) -> bool:
    """Whether the density of the values themselves gives the p-value."""
    return stream.table.size > 0 and stream.advantage < LEAST_ADVANTAGE


@step
def set_range(
    stream: Stream,
    grown: Grown,
    rules: Rules,
    centre: float,
    spread: float,
    by_table: bool,
    score: Score,
) -> None:
    centre += stream.origin
    if by_table:
        low, high = stream.table.low, stream.table.high
    elif stream.grown_address:
        low, high = centre + grown.errors.low * spread, centre + grown.errors.high * spread
    else:
        reach = errors.prior_edge(rules.outlier_rate) * spread
        low, high = centre - reach, centre + reach
    score.low, score.high = (
        clip(low, rules.lowest, rules.highest),
        clip(high, rules.lowest, rules.highest),
    )
    score.expected, score.spread = clip(centre, score.low, score.high), spread


@step
def score_value(stream: Stream, grown: Grown, work: Work, score: Score) -> float:
    """Fills in the score, and weighs the two densities. Returns the values' density's p-value."""
    outlook, table, incident = work.outlook, stream.table, stream.incident
    score.error = clip(
        (work.value - outlook.expected) / outlook.spread, -FARTHEST_ERROR, FARTHEST_ERROR
    )
    density, score.p_value = _score_error(stream, grown, score.error)
    density /= outlook.spread
    if not stream.repeats.grain and abs(score.error) > FIRST_CHANGE:
        score.error = math.copysign(FIRST_CHANGE, score.error)
        score.p_value = smaller(_score_error(stream, grown, score.error)[1], 0.1 / stream.count)
    centre, spread, by_table = outlook.expected, outlook.spread, uses_table(stream)
    if incident.is_open and incident.kind <= DEPARTURE:
        centre, spread, by_table = outlook.baseline, outlook.baseline_spread, False
        score.error = clip((work.value - centre) / spread, -FARTHEST_ERROR, FARTHEST_ERROR)
        held, score.p_value = _score_error(stream, grown, score.error)
        if HELD_DENSITY > 0.5:
            density = held / spread
    set_range(stream, grown, work.rules, centre, spread, by_table, score)
    score.mode, score.side = score.expected, plain.side_of(work.seen, score.expected)
    plain_p_value = 1.0
    if table.size:
        plain_density, plain_p_value = plain.score(table, work.seen)
        if by_table:
            score.p_value = plain_p_value
            score.mode, score.side = plain.nearest_mode(table, work.seen)
        density = _mix(stream, larger(density, SMALLEST_DENSITY), plain_density)
    score.density = larger(density, SMALLEST_DENSITY)
    score.outlier = score.p_value < work.rules.outlier_rate
    return plain_p_value


@step
def _score_error(stream: Stream, grown: Grown, error: float) -> tuple[float, float]:
    if stream.grown_address:
        return errors.score(grown.errors, error, errors.place_of(error))
    return errors.prior_score(error)


@step
def _mix(stream: Stream, density: float, plain_density: float) -> float:
    if stream.repeats.count < FIRST_FORECASTS:
        return plain_density
    share = clip(stream.forecast_share, LEAST_SHARE, 1 - LEAST_SHARE)
    mixed = share * density + (1 - share) * plain_density
    stream.forecast_share = share + SHARE_RATE * (share * density / mixed - share)
    if not stream.incident.is_open:
        # This is close to the logarithm of their ratio, but no one value can decide.
        plain_density *= stream.table.atom_share
        gain = 2 * (density - plain_density) / (density + plain_density)
        stream.advantage += ADVANTAGE_RATE * (gain - stream.advantage)
    return mixed
