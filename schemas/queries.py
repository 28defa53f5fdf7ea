"""Checks a density query."""

import msgspec
import numpy as np

from densiflow.estimators.gleam.settings import MAX_MAGNITUDE
from densiflow.schemas.codecs.json import Document
from densiflow.schemas.messages import Query


def read_query(document: Document, record: str, dimensions: int, marginals: int) -> Query:
    """Raises ValueError with the reason for a query that cannot be answered."""
    try:
        query = msgspec.convert(document, Query)
        f"{query.stream}{query.id}".encode()
    except (msgspec.ValidationError, UnicodeError, OverflowError) as error:
        raise ValueError(f"the record is not a query: {error}") from None
    if query.dimension >= marginals:
        raise ValueError(f"field 'dimension' must be below {marginals}")
    points = [point if isinstance(point, list) else [point] for point in query.pdf]
    if any(len(point) != dimensions for point in points):
        raise ValueError(f"each point in field 'pdf' needs {dimensions} number(s)")
    for name, numbers in {"pdf": points, "cdf": query.cdf, "interval": query.interval}.items():
        if not np.all(np.abs(np.array(numbers)) <= MAX_MAGNITUDE):
            raise ValueError(f"field {name!r} needs finite numbers within {MAX_MAGNITUDE:g}")
    if any(low > high for low, high in query.interval):
        raise ValueError("each pair in field 'interval' must be [low, high]")
    query.pdf = [point[0] if dimensions == 1 else point for point in points]
    query.id = record if query.id is None else query.id
    return query
