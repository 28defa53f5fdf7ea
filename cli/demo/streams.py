"""The demo's generated streams, with their truth."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MINUTE_MS, DAY_MINUTES = 60_000, 1440
VALUES_PER_HOST = 20_000
OUTLIERS_PER_HOST = 8
ROWS = 30_000
DRIFT_ROW = 18_000
SOURCE_SHARE = 0.1
FEATURES = ["amount", "distance", *(f"noise_{j}" for j in range(1, 19))]
BAD_RECORDS = [b'{"host": "api", "timing": ', b'{"host": "api", "timing": {"ms": "fast"}}', None]


@dataclass(frozen=True)
class Host:
    """Latencies from a mixture of normals, and outliers planted where it has no mass."""

    weights: list[float]
    modes: list[float]
    spreads: list[float]
    empty_places: list[float]

    def pdf(self, x: Floats) -> Floats:
        z = (x[:, None] - np.array(self.modes)) / np.array(self.spreads)
        heights = np.array(self.weights) / np.array(self.spreads) / np.sqrt(2 * np.pi)
        return np.asarray(np.exp(-(z**2) / 2) @ heights)

    def draw(self, random: np.random.Generator) -> tuple[Floats, NDArray[np.int64]]:
        """The values, and the rows of the planted ones."""
        part = random.choice(len(self.weights), VALUES_PER_HOST, p=self.weights)
        values = random.normal(np.array(self.modes)[part], np.array(self.spreads)[part])
        planted = random.choice(np.arange(2000, VALUES_PER_HOST), OUTLIERS_PER_HOST, replace=False)
        places = np.resize(self.empty_places, OUTLIERS_PER_HOST)
        values[planted] = places * random.uniform(0.9, 1.1, OUTLIERS_PER_HOST)
        return values.round(4), planted


HOSTS = {
    "api": Host([0.7, 0.3], [20, 85], [2.5, 6], [45, 160]),
    "search": Host([0.5, 0.35, 0.15], [12, 40, 150], [1, 4, 12], [75, 260]),
    "checkout": Host([1.0], [210], [15], [90, 400]),
}


@dataclass(frozen=True)
class Storefront:
    """Latency that follows the day. On the last night it is as slow as at noon for two hours."""

    name: ClassVar = "storefront"
    days: ClassVar = 10
    step_minutes: ClassVar = 2
    incident_minutes: ClassVar = range(9 * DAY_MINUTES + 120, 9 * DAY_MINUTES + 240)

    values: Floats
    times: NDArray[np.int64]
    incident: tuple[int, int]
    """The times of its first value, and of the first after it."""

    @classmethod
    def draw(cls, random: np.random.Generator, now_ms: int) -> "Storefront":
        midnight = (now_ms // MINUTE_MS // DAY_MINUTES - cls.days) * DAY_MINUTES
        minutes = np.arange(0, cls.days * DAY_MINUTES, cls.step_minutes)
        usual = 120 - 70 * np.cos(2 * np.pi * minutes / DAY_MINUTES)
        level = np.where(np.isin(minutes, cls.incident_minutes), 170, usual)
        start, stop = cls.incident_minutes.start, cls.incident_minutes.stop
        return cls(
            values=random.normal(level, 0.04 * level).round(2),
            times=(midnight + minutes) * MINUTE_MS,
            incident=((midnight + start) * MINUTE_MS, (midnight + stop) * MINUTE_MS),
        )


@dataclass(frozen=True)
class Orders:
    """The labeled orders are mostly small ones, and the rule that marks one risky changes."""

    features: Floats
    labels: NDArray[np.str_]
    is_source: NDArray[np.bool_]

    @classmethod
    def draw(cls, random: np.random.Generator) -> "Orders":
        is_source = random.random(ROWS) < SOURCE_SHARE
        x = random.normal(size=(ROWS, len(FEATURES)))
        x[:, 0] = np.where(is_source, x[:, 0] - 0.5, x[:, 0] / 2 + 1)
        risky = (x[:, 1] > x[:, 0] ** 2 - 1) ^ (np.arange(ROWS) >= DRIFT_ROW)
        x[:, 0], x[:, 1] = 500 + 100 * x[:, 0], 40 + 8 * x[:, 1]
        return cls(x.round(3), np.where(risky, "risky", "safe"), is_source)

    def records(self) -> Iterator[dict[str, Any]]:
        for row, values in enumerate(self.features.tolist()):
            label = {"verdict": str(self.labels[row])} if self.is_source[row] else {}
            yield {"order": row, **dict(zip(FEATURES, values, strict=True)), **label}
