"""Answers a density query from a stream's live state."""

import numpy as np

from densiflow.estimators.gleam.gleam import Gleam
from densiflow.schemas.messages import Answer, Query


def answer(query: Query, model: Gleam | None) -> Answer:
    """From the fit that the stream's next value will be scored against."""
    assert query.id is not None
    if model is None:
        return Answer(query.id, query.stream, 0, "unknown_stream")
    if (density := model.scoring_density) is None:
        return Answer(query.id, query.stream, model.count, "warming_up")
    marginal = density.marginal(query.dimension)
    ends = marginal.cdf(np.array(query.interval).ravel())
    return Answer(
        query.id,
        query.stream,
        model.count,
        "ok",
        pdf=density.pdf(np.array(query.pdf)).tolist() if query.pdf else [],
        cdf=marginal.cdf(np.array(query.cdf)).tolist(),
        quantile=marginal.quantile(np.array(query.quantile)).tolist(),
        interval=np.maximum(ends[1::2] - ends[::2], 0).tolist(),
    )
