"""A classifier's settings, which are also the job file's `model:` section, and its limits."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

MAX_FEATURES = 1000
MAX_CLASSES = 100
# Sums of squares of differences stay finite in float64.
MAX_MAGNITUDE = 1e100
# A sample of this many target rows tells `Fusion.fit` all that it can use.
TARGET_SAMPLE_ROWS = 20_000

_Window = Annotated[int, Meta(ge=100, le=20_000)]
_PAPER_WINDOW = 500
_DEFAULT_SOURCE_WINDOW = 2000
_Share = Annotated[float, Meta(gt=0, lt=1)]
_RULES = ("threshold", "miss_cost", "review_share")


class FusionSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How source rows are weighted and learned, and when drift is reported."""

    estimator: Annotated[
        Literal["default", "paper"],
        Meta(description="The recommended estimator, or FUSION as published."),
    ] = "default"
    seed: Annotated[int, Meta(ge=0, lt=2**32, description="Fixes every random choice.")] = 0
    weighting: Annotated[
        bool, Meta(description="Weight source rows by their density ratio to the target.")
    ] = True
    source_window: Annotated[
        _Window | None,
        Meta(
            description="Recent labeled rows kept, at most 20,000. Unset: 2,000, or 500 for the "
            "paper's estimator."
        ),
    ] = None
    target_window: Annotated[
        _Window | None, Meta(description="Unlabeled rows kept. Unset: 500.")
    ] = None
    ensemble_size: Annotated[
        int, Meta(ge=1, le=50, description="Members of the ensemble (the paper's L).")
    ] = 6
    false_alarm_every: Annotated[
        int,
        Meta(
            ge=1000,
            le=10**12,
            description="Records between false drift alarms, at least, on a stream that does "
            "not drift. Lower finds drift sooner. Default estimator only.",
        ),
    ] = 100_000
    tau: Annotated[
        float,
        Meta(gt=0, le=1e9, description="The drift score's threshold. Paper's estimator only."),
    ] = 5.0
    status_every: Annotated[
        int, Meta(ge=100, le=10**12, description="Records between status events.")
    ] = 5000
    memory_rows: Annotated[
        int,
        Meta(
            ge=1000,
            le=2_000_000,
            description="Labeled rows kept in the long memory, at about a byte a value. Default "
            "estimator only.",
        ),
    ] = 100_000
    positive: Annotated[
        str | int | bool | None,
        Meta(
            description="The label that threshold, miss_cost, review_share and positive_rate are "
            "about. Unset: the source's rarest."
        ),
    ] = None
    threshold: Annotated[
        _Share | None, Meta(description="Label a row positive from this probability up.")
    ] = None
    miss_cost: Annotated[
        Annotated[float, Meta(gt=0, le=1e9)] | None,
        Meta(description="Label so as to cost least, if a missed positive costs this many false."),
    ] = None
    review_share: Annotated[
        _Share | None,
        Meta(description="Label positive this share of the target, such as 0.01 for the top 1%."),
    ] = None
    class_mix: Annotated[
        Literal["estimate", "source"],
        Meta(
            description="Estimate the target's mix of classes and correct for it, or take it to "
            "be the source's. The paper's estimator never estimates."
        ),
    ] = "estimate"
    positive_rate: Annotated[
        _Share | None, Meta(description="The positives' share of the target, if it is known.")
    ] = None
    reasons: Annotated[
        int,
        Meta(
            ge=0,
            le=20,
            description="Name up to this many features that drove each label. It costs one more "
            "prediction per feature.",
        ),
    ] = 0

    def __post_init__(self) -> None:
        # msgspec checks bounds only when it decodes, so a direct call is held to them here.
        for field, default in zip(self.__struct_fields__, self.__struct_defaults__, strict=True):
            if (value := getattr(self, field)) is default:
                continue
            try:
                msgspec.convert(value, self.__annotations__[field])
            except msgspec.ValidationError as error:
                raise ValueError(f"{field} is {value!r}: {error}") from None
        if len(rules := [rule for rule in _RULES if getattr(self, rule) is not None]) > 1:
            raise ValueError(f"{' and '.join(rules)} each decide the labels: set only one")

    @property
    def source_rows(self) -> int:
        """The source window's size."""
        usual = _PAPER_WINDOW if self.estimator == "paper" else _DEFAULT_SOURCE_WINDOW
        return self.source_window or usual

    @property
    def target_rows(self) -> int:
        """The target window's size."""
        return self.target_window or _PAPER_WINDOW

    @property
    def estimates_mix(self) -> bool:
        return self.class_mix == "estimate" and self.estimator == "default"

    def fixed(self) -> dict[str, Any]:
        """The settings that cannot change under stored state."""
        return {
            "estimator": self.estimator,
            "seed": self.seed,
            "source_window": self.source_rows,
            "target_window": self.target_rows,
            "ensemble_size": self.ensemble_size,
        }
