"""Where incidents start and end on a chart's horizontal axis."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from densiflow.reports.charts import Clock, showable
from densiflow.reports.density.incidents import Incident
from densiflow.reports.sample import Columns
from densiflow.reports.streams import Floats, Streams
from densiflow.schemas.messages import Snapshot

COUNTED = "values so far"


class Placed(NamedTuple):
    incidents: list[Incident]
    starts: Floats
    ends: Floats

    def where(self, chosen: NDArray[np.bool_]) -> "Placed":
        rows = np.flatnonzero(chosen)
        return Placed([self.incidents[row] for row in rows], self.starts[rows], self.ends[rows])


def clock_of(incidents: list[Incident]) -> Clock:
    times = [time for i in incidents for time in (i.alert.started, i.alert.time)]
    return Clock(bool(showable(times).all()), COUNTED)


def extent(clock: Clock, streams: Streams) -> Floats:
    """The places at which the streams' scores begin and end."""
    if not clock.timed:
        return np.asarray(np.r_[0, streams["rows"]])
    heard = streams["rows"] > 0
    times = np.r_[streams["first_time"][heard], streams["last_time"][heard]]
    return np.asarray(times[showable(times)])


def placed(incidents: list[Incident], clock: Clock, streams: Streams) -> Placed:
    """An open incident reaches to its stream's last value, or else to the last of any stream."""
    alerts, codes = [i.alert for i in incidents], np.array([i.code for i in incidents], np.intp)
    starts = clock.places([a.started for a in alerts], [a.started_count for a in alerts])
    ends = clock.places([a.time for a in alerts], [a.count for a in alerts])
    latest = streams["rows"][codes]
    if clock.timed:
        now = np.r_[extent(clock, streams), ends].max(initial=-np.inf)
        has_values = (latest > 0) & np.array([a.kind != "silence" for a in alerts], bool)
        latest = np.where(has_values, streams["last_time"][codes], now)
    ends = np.where([i.is_open for i in incidents], np.fmax(ends, latest), ends)
    return Placed(incidents, starts, np.fmax(starts, ends))


def among_rows(
    incidents: list[Incident],
    clock: Clock,
    streams: Streams,
    rows: Columns,
    snapshots: list[Snapshot],
) -> Placed:
    """On one stream's chart. Its first row need not be the first that the model saw."""
    times, ordinals = rows["time"], rows["ordinal"]
    if clock.timed or not len(times):
        return placed(incidents, clock, streams)
    if (own := clock_of(incidents)).timed and showable(times).all() and np.ptp(times):
        _, starts, ends = placed(incidents, own, streams)
        return Placed(incidents, *(np.interp(t, np.sort(times), ordinals) for t in (starts, ends)))
    _, starts, ends = placed(incidents, clock, streams)
    total = streams["rows"][int(rows["code"][0])]
    unseen = max([snapshot.count - total for snapshot in snapshots] + [0])
    ends = np.where([incident.is_open for incident in incidents], total, ends - unseen)
    return Placed(incidents, starts - unseen, ends)
