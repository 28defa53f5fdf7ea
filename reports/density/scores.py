"""What a report keeps of scores."""

from collections.abc import Callable
from operator import attrgetter

import numpy as np

from densiflow.reports.charts import Clock
from densiflow.reports.density.outliers import distances
from densiflow.reports.density.outline import Outline
from densiflow.reports.density.placing import Placed
from densiflow.reports.density.series import CONTEXT
from densiflow.reports.density.stream import DRAWN_DIMENSIONS
from densiflow.reports.sample import Columns, Sample, in_order, taken
from densiflow.reports.streams import Floats, Streams
from densiflow.schemas.block import Indexes, objects
from densiflow.schemas.density_messages import Point
from densiflow.schemas.messages import Score

# More buckets than this are more than a screen can show, or a browser quickly draw.
_MOST_DRAWN_BUCKETS = 3000
# So many of a stream's incidents are drawn with all the values that are kept around them.
_DETAILED_INCIDENTS = 10
_FORECASTS = ("expected", "low", "high")


class Scores:
    """An outline of each stream and its furthest outliers; or if `live`, the latest of both."""

    TOTALS = ("scored", "outliers", "first_time", "last_time", *Outline.TOTALS)

    def __init__(self, streams: Streams, favoured: Callable[[], list[int]], live: bool) -> None:
        self._streams, self._live = streams, live
        self.dimensions = 0
        self.outline = Outline(streams, budget=300_000, most=131_072, favoured=favoured)
        self._latest = Sample(streams, 1_000_000, fewest=4, most=6000, favoured=favoured)
        self._outliers = Sample(streams, 100_000, fewest=3, most=500)

    @property
    def width(self) -> int:
        return min(max(self.dimensions, 1), DRAWN_DIMENSIONS)

    def add(self, scores: list[Score]) -> None:
        self.dimensions = self.dimensions or max(np.size(scores[0].value), 1)
        streams = self._streams
        rows = streams.count([score.stream for score in scores])
        verdicts = objects([score.outlier for score in scores])
        flagged = np.flatnonzero(verdicts)
        streams.add("scored", rows.codes[np.not_equal(verdicts, np.array(None))], 1.0)
        streams.add("outliers", rows.codes[flagged], 1.0)
        for total, ordinals in (("first_time", 1), ("last_time", streams["rows"][rows.codes])):
            ends = np.flatnonzero(rows.ordinals == ordinals)
            times = [scores[row].time for row in ends.tolist()]
            streams[total][rows.codes[ends]] = np.array(times, np.float64)
        values = self._matrix([s.value if s.rate is None else s.rate for s in scores])

        def read(chosen: Indexes) -> Columns:
            some = [scores[row] for row in chosen.tolist()]
            return self._columns(some) | {"ordinal": rows.ordinals[chosen], "value": values[chosen]}

        def read_outliers(chosen: Indexes) -> Columns:
            whole_scores = objects(scores[row] for row in flagged[chosen].tolist())
            return read(flagged[chosen]) | {"score": whole_scores}

        if self._live:
            self._latest.add(rows.codes, -rows.ordinals, read)
            keys = -rows.ordinals[flagged]
        else:
            self.outline.add(rows, values, read)
            keys = -distances([scores[row] for row in flagged.tolist()])
        self._outliers.add(rows.codes[flagged], keys, read_outliers)

    def of(self, code: int) -> Columns:
        """In order of arrival. Rates and readings share no axis, so only the commoner are given."""
        rows = in_order(self._latest.of(code)) if self._live else self.outline.of(code)
        if not rows or not len(rows["ordinal"]):
            return self._none()
        return taken(rows, rows["is_rate"] == (rows["is_rate"].mean() > 0.5))

    def outliers_of(self, code: int) -> Columns:
        return self._outliers.of(code) or self._none() | {"score": objects([])}

    def sample(self, rows: Columns) -> Columns:
        """A fair choice of one stream's rows: all of them, if none is missing."""
        if self._live or not len(rows["code"]) or np.all(np.diff(rows["ordinal"]) == 1):
            return rows
        return taken(rows, self.outline.fair(rows))

    def drawn(self, rows: Columns, buckets: int, incidents: Placed, clock: Clock) -> Columns:
        """Few enough of one stream's rows for a page, with more around its worst incidents."""
        buckets = min(buckets // self.width, _MOST_DRAWN_BUCKETS)
        if self._live or len(rows["code"]) <= 2 * buckets:
            return rows
        chosen = self.outline.shaping(rows, buckets)
        places = clock.places(rows["time"], rows["ordinal"])
        order = np.argsort(places, kind="stable")
        edges = np.c_[incidents.starts, incidents.ends][:_DETAILED_INCIDENTS].ravel()
        for row in np.searchsorted(places[order], edges).tolist():
            chosen[order[max(row - CONTEXT, 0) : row + CONTEXT]] = True
        return taken(rows, chosen)

    def _columns(self, scores: list[Score]) -> Columns:
        return {
            "time": np.array([score.time for score in scores], np.float64),
            "is_rate": np.array([score.rate is not None for score in scores], bool),
            **{name: self._matrix(list(map(attrgetter(name), scores))) for name in _FORECASTS},
        }

    def _none(self) -> Columns:
        empty = dict.fromkeys(("code", "ordinal"), np.empty(0))
        return self._columns([]) | empty | {"value": self._matrix([])}

    def _matrix(self, points: list[Point | None]) -> Floats:
        """The drawn dimensions. A topic may hold other widths, from before a job changed."""
        try:
            matrix = np.array(points, np.float64).reshape(len(points), -1 if points else 0)
        except ValueError:
            matrix = np.full((len(points), self.width), np.nan)
            for row, point in enumerate(points):
                drawn = point[: self.width] if isinstance(point, list) else [point]
                matrix[row, : len(drawn)] = drawn
        missing = max(self.width - matrix.shape[1], 0)
        return np.pad(matrix[:, : self.width], ((0, 0), (0, missing)), constant_values=np.nan)
