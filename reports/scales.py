"""The axis along which a stream's values are drawn."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from densiflow.reports import charts
from densiflow.reports.streams import Floats
from densiflow.reports.views import number

# Values that reach this many times further than their middle half would squash it flat.
_LONG_TAIL = 25
# A scale around some other value than zero is harder to read, so it takes a longer tail.
_LONG_TAIL_OFF_ZERO = 300
_WIDEST_REACH = 1e15
_MOST_TICKS = 8
# The unit is rounded down to a power of ten, and must still span two steps of the data.
_STEPS_A_UNIT = 20


@dataclass(frozen=True)
class Scale:
    """Linear, or for long tails asinh((value - centre) / unit): logarithmic away from `centre`.

    Unlike a logarithmic axis, that has room for zeros and for negative values.
    """

    unit: float | None = None
    centre: float = 0.0

    @classmethod
    def fitting(
        cls, bulk: Floats, low: float, high: float, tail: float = _LONG_TAIL, finest: float = 0
    ) -> "Scale":
        """For values from `low` to `high`, most of which lie as those in `bulk` do.

        It stays linear over `finest`, the data's own step. To stretch the inside of one step
        would turn the peak of a repeated value into a valley.
        """
        if not len(bulk):
            return cls()
        first, median, third = np.percentile(bulk, [25, 50, 75])
        spread = (third - first) or float(np.diff(np.percentile(bulk, [2, 98]))[0])
        if not spread or high - low <= tail * spread:
            return cls()
        spread = max(spread, (high - low) / _WIDEST_REACH, 1e-300)
        if high - low < 4 * abs(median):
            if high - low <= _LONG_TAIL_OFF_ZERO * spread:
                return cls()
            step = 10 ** np.floor(np.log10(max(spread, finest)))
            return cls(float(10 * step), float(np.round(median / step) * step))
        smallest = np.percentile(np.abs(bulk[bulk != 0]), 10)
        unit = 10 ** np.floor(np.log10(max(smallest, spread / 100, _STEPS_A_UNIT * finest)))
        return cls(float(unit)) if unit < high - low else cls()

    def place(self, values: ArrayLike) -> Floats:
        array = np.asarray(values, np.float64)
        return array if self.unit is None else np.arcsinh((array - self.centre) / self.unit)

    def value(self, places: Floats) -> Floats:
        return places if self.unit is None else self.centre + self.unit * np.sinh(places)

    def axis(self, name: str, low: float, high: float, **settings: Any) -> dict[str, Any]:
        """For values from `low` to `high`."""
        if self.unit is None:
            return charts.axis(name, **settings)
        low, high = self.place([low, high])
        reach = int(max(abs(low), abs(high)) / np.log(10)) + 1
        # On a long axis, a tick at one unit would crowd the one at the centre.
        first, multiples = (0, [1, 3]) if high - low < 7 else (1, [1])
        steps = np.outer(self.unit * 10.0 ** np.arange(first, reach), multiples)
        offsets = np.concatenate([-steps.ravel()[::-1], steps.ravel()])
        tens = 10 ** np.floor(np.log10(np.abs(offsets)))
        ticks = np.union1d(np.round((self.centre + offsets) / tens) * tens, [self.centre])
        ticks = ticks[(self.place(ticks) >= low - 0.2) & (self.place(ticks) <= high + 0.2)]
        ticks = ticks[:: len(ticks) // _MOST_TICKS + 1]
        labels = [number(tick, 12 if self.centre else 6) for tick in ticks.tolist()]
        scale = {
            "unit": self.unit,
            "centre": self.centre,
            "ticks": ticks.tolist(),
            "labels": labels,
        }
        return charts.axis(name, scale=scale, **settings)
