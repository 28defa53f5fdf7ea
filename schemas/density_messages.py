"""The density job's messages."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from densiflow.schemas.fields import Id, Readiness, Time
from densiflow.schemas.limits import MAX_QUERY_POINTS, MAX_TEXT_LENGTH

Point = Annotated[float | list[float], Meta(description="A list in several dimensions.")]


class Score(Struct, gc=False):
    """One value's density, from the values before it. The results are null while warming up."""

    id: Id
    stream: str
    time: Time
    value: Point
    density: float | None
    p_value: Annotated[float | None, Meta(description="Mass of all points that are no denser.")]
    outlier: bool | None
    mode: Annotated[float | list[float] | None, Meta(description="The nearest mode.")]
    side: Annotated[str | None, Meta(description="Where the value lies against the modes.")]
    status: Readiness
    schema_version: Literal[1] = 1


class Region(Struct):
    """A local region: a share of the mass with a bandwidth of its own."""

    weight: float
    centre: float
    radius: float
    bandwidth: float


class Quantile(Struct):
    q: float
    value: float


class Marginal(Struct):
    """The density along one dimension."""

    name: str
    x: list[float]
    density: list[float]
    regions: list[Region]
    modes: list[float]
    quantiles: list[Quantile]


class Snapshot(Struct):
    """A stream's density after its `count`th value, which is the record `id`."""

    id: Id
    stream: str
    time: Time
    count: int
    dimensions: list[Marginal]
    schema_version: Literal[1] = 1


_Points = Meta(max_length=MAX_QUERY_POINTS)
_Text = Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)]


class Query(Struct, forbid_unknown_fields=True):
    """Questions to one stream's live density. All but `pdf` are along `dimension`."""

    stream: _Text
    id: _Text | Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None
    pdf: Annotated[list[Point], _Points] = []
    cdf: Annotated[list[float], _Points] = []
    quantile: Annotated[list[Annotated[float, Meta(gt=0, lt=1)]], _Points] = []
    interval: Annotated[list[tuple[float, float]], _Points] = []
    dimension: Annotated[int, Meta(ge=0)] = 0
    schema_version: Literal[1] = 1


class Answer(Struct):
    """One result for each point of a query, in its order; null unless the status is `ok`."""

    id: Id
    stream: str
    count: Annotated[int, Meta(description="Values that the stream has had.")]
    status: Literal["ok", "warming_up", "unknown_stream"]
    pdf: list[float] | None = None
    cdf: list[float] | None = None
    quantile: list[float] | None = None
    interval: list[float] | None = None
    schema_version: Literal[1] = 1
