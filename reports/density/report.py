"""The density report: what it keeps of scores and snapshots, and how it ranks streams."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from densiflow.reports.base import DRAWN_STREAMS, Report
from densiflow.reports.density import stream as density_charts
from densiflow.reports.density import unusual
from densiflow.reports.history import History
from densiflow.reports.sample import Columns, Sample, in_order, sampling_keys
from densiflow.reports.streams import Floats, Streams
from densiflow.reports.views import Card, Fact, part, whole
from densiflow.schemas.block import Indexes, objects
from densiflow.schemas.density_messages import Point
from densiflow.schemas.messages import Message, Score, Snapshot

# The points of all series on one page, which decide its size.
PAGE_POINTS = 50_000


class DensityReport(Report):
    """`names` are the value fields. Without them, the snapshots' names are used."""

    kind = "Density"

    def __init__(self, title: str, names: Sequence[str] = (), live: bool = False) -> None:
        super().__init__(title, Streams("scored", "outliers", *unusual.TOTALS), live)
        self._names = list(names)
        self._dimensions = 0
        favoured = self._in_view if live else None
        self._values = Sample(self._streams, 1_000_000, fewest=16, most=6000, favoured=favoured)
        self._outliers = Sample(self._streams, budget=100_000, fewest=3, most=500)
        self._snapshots = History(Snapshot, most=48, budget=64 << 20, latest=live)

    def _add(self, kind: type[Message], messages: list[Any]) -> None:
        if kind is Score:
            self._add_scores(messages)
        elif kind is Snapshot:
            for snapshot in messages:
                self._snapshots.add(self._streams.code(snapshot.stream), snapshot)

    def _add_scores(self, scores: list[Score]) -> None:
        self._dimensions = self._dimensions or max(np.size(scores[0].value), 1)
        rows = self._streams.count([score.stream for score in scores])
        p_values = np.array([score.p_value for score in scores], np.float64)
        flagged = np.array([row for row, score in enumerate(scores) if score.outlier], np.intp)
        self._streams.add("scored", rows.codes, 1.0 - np.isnan(p_values))
        self._streams.add("outliers", rows.codes[flagged], 1.0)
        unusual.add(self._streams, rows, p_values, self.live)

        def read(chosen: Indexes) -> Columns:
            some = [scores[row] for row in chosen.tolist()]
            return {
                "ordinal": rows.ordinals[chosen],
                "time": np.array([score.time for score in some], np.float64),
                "suspect": p_values[chosen] < unusual.BURSTING,
                "value": _matrix([score.value for score in some], self._width),
            }

        def read_outliers(chosen: Indexes) -> Columns:
            whole_scores = objects(scores[row] for row in flagged[chosen].tolist())
            return {**read(flagged[chosen]), "score": whole_scores}

        keys = sampling_keys(rows.ordinals, self.live)
        self._values.add(rows.codes, keys, read)
        outlier_keys = keys if self.live else p_values
        self._outliers.add(rows.codes[flagged], outlier_keys[flagged], read_outliers)

    @property
    def _width(self) -> int:
        return min(max(self._dimensions, 1), density_charts.DRAWN_DIMENSIONS)

    def unusualness(self) -> Floats:
        """One figure per stream, in order of appearance."""
        return unusual.unusualness(self._streams)

    def _alarm_level(self) -> float:
        return unusual.alarm_level(self._streams)

    def _ranked(self) -> Indexes:
        keys = self._streams["rows"], self._streams["outliers"], self.unusualness().round(6)
        return np.asarray(np.lexsort(-np.array(keys)))

    def _ranking_words(self) -> tuple[str, str, list[str]]:
        reading = (
            f"How far a stream's {'recent ' * self.live}rare values go beyond chance, in number or "
            f"in one burst. Independent values seldom pass {self._alarm_level():.1f} (red)."
        )
        return "Streams, most unusual first", reading, ["Stream", "Unusual", "Outliers", "Values"]

    def _standings(self, codes: Indexes) -> list[tuple[list[str], float, bool]]:
        levels, alarm = self.unusualness(), self._alarm_level()
        top = np.sqrt(levels.max(initial=alarm))
        columns = levels, self._streams["outliers"], self._streams["rows"]
        return [
            ([f"{level:,.1f}", whole(outliers), whole(rows)], level**0.5 / top, level > alarm)
            for level, outliers, rows in zip(*(c[codes].tolist() for c in columns), strict=True)
        ]

    def _most_drawn(self) -> int:
        return DRAWN_STREAMS // self._width

    def _facts(self) -> list[Fact]:
        alarming = np.count_nonzero(self.unusualness() > self._alarm_level())
        streams = [("Streams", whole(len(self._streams))), ("Unusual streams", whole(alarming))]
        return streams + self._counts(slice(None))

    def _counts(self, codes: int | slice) -> list[Fact]:
        rows, scored, outliers = (
            self._streams[total][codes].sum() for total in ("rows", "scored", "outliers")
        )
        facts = [("Values", whole(rows)), ("Outliers", part(outliers, scored))]
        return facts + [("Unscored in warm-up", whole(rows - scored))] * bool(rows > scored)

    def _view(self, code: int, drawn: int) -> tuple[list[Fact], list[Card]]:
        points = PAGE_POINTS // (drawn * self._width)
        stream = density_charts.Stream(
            names=self._names,
            dimensions=self._dimensions,
            rows=int(self._streams["rows"][code]),
            flagged=int(self._streams["outliers"][code]),
            values=in_order(self._values.of(code, points)),
            outliers=self._outliers.of(code, points // 8),
            snapshots=self._snapshots.of(code),
            alarming=bool(self.unusualness()[code] > self._alarm_level()),
            live=self.live,
        )
        return self._counts(code) + density_charts.facts(stream), density_charts.cards(stream)


def _matrix(values: list[Point], width: int) -> Floats:
    """The first `width` dimensions. A topic may hold other widths, from before a job changed."""
    try:
        matrix = np.array(values, np.float64).reshape(len(values), -1)
    except ValueError:
        return np.concatenate([_matrix([value], width) for value in values])
    missing = max(width - matrix.shape[1], 0)
    return np.pad(matrix[:, :width], ((0, 0), (0, missing)), constant_values=np.nan)
