"""One stream's monitor."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from densiflow.estimators.gleam.inputs import as_times, as_values
from densiflow.estimators.monitor.monitors import Monitors
from densiflow.estimators.monitor.results import MonitorScores
from densiflow.estimators.monitor.settings import MonitorSettings


class Monitor:
    """Scores each value of a stream given its past and the time, and raises alerts."""

    def __init__(self, **settings: Any) -> None:
        self.settings = MonitorSettings.of(**settings)
        self._monitors: Monitors | None = None

    def score_then_learn(self, x: ArrayLike, times: ArrayLike | None = None) -> MonitorScores:
        values = as_values(x, 0)
        if self._monitors is None:
            self._monitors = Monitors(self.settings, 1 if values.ndim == 1 else values.shape[1])
            self._monitors.add(1)
        seconds = None if times is None else as_times(times, len(values))
        return self._monitors.score_then_learn(np.zeros(len(values), np.int64), values, seconds)
