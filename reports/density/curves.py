"""A stream's density along one dimension, as heights on an axis that suits it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from densiflow.reports.scales import Scale
from densiflow.reports.streams import Floats
from densiflow.schemas.density_messages import Marginal

CELLS = 200
# A curve needs more room for its middle half than a series does.
_LONG_TAIL = 9
_BLUR = np.exp(-0.5 * (np.arange(-5, 6) / 1.5) ** 2)
# A curve has a spike if blurring would change it somewhere by this share of its height.
_SPIKE = 0.25


class Curve(NamedTuple):
    x: Floats
    y: Floats
    """The share of the values per width of the axis, so that all curves on one axis compare."""
    widened: bool = False


@dataclass(frozen=True)
class Frame:
    """An axis from `low` to `high`, which are places on its scale."""

    scale: Scale
    low: float
    high: float
    from_zero: bool
    """No value is negative, so what a density has below zero belongs to zero."""

    @classmethod
    def around(cls, marginals: list[Marginal], values: Floats, step: float) -> "Frame":
        """Shows the bulk of the values, and the core of each density.

        It zooms in no further than `step`, which is how finely the values are spaced.
        """
        bulk = values if len(values) else _quantile(marginals[-1], np.linspace(0.01, 0.99, 99))
        step = step if len(values) else _flat_at_zero(marginals[-1])
        ends = np.percentile(bulk, [1, 99])
        scale = Scale.fitting(bulk, ends[0], ends[1], _LONG_TAIL, step)
        cores = [np.percentile(bulk, [3, 97]), np.median(bulk) + np.array([-2, 2]) * step]
        cores += [_quantile(marginal, np.array([0.05, 0.95])) for marginal in marginals]
        core = scale.place(np.concatenate(cores))
        # A long tail, or an incident, would squeeze the core flat.
        reach = core.min() - np.ptp(core) / 2, core.max() + np.ptp(core) / 2
        places = np.r_[core, scale.place(np.percentile(bulk, [0.2, 99.8])).clip(*reach)]
        margin = (np.ptp(places) or abs(places[0]) or 1) / 14
        low, high = places.min() - margin, places.max() + margin
        zero = float(scale.place(0))
        from_zero = bool(len(values) and values.min() >= 0 and low < zero)
        return cls(scale, zero if from_zero else float(low), float(high), from_zero)

    @property
    def width(self) -> float:
        return self.high - self.low

    def axis(self, name: str, **settings: Any) -> dict[str, Any]:
        ends = self.scale.value(np.array([self.low - self.width / 50, self.high])).tolist()
        return self.scale.axis(name, *ends, range=ends, **settings)

    def curve(self, marginal: Marginal) -> Curve:
        """A spike too thin to see is widened with its area kept, or it would flatten all else."""
        places = np.linspace(self.low, self.high, CELLS + 1)
        edges = self.scale.value(places)
        x = np.union1d(marginal.x, edges)
        density = np.interp(x, marginal.x, marginal.density, left=0, right=0)
        below = np.r_[0, np.cumsum(np.diff(x) * (density[1:] + density[:-1]) / 2)]
        shares = np.diff(np.interp(edges, x, below))
        if self.from_zero:
            mirrored = self.scale.value(2 * self.low - places)
            shares -= np.diff(np.interp(mirrored, x, below))
        padded = np.pad(shares, len(_BLUR) // 2, "symmetric")
        blurred = np.convolve(padded, _BLUR / _BLUR.sum(), "valid")
        spiky = bool(np.abs(blurred - shares).max() > _SPIKE * blurred.max())
        heights = CELLS * (blurred if spiky else shares)
        middles = np.r_[self.low, (places[1:] + places[:-1]) / 2]
        return Curve(self.scale.value(middles), np.r_[heights[0], heights].round(4), spiky)

    def histogram(self, values: Floats, step: float) -> Curve:
        bins = int(np.clip(2 * np.sqrt(len(values)), 5, 60))
        edges = self.scale.value(np.linspace(self.low, self.high, bins + 1))
        if np.diff(edges).min() < 8 * step:
            # Bins that hold different numbers of the data's steps would look like a comb.
            origin = values.min()
            snapped = origin + step * (np.round((edges - origin) / step + 0.5) - 0.5)
            edges = np.unique(np.r_[edges[0], snapped.clip(edges[0], edges[-1]), edges[-1]])
        counts, _ = np.histogram(values, edges)
        widths = np.diff(self.scale.place(edges)) / self.width
        heights = counts / len(values) / np.maximum(widths, 1 / CELLS)
        return Curve(np.repeat(edges, 2), np.r_[0, np.repeat(heights, 2), 0])


def _quantile(marginal: Marginal, q: Floats) -> Floats:
    known = marginal.quantiles
    return np.asarray(np.interp(q, [k.q for k in known], [k.value for k in known]))


def _flat_at_zero(marginal: Marginal) -> float:
    """The width of a peak at zero, which stands in for the data's step where no value is known."""
    x, density = np.array(marginal.x), np.array(marginal.density)
    near_top = x[density > density.max() / 2]
    return float(np.ptp(near_top)) if len(near_top) and near_top[0] <= 0 <= near_top[-1] else 0
