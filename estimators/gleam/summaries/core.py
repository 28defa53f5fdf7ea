"""The core of a table of clusters: all but its far outliers."""

from densiflow.estimators.gleam.numerics import Floats, compiled
from densiflow.estimators.gleam.rows import MEAN, WEIGHT
from densiflow.estimators.gleam.summaries.clusters import quantiles

# Far outliers are at most this share of a side, behind a gap this many times the data's own.
FAR_SHARE, FAR_GAP = 0.002, 30.0


def find_core(table: Floats, size: float) -> tuple[int, int]:
    """The start and stop of the clusters that are not far outliers."""
    count, (median,) = table.shape[1], quantiles(table, 0.5)
    start = _far_outliers(table, size, median, 0, 1)
    stop = count - _far_outliers(table, size, median, count - 1, -1)
    return (start, stop) if start < stop else (0, count)


@compiled
def _far_outliers(table: Floats, size: float, median: float, end: int, direction: int) -> int:
    """How many clusters at one end lie behind the innermost gap that dwarfs the data after it."""
    count, found, outside = table.shape[1], 0, 0.0
    for taken in range(1, count):
        inner = end + taken * direction
        outside += table[WEIGHT, inner - direction]
        if outside > max(3.0, FAR_SHARE * size):
            break
        reached, weight = inner, table[WEIGHT, inner]
        while weight < max(10.0, outside) and 0 <= reached + direction < count:
            reached += direction
            weight += table[WEIGHT, reached]
        if reached == inner and 0 <= reached + direction < count:
            reached += direction
        gap = abs(table[MEAN, inner] - table[MEAN, inner - direction])
        span, depth = (
            abs(table[MEAN, reached] - table[MEAN, inner]),
            abs(median - table[MEAN, inner]),
        )
        if weight >= 10 and gap > max(FAR_GAP * span, depth):
            found = taken
    return found
