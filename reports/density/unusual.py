"""How unusual each stream is, from its p-values alone."""

import numpy as np

from densiflow.reports.streams import Floats, Rows, Streams

TOTALS = ("tested", "rare", "burst", "burst_end", "worst_burst")
RARE = 0.001
# In a burst, half of the p-values are taken to lie below BURSTING, with this Beta shape there.
BURSTING, BURST_SHAPE = 0.01, 0.3
# One value weighs no more than this, so that a p-value of 0 does not outrank every long fault.
SMALLEST_P = 1e-30
LIVE_HALF_LIFE = 2000


def add(streams: Streams, rows: Rows, p_values: Floats, live: bool) -> None:
    """If `live`, evidence fades with each later value of its stream."""
    weights = 1.0 - np.isnan(p_values)
    if live:
        weights *= 0.5 ** ((streams["rows"][rows.codes] - rows.ordinals) / LIVE_HALF_LIFE)
        fading = 0.5 ** (np.bincount(rows.codes, minlength=len(streams)) / LIVE_HALF_LIFE)
        for total in ("tested", "rare", "worst_burst"):
            streams[total][:] *= fading
    streams.add("tested", rows.codes, weights)
    streams.add("rare", rows.codes, weights * (p_values < RARE))
    low = np.flatnonzero(p_values < BURSTING)
    bursts = _bursts(streams, Rows(rows.codes[low], rows.ordinals[low]), p_values[low])
    np.maximum.at(streams["worst_burst"], rows.codes[low], bursts * weights[low])


def unusualness(streams: Streams) -> Floats:
    """Per stream, u such that true, independent p-values get this far with a chance near 10^-u.

    It is the stronger of two bounds: Chernoff's on the number of rare p-values, and Ville's on
    the worst burst, which could have begun at any value.
    """
    tested = np.maximum(streams["tested"], 1)
    excess = np.maximum(streams["rare"] / (RARE * tested), 1)
    by_number = RARE * tested * (excess * np.log(excess) - excess + 1)
    by_burst = streams["worst_burst"] - np.log(tested)
    return np.asarray(np.maximum(by_number, by_burst) / np.log(10))


def alarm_level(streams: Streams) -> float:
    """What chance gives some stream of them all in about one report of a hundred, at most."""
    return float(2 + np.log10(max(len(streams), 1)))


def _bursts(streams: Streams, low: Rows, p_values: Floats) -> Floats:
    """Page's CUSUM of the log likelihood ratio at each low p-value. Any other halves the ratio."""
    depths = np.log(BURSTING / np.maximum(p_values, SMALLEST_P))
    gains = np.log(BURST_SHAPE / BURSTING / 2) + (1 - BURST_SHAPE) * depths
    levels, ends, loss = streams["burst"], streams["burst_end"], float(np.log(2))
    found = []
    for code, ordinal, gain in zip(*(c.tolist() for c in (*low, gains)), strict=True):
        level = max(levels.item(code) - loss * (ordinal - ends.item(code) - 1), 0) + gain
        levels[code], ends[code] = level, ordinal
        found.append(level)
    return np.array(found)
