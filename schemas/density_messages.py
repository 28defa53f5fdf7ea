"""The density job's messages."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from densiflow.schemas.fields import Id, Readiness, Time
from densiflow.schemas.limits import LATEST_MS, MAX_QUERY_POINTS, MAX_TEXT_LENGTH

Point = Annotated[float | list[float], Meta(description="A list in several dimensions.")]
_Expected = Annotated[
    float | list[float] | None,
    Meta(description="The forecast from the stream's past and the time; of a counter, its rate."),
]
_Edge = Annotated[float | list[float] | None, Meta(description="An end of the expected range.")]
_AtFault = Annotated[
    str | None, Meta(description="In several dimensions, the field that is furthest off.")
]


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
    expected: _Expected = None
    low: _Edge = None
    high: _Edge = None
    dimension: _AtFault = None
    rate: Annotated[
        float | list[float] | None,
        Meta(description="Of a counter, the rise per second, which is what was scored."),
    ] = None
    schema_version: Literal[1] = 1


class MovedQuantile(Struct):
    """Where the quantile `q` of the latest values lies, and where it used to."""

    q: float
    value: float
    expected: float


class Alert(Struct):
    """An incident opens or closes. `id` and `time` are those of the record that decided it."""

    id: Annotated[str | int | None, Meta(description="As a score's; null if no record decided.")]
    stream: str
    time: Time
    state: Literal["open", "closed"]
    kind: Literal["spike", "departure", "distribution", "frozen", "silence"]
    incident: Annotated[str, Meta(description="The same on an incident's two messages.")]
    started: Time
    severity: Annotated[
        float, Meta(description="1 at the threshold, and more when worse. On closing, the worst.")
    ]
    value: Annotated[
        float | list[float] | None,
        Meta(description="What was seen; of a counter, its rate. Null for silence."),
    ]
    expected: _Expected
    low: _Edge = None
    high: _Edge = None
    side: Literal["low", "high"] | None = None
    dimension: _AtFault = None
    quantiles: Annotated[
        list[MovedQuantile], Meta(description="Those that a changed distribution has moved.")
    ] = []
    ending: Annotated[
        Literal["recovered", "new_normal", "expired"] | None,
        Meta(description="Why it closed: it is over, it is accepted, or the stream is forgotten."),
    ] = None
    count: Annotated[int, Meta(description="Values that the stream has had.")] = 0
    started_count: Annotated[int, Meta(description="The same, when the incident started.")] = 0
    summary: Annotated[str, Meta(description="All of this in a sentence.")] = ""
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


class Season(Struct):
    """The expected value over a day from midnight, or a week from Monday, in even steps."""

    name: str
    period: Literal["day", "week"]
    time_zone: str
    expected: list[float]


class Snapshot(Struct):
    """A stream's density after its `count`th value, which is the record `id`."""

    id: Id
    stream: str
    time: Time
    count: int
    dimensions: list[Marginal]
    seasons: Annotated[list[Season], Meta(description="Those that the stream has shown.")] = []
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
    expected_at: Annotated[
        list[Annotated[int, Meta(ge=0, le=LATEST_MS)]],
        Meta(max_length=MAX_QUERY_POINTS, description="Times, in milliseconds since 1970 UTC."),
    ] = []
    schema_version: Literal[1] = 1


class ExpectedRange(Struct):
    time: int
    expected: float | None
    low: float | None
    high: float | None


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
    expected_at: list[ExpectedRange] | None = None
    schema_version: Literal[1] = 1
