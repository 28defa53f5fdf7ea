"""What a replay returns. Events and statuses hold plain Python values; every float is finite."""

from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import Struct

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Label = str | int | bool
EventKind = Literal["target_shift", "source_shift", "label_drift", "retrain"]
MixBasis = Literal["source", "estimated", "given", "unsettled"]
StatusWarning = Literal["one_class", "unsettled_mix", "unknown_positive"]


class Event(Struct, frozen=True):
    """A drift or a retraining, which took effect after row `row` of the call that reports it."""

    row: int
    kind: EventKind
    evidence: dict[str, float]
    features: list[str]
    """The features that moved, the strongest first."""
    categories: list[str] = []
    """A category of that feature which the source has not shown."""


class Reason(Struct, frozen=True):
    feature: str
    effect: float
    """The log odds that its value adds to the label given, over a typical value."""


class Histogram(Struct, frozen=True):
    edges: list[float]
    counts: list[int]


class FeatureComparison(Struct, frozen=True):
    """One feature's shares per bin (`edges`) or per category (`categories`), in both windows."""

    name: str
    edges: list[float] | None
    categories: list[str] | None
    source: list[float]
    weighted: list[float]
    target: list[float]


class Status(Struct, frozen=True):
    """The model's health. A figure is None until there are rows to measure it on."""

    row: int
    effective_sample_size: float | None
    """How many equally weighted rows the weighted source window is worth."""
    source_accuracy: float | None
    """On recent source rows, each predicted before it was learned."""
    recall: list[tuple[Label, float]]
    estimated_target_accuracy: float | None
    features: list[FeatureComparison]
    weight_histogram: Histogram
    accuracy_range: tuple[float, float] | None = None
    """Where the target's accuracy most likely lies. It widens with the uncovered share."""
    uncovered_share: float | None = None
    """Of recent target rows, those that lie where the source has next to none."""
    class_mix: list[tuple[Label, float]] = []
    """Each class's share of the target."""
    source_mix: list[tuple[Label, float]] = []
    mix_basis: MixBasis = "source"
    """Whose mix the probabilities follow. If unsettled, the source's: the streams differ, but the
    data cannot tell how much of that is their mix."""
    threshold: float | None = None
    """The least probability at which a row is labeled positive, if the settings ask for one."""
    warnings: list[StatusWarning] = []

    @property
    def kind(self) -> Literal["status"]:
        return "status"


class Replay(NamedTuple):
    """The answers to one run of interleaved source and target rows."""

    labels: list[Label | None]
    """One per target row; None before the first model."""
    probabilities: "NDArray[np.float64]"
    """Target rows by `classes`; NaN before the first model."""
    classes: list[Label]
    known_classes: "NDArray[np.int64]"
    """Per target row, how many of `classes` had been seen when it came."""
    weights: "NDArray[np.float64]"
    """Per source row, its density ratio on arrival; 1 before the first model."""
    events: list[Event]
    statuses: list[Status]
    reasons: list[list[Reason]] | None = None
    """Per target row, the strongest first; None unless the settings ask for them."""
