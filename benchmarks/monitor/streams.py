"""Healthy generated streams, a value a minute."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from densiflow.estimators.gleam.numerics import Floats

DAY = 1440
# A Monday, at midnight UTC.
START = 1_704_067_200.0


def minutes(count: int, start: float = START) -> Floats:
    return start + 60.0 * np.arange(count)


def traffic(random: Generator, times: Floats, weekend: float = 0.7, noise: float = 0.04) -> Floats:
    """Requests that peak at 14:00 at five times their low, with quieter weekends."""
    days = (times - START) / 86_400
    daily = 600 + 400 * np.cos(2 * np.pi * (days - 14 / 24))
    return daily * np.where(days % 7 >= 5, weekend, 1) * random.normal(1, noise, len(times))


def latencies(random: Generator, count: int, width: float = 0.25) -> Floats:
    """Cache hits near 20 ms, and misses near 200."""
    return np.where(random.random(count) < 0.7, 20, 200) * random.lognormal(0, width, count)


def _autoregressive(random: Generator, count: int) -> Floats:
    return np.convolve(random.normal(size=count + 299), 0.97 ** np.arange(300), "valid")


HEALTHY: dict[str, Callable[[Generator, int], Floats]] = {
    "normal": lambda random, n: random.normal(100, 5, n),
    "two modes": latencies,
    "lognormal": lambda random, n: random.lognormal(0, 1, n),
    "Student's t, 3": lambda random, n: random.standard_t(3, n),
    "Pareto, 1.5": lambda random, n: random.pareto(1.5, n),
    "counts, mean 6": lambda random, n: random.poisson(6, n) * 1.0,
    "counts, mean 0.02": lambda random, n: random.poisson(0.02, n) * 1.0,
    "daily": lambda random, n: traffic(random, minutes(n), weekend=1),
    "daily and weekly": lambda random, n: traffic(random, minutes(n)),
    "daily counts": lambda random, n: random.poisson(traffic(random, minutes(n)) / 30) * 1.0,
    "growing traffic": lambda random, n: traffic(random, minutes(n)) * (1 + np.arange(n) / 1e5),
    "trend": lambda random, n: 0.01 * np.arange(n) + random.normal(size=n),
    "autoregressive": _autoregressive,
    "random walk": lambda random, n: random.normal(size=n).cumsum(),
    "daily, heavy-tailed": lambda random, n: (
        traffic(random, minutes(n), 1, 0) + 20 * random.standard_t(3, n)
    ),
    "walk, heavy-tailed": lambda random, n: random.standard_t(3, n).cumsum(),
    "counter": lambda random, n: random.poisson(300, n).cumsum() % 3e6,
}
