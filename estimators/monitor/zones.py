"""A time zone as a table of offsets, which compiled code can search."""

from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from densiflow.estimators.monitor.steps.clock import WEEK
from densiflow.estimators.monitor.steps.layout import Offset
from densiflow.estimators.monitor.steps.records import dtype_of

# From 1970 to 2100. The first and the last offset hold beyond that.
WEEKS = 6800


@cache
def offsets_of(name: str) -> NDArray[np.void]:
    """The table is never freed, so its address may be kept."""
    zone = ZoneInfo(name)

    def offset(time: int) -> float:
        ahead = datetime.fromtimestamp(time, zone).utcoffset()
        return ahead.total_seconds() if ahead else 0.0

    changes = [(-np.inf, offset(0))]
    for week in range(0 if name == "UTC" else WEEKS):
        before, after = int(week * WEEK), int((week + 1) * WEEK)
        if (new := offset(after)) != changes[-1][1]:
            while after - before > 1:
                middle = (before + after) // 2
                before, after = (before, middle) if offset(middle) == new else (middle, after)
            changes.append((after, new))
    return np.array(changes, dtype_of(Offset))
