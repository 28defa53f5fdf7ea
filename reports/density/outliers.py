"""A stream's outliers in words."""

import numpy as np

from densiflow.reports.density.stream import Stream
from densiflow.reports.streams import Floats
from densiflow.reports.views import Card, moment, number, table
from densiflow.schemas.messages import Score

LISTED_OUTLIERS = 8
# Outliers within this many values of each other are one burst.
BURST = 50


def distances(scores: list[Score]) -> Floats:
    """How far off each outlier is. P-values cannot say: they flatten, and adapt within a burst."""
    return np.array([_distance(score) for score in scores], np.float64)


def _distance(score: Score) -> float:
    value = score.value if score.rate is None else score.rate
    centre = score.mode if score.expected is None else score.expected
    if isinstance(value, list) or isinstance(centre, list) or centre is None:
        # Several dimensions have no common unit.
        return -float(np.log(max(score.p_value or 0, 1e-300)))
    return abs(value - centre)


def describe(score: Score) -> list[str]:
    seen = number(score.value) if score.rate is None else f"rate {number(score.rate)}"
    if score.expected is not None:
        seen += f", expected {number(score.expected, 4)}"
    when = moment(score.time)
    return [f"{when} UTC" * bool(when), seen, f"p-value {_p_value(score)}", f"id {score.id}"]


def cards(stream: Stream) -> list[Card]:
    if not len(ordinals := stream.outliers["ordinal"]):
        return []
    order = np.argsort(ordinals)
    far = distances(list(stream.outliers["score"]))
    bursts = np.split(order, np.flatnonzero(np.diff(ordinals[order]) > BURST) + 1)
    bursts.sort(key=lambda rows: -(ordinals[rows[0]] if stream.live else far[rows].max()))
    worst = [stream.outliers["score"][rows[far[rows].argmax()]] for rows in bursts]
    rows = [
        [
            moment(score.time),
            number(score.value),
            "" if score.rate is None else number(score.rate),
            "" if score.expected is None else number(score.expected, 4),
            "" if score.expected is not None or score.mode is None else number(score.mode, 4),
            _p_value(score),
            score.dimension or "",
            str(score.id),
        ]
        for score in worst[:LISTED_OUTLIERS]
    ]
    figures = ["Value", "Rate", "Expected", "Nearest mode", "p-value"]
    listed = table(["Time", *figures, "Furthest off", "Id"], rows, set(figures))
    title = "Latest outliers" if stream.live else "Furthest outliers"
    reading = "The worst of each burst. A healthy stream has a few outliers too, and no incident."
    return [Card(title, reading, table=listed, wide=True)]


def _p_value(score: Score) -> str:
    return f"{score.p_value:.1e}" if score.p_value else "0"
