"""The classify job's messages."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from densiflow.estimators.fusion.results import (
    EventKind,
    FeatureComparison,
    Histogram,
    Label,
)
from densiflow.schemas.fields import Id, Readiness, Time


class ClassShare(Struct, gc=False):
    """A figure for one class. Labels keep their JSON type, so they cannot be an object's keys."""

    label: Label
    value: float


class Prediction(Struct, gc=False):
    """One target record's label. The results are null if no model came in time."""

    id: Id
    stream: str
    time: Time
    label: Label | None
    confidence: float | None
    probabilities: list[ClassShare] | None
    status: Readiness
    schema_version: Literal[1] = 1


class Health(Struct):
    """How well a classifier is doing. A figure is null until there are rows to measure it on."""

    effective_sample_size: float | None
    source_accuracy: float | None
    recall: list[ClassShare]
    estimated_target_accuracy: float | None
    features: list[FeatureComparison]
    weight_histogram: Histogram


class Event(Struct):
    """A drift, a retraining or a periodic status, at the record `id`."""

    id: Id
    stream: str
    time: Time
    count: Annotated[int, Meta(description="Records that the pair has had, on both topics.")]
    kind: Literal[EventKind, "status"]
    evidence: dict[str, float] = {}
    features: Annotated[list[str], Meta(description="The features that moved.")] = []
    health: Annotated[Health | None, Meta(description="Only in a status.")] = None
    schema_version: Literal[1] = 1


class Weighted(Struct):
    """A source record with its density ratio on arrival, for training elsewhere."""

    id: Id
    stream: str
    time: Time
    label: Label
    weight: float
    features: dict[str, float | str | None]
    schema_version: Literal[1] = 1
