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


class Reason(Struct, gc=False):
    """A feature that drove a prediction."""

    feature: str
    effect: Annotated[float, Meta(description="The log odds that its value adds to the label.")]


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
    reasons: Annotated[
        list[Reason] | None, Meta(description="The strongest first; null unless asked for.")
    ] = None


class MeasuredClass(Struct):
    label: Label
    rows: Annotated[int, Meta(description="Records whose true label is this one.")]
    precision: float | None
    recall: float | None
    average_precision: Annotated[float | None, Meta(description="Only from files.")] = None


class Measured(Struct):
    """What was predicted at the time, held against the true labels."""

    rows: int
    accuracy: float
    classes: list[MeasuredClass]


class LabelCounts(Struct):
    """What became of the labels by id. Each is in exactly one of the first six counts."""

    joined: Annotated[int, Meta(description="The first label of its record.")] = 0
    repeated: Annotated[int, Meta(description="The same label again, which is ignored.")] = 0
    changed: Annotated[int, Meta(description="Another label for the same record.")] = 0
    too_late: Annotated[int, Meta(description="After its record's time: a dead letter.")] = 0
    refused: Annotated[
        int, Meta(description="Its record never came, or it is one class too many: a dead letter.")
    ] = 0
    waiting: Annotated[int, Meta(description="Its record has not come yet.")] = 0
    early: Annotated[int, Meta(description="Of those joined, the ones that had to wait.")] = 0
    held_records: Annotated[int, Meta(description="Records that can still get a label.")] = 0
    unlabeled_records: Annotated[
        int, Meta(description="Records that got no label in time, and so `otherwise`, if set.")
    ] = 0


class Health(Struct):
    """How well a classifier is doing. A figure is null until there are rows to measure it on."""

    effective_sample_size: float | None
    source_accuracy: float | None
    recall: list[ClassShare]
    estimated_target_accuracy: float | None
    features: list[FeatureComparison]
    weight_histogram: Histogram
    accuracy_low: Annotated[float | None, Meta(description="The estimate's range.")] = None
    accuracy_high: float | None = None
    uncovered_share: Annotated[
        float | None, Meta(description="Of the target's rows, those unlike any in the source.")
    ] = None
    class_mix: Annotated[
        list[ClassShare], Meta(description="Each class's estimated share of the target.")
    ] = []
    mix_basis: Annotated[
        Literal["source", "estimated", "given", "unsettled"] | None,
        Meta(description="The class mix that the probabilities go by."),
    ] = None
    threshold: Annotated[
        float | None, Meta(description="The probability from which the positive class is given.")
    ] = None
    measured: Annotated[Measured | None, Meta(description="Null without true labels.")] = None
    labels: Annotated[LabelCounts | None, Meta(description="Only with labels by id.")] = None
    warnings: Annotated[list[str], Meta(description="Reasons for doubt, in words.")] = []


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
    categories: Annotated[list[str], Meta(description="Those that the source never showed.")] = []


class Weighted(Struct):
    """A source record with its density ratio on arrival, for training elsewhere."""

    id: Id
    stream: str
    time: Time
    label: Label
    weight: float
    features: dict[str, float | str | None]
    schema_version: Literal[1] = 1
