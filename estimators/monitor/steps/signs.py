"""The signs of trouble in each value, and how severe they are against the stream's own peaks."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from densiflow.estimators.gleam.numerics import Floats
from densiflow.estimators.monitor.steps import peaks
from densiflow.estimators.monitor.steps.forecast import Outlook
from densiflow.estimators.monitor.steps.peaks import Peaks
from densiflow.estimators.monitor.steps.records import clip, larger, smaller, step

ERROR, SCALED_ERROR, VALUE, OFFSET, SHORT_MEAN, LONG_MEAN, SCALED_MEAN, UNREST = range(8)
SIGNS = 8
BELOW, ABOVE = range(2)
SHORT_RATE, LONG_RATE, UNREST_RATE, CENTRE_RATE = 0.15, 0.035, 0.06, 0.0005
LONG_CLIP = 20.0
# What one step of the data adds to each sign. A threshold is this many steps above the tail's.
STEP_SHARES = (1.0, 1.0, 1.0, 1.0, SHORT_RATE, LONG_RATE, SHORT_RATE, UNREST_RATE)
SPARE_STEPS = 2.0
# Signs are judged from this many runs on.
FIRST_RUNS = 4
FIRST_DAY = 0.5
TYPICAL_RATE, TYPICAL = 0.02, 1.0


class Signs:
    runs: int
    # Values in this run.
    count: int
    centre: float
    now: Annotated[Floats, SIGNS]
    # The mean size of each sign, on either side. No peak counts as smaller.
    typical: Annotated[Floats, SIGNS]
    peaks: Annotated[list[Peaks], 2 * SIGNS]


class Verdict:
    """The worst sign on each side, as a multiple of its threshold."""

    severity: Annotated[Floats, 2]
    sign: Annotated[NDArray[np.int64], 2]


@step
def measure(signs: Signs, outlook: Outlook, value: float, steps_apart: float) -> None:
    offset, error = value - outlook.baseline, value - outlook.expected
    now = signs.now
    now[UNREST] += UNREST_RATE * (abs(error) - now[UNREST])
    # A return to the baseline is no trouble, however sudden.
    error = clip(error, -larger(-offset, 0.0), larger(offset, 0.0)) / steps_apart
    now[ERROR], now[OFFSET], now[VALUE] = error, offset, value - signs.centre
    now[SCALED_ERROR] = error / outlook.spread
    now[SHORT_MEAN] += SHORT_RATE * (offset - now[SHORT_MEAN])
    limit = LONG_CLIP * outlook.baseline_spread
    now[LONG_MEAN] += LONG_RATE * (clip(offset, -limit, limit) - now[LONG_MEAN])
    now[SCALED_MEAN] = now[SHORT_MEAN] / outlook.steady_spread


@step
def judge(signs: Signs, first_day: bool, verdict: Verdict) -> None:
    """On the first day a slow swing may yet turn out to be the season."""
    verdict.severity[BELOW] = verdict.severity[ABOVE] = 0.0
    if signs.runs < FIRST_RUNS:
        return
    offset = signs.now[OFFSET]
    for sign in range(SIGNS):
        size, side = abs(signs.now[sign]), ABOVE if signs.now[sign] > 0 else BELOW
        threshold = signs.peaks[2 * sign + side].threshold
        if first_day and sign >= VALUE:
            size *= FIRST_DAY
        if size <= threshold:
            continue
        if sign == VALUE and not (
            offset * signs.now[sign] > 0 and abs(offset) > ordinary(signs, OFFSET, offset)
        ):
            continue
        if sign == UNREST:
            side = ABOVE if offset > 0 else BELOW
        if size / threshold > verdict.severity[side]:
            verdict.severity[side], verdict.sign[side] = size / threshold, sign


@step
def ordinary(signs: Signs, sign: int, size: float) -> float:
    """How large a sign often gets on the side of `size`."""
    return float(signs.peaks[2 * sign + (size > 0)].ordinary)


@step
def note_peaks(signs: Signs) -> None:
    for sign in range(SIGNS):
        own = signs.peaks[2 * sign + (signs.now[sign] > 0)]
        own.current = larger(own.current, abs(signs.now[sign]))


@step
def learn(
    signs: Signs,
    outlook: Outlook,
    usual_step: float,
    least: float,
    log_runs_per_alarm: float,
    margins: Floats,
) -> None:
    """Counts a value that is no part of an incident. `least` is the smallest error that counts."""
    signs.count += 1
    rate = larger(1 / (peaks.RUN * signs.runs + signs.count), CENTRE_RATE)
    signs.centre += rate * (outlook.baseline - signs.centre)
    if signs.count < peaks.RUN:
        return
    signs.runs, signs.count = signs.runs + 1, 0
    for sign in range(SIGNS):
        share = STEP_SHARES[sign] / (
            outlook.steady_spread if sign in (SCALED_ERROR, SCALED_MEAN) else 1.0
        )
        size = abs(signs.now[sign])
        if signs.runs > 1:
            size = smaller(size, larger(ordinary(signs, sign, 1.0), ordinary(signs, sign, -1.0)))
        signs.typical[sign] += larger(1 / signs.runs, TYPICAL_RATE) * (size - signs.typical[sign])
        lowest = larger(TYPICAL * signs.typical[sign], share * larger(usual_step, least))
        for side in range(2):
            own = signs.peaks[2 * sign + side]
            peaks.end_run(own, signs.runs, lowest, log_runs_per_alarm)
            own.threshold = own.rare * margins[sign] + SPARE_STEPS * share * usual_step


@step
def settle(signs: Signs, spread: float) -> None:
    """Forgets an incident that is over, but for its peaks."""
    signs.now[SHORT_MEAN] = signs.now[LONG_MEAN] = 0.0
    signs.now[UNREST] = spread


@step
def forget(signs: Signs) -> None:
    signs.runs = signs.count = 0
    for index in range(2 * SIGNS):
        signs.peaks[index].size, signs.peaks[index].current = 0, 0.0
