"""Answers a density query from a stream's live state."""

import numpy as np

from densiflow.estimators.monitor.monitors import Monitors
from densiflow.schemas.block import with_nulls
from densiflow.schemas.density_messages import Answer, ExpectedRange, Query


def answer(query: Query, monitors: Monitors, row: int | None) -> Answer:
    """From the fit that the stream's next value will be scored against."""
    assert query.id is not None
    if row is None:
        return Answer(query.id, query.stream, 0, "unknown_stream")
    count = int(monitors.counts(np.array([row]))[0])
    if (density := monitors.scoring_density(row)) is None:
        return Answer(query.id, query.stream, count, "warming_up")
    marginal = density.marginal(query.dimension)
    ends = marginal.cdf(np.array(query.interval).ravel())
    return Answer(
        query.id,
        query.stream,
        count,
        "ok",
        pdf=density.pdf(np.array(query.pdf)).tolist() if query.pdf else [],
        cdf=marginal.cdf(np.array(query.cdf)).tolist(),
        quantile=marginal.quantile(np.array(query.quantile)).tolist(),
        interval=np.maximum(ends[1::2] - ends[::2], 0).tolist(),
        expected_at=_expected_ranges(query, monitors, row) if query.expected_at else [],
    )


def _expected_ranges(query: Query, monitors: Monitors, row: int) -> list[ExpectedRange]:
    ranges = monitors.expected_range(row, np.array(query.expected_at) / 1000)
    along = (part.reshape(len(part), -1)[:, query.dimension] for part in ranges)
    return list(map(ExpectedRange, query.expected_at, *(with_nulls(c, np.isnan(c)) for c in along)))
