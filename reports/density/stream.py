"""What a report has kept of one stream."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from densiflow.reports.charts import Clock
from densiflow.reports.density.placing import Placed
from densiflow.reports.sample import Columns
from densiflow.reports.streams import Floats
from densiflow.reports.views import Fact, told_apart, whole
from densiflow.schemas.messages import Snapshot

DRAWN_DIMENSIONS = 4
# A smaller sample of a stream says too little of its median or its shape.
_SMALLEST_SAMPLE = 50


@dataclass(frozen=True)
class Stream:
    """`values` are drawn of its `rows`, and `outliers` are kept of its `flagged`."""

    names: list[str]
    dimensions: int
    rows: int
    flagged: int
    values: Columns
    sample: Columns
    """A fair choice of the values, which the drawn ones are not: they favour extremes."""
    outliers: Columns
    snapshots: list[Snapshot]
    incidents: Placed
    clock: Clock
    live: bool

    @property
    def kept(self) -> int:
        return len(self.values["ordinal"])

    @property
    def width(self) -> int:
        return int(self.values["value"].shape[1])

    @property
    def is_counter(self) -> bool:
        return bool(self.values["is_rate"].any())

    @cached_property
    def places(self) -> Floats:
        return self.clock.places(self.values["time"], self.values["ordinal"])

    @property
    def has_sample(self) -> bool:
        return len(self.sample["ordinal"]) >= min(_SMALLEST_SAMPLE, self.kept)

    def known(self, j: int) -> Floats:
        """The sample along dimension `j`, or without one the drawn values."""
        column = (self.sample if self.has_sample else self.values)["value"][:, j]
        return np.asarray(column[np.isfinite(column)])

    def step(self, j: int) -> float:
        """The smallest gap between two values, or a gap that suits a constant."""
        distinct = np.unique(self.known(j))
        if len(distinct) == 1:
            return float(abs(distinct[0]) / 10 or 1)
        return float(np.diff(distinct).min()) if len(distinct) else 0

    def name(self, dimension: int) -> str:
        names = self.names
        if not names and self.snapshots and len(self.snapshots[-1].dimensions) == self.dimensions:
            names = [marginal.name for marginal in self.snapshots[-1].dimensions]
        if dimension < len(names):
            return names[dimension]
        return "value" if self.dimensions == 1 else f"value {dimension + 1}"

    def axis_name(self, dimension: int) -> str:
        return self.name(dimension) + " per second" * self.is_counter

    def figures(self) -> list[Fact]:
        """Of the data, never of the model. One that is not of all the values says so."""
        if self.dimensions != 1 or not len(known := self.known(0)):
            return []
        middle = np.percentile(known, [5, 50, 95])
        spread = max(np.ptp(middle) / 10, self.step(0))
        low, median, high = told_apart(middle.tolist(), spread)
        drawn = self.values["value"][:, 0]
        least, most = told_apart([np.nanmin(drawn), np.nanmax(drawn)], spread)
        rates = " of the rate" * self.is_counter
        sampled = latest = ""
        if len(known) < self.rows:
            sampled = f", {'latest' if self.live else 'sample of'} {whole(len(known))}"
            latest = sampled * self.live
        of_sample = [
            (f"Median{rates}{sampled}", median),
            (f"Middle 90%{rates}{sampled}", f"{low} to {high}"),
        ]
        return [*of_sample * self.has_sample, (f"Range{rates}{latest}", f"{least} to {most}")]
