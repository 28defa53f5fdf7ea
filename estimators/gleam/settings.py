"""What a user may choose about a density estimator, and the limits on its input."""

import math
from functools import lru_cache
from operator import methodcaller
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec
from msgspec import Meta

# Squared distances times counts must stay finite in a float64.
MAX_MAGNITUDE = 1e100
MAX_DIMENSIONS = 256
# A full covariance per cell costs the square of this; wider input goes through PCA.
MAX_COMPONENTS = 16
DEFAULT_COMPONENTS = 8
# Fading at this rate is worth 46,000 equal values, enough to calibrate a rate of 1 in 1,000.
DEFAULT_HALF_LIFE = 16_000
SHORTEST_MEMORY = 16
MAX_REGIONS = 100

Estimator = Literal["default", "paper"]
Base = Literal["cluster", "gaussian", "epanechnikov"]
Bounds = tuple[float | None, float | None]

_FORGETTING = ("window", "half_life", "window_seconds", "half_life_seconds")
_TUNABLE = ("outlier_rate", "learn_outliers", "forget")
_PAPER_ONLY = {"base": "cluster", "max_regions": 10, "split_regions": False}
_Count = Annotated[int, Meta(ge=SHORTEST_MEMORY, le=10**15)]
_Seconds = Annotated[float, Meta(ge=1e-3, le=1e15)]


class GleamSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The settings of a density estimator."""

    estimator: Annotated[
        Estimator, Meta(description="The default estimator, or GLEAM as published.")
    ] = "default"
    window: Annotated[
        _Count | None, Meta(description="Remember only this many of the latest values.")
    ] = None
    half_life: Annotated[
        _Count | None, Meta(description="Halve a value's weight after this many later values.")
    ] = None
    window_seconds: Annotated[
        _Seconds | None, Meta(description="Remember only this many seconds of event time.")
    ] = None
    half_life_seconds: Annotated[
        _Seconds | None,
        Meta(description="Halve a value's weight after this many seconds of event time."),
    ] = None
    forget: Annotated[
        bool,
        Meta(
            description=f"With no window or half-life, jobs use a half-life of "
            f"{DEFAULT_HALF_LIFE:,} values. False remembers everything."
        ),
    ] = True
    bounds: Annotated[
        Bounds | None,
        Meta(description="The lowest and highest possible value; null leaves a side open."),
    ] = None
    outlier_rate: Annotated[
        float,
        Meta(gt=0, lt=1, description="The share of normal values to flag: the p-value threshold."),
    ] = 0.001
    learn_outliers: Annotated[
        bool, Meta(description="Whether values flagged as outliers are learnt too.")
    ] = True
    components: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_COMPONENTS)] | None,
        Meta(
            description=f"Estimate the density of this many principal components. Input of "
            f"over {MAX_COMPONENTS} dimensions gets {DEFAULT_COMPONENTS} unless told otherwise."
        ),
    ] = None
    base: Annotated[
        Base, Meta(description="Paper only: Cluster Kernels, or a sample with this kernel.")
    ] = "cluster"
    max_regions: Annotated[
        int,
        Meta(ge=1, le=MAX_REGIONS, description="Paper only: the most local regions seeded (Qmax)."),
    ] = 10
    split_regions: Annotated[
        bool, Meta(description="Paper only: try to split the widest region before regularizing.")
    ] = False

    def __post_init__(self) -> None:
        # msgspec holds fields to their annotations only when it decodes.
        for name, default in _DEFAULTS:
            if (value := getattr(self, name)) is not default:
                check = _checked_once if isinstance(value, int | float | str) else _checked
                msgspec.structs.force_setattr(self, name, check(name, value))
        for name, default in _PAPER_ONLY.items():
            if self.estimator != "paper" and getattr(self, name) != default:
                raise ValueError(f"{name} applies only to the paper estimator")
        if self.bounds is not None:
            self._check_bounds(*self.bounds)
        chosen = self._chosen_forgetting()
        if len(chosen) > 1:
            raise ValueError(f"choose one way to forget, not {' and '.join(chosen)}")
        if chosen and not self.forget:
            raise ValueError(f"{chosen[0]} forgets, but forget is false: remove one of them")

    def forgetting(self) -> "GleamSettings":
        """These settings, with the jobs' default half-life if they name no way to forget."""
        if self._chosen_forgetting() or not self.forget:
            return self
        return msgspec.structs.replace(self, half_life=DEFAULT_HALF_LIFE)

    def fixed(self) -> dict[str, Any]:
        """The fields that shape an estimator's state, and so cannot change under it."""
        return {
            name: getattr(self, name) for name in self.__struct_fields__ if name not in _TUNABLE
        }

    def _chosen_forgetting(self) -> list[str]:
        return [name for name in _FORGETTING if getattr(self, name) is not None]

    def _check_bounds(self, low: float | None, high: float | None) -> None:
        low, high = None if low == -math.inf else low, None if high == math.inf else high
        if any(bound is not None and not abs(bound) <= MAX_MAGNITUDE for bound in (low, high)):
            raise ValueError(f"bounds must be within ±{MAX_MAGNITUDE:g}; null leaves a side open")
        if low is not None and high is not None and not low < high:
            raise ValueError(f"bounds must rise, but {low} is not below {high}")
        if self.components is not None:
            raise ValueError("bounds cannot be combined with components")
        msgspec.structs.force_setattr(self, "bounds", (low, high))


_DEFAULTS = tuple(
    zip(GleamSettings.__struct_fields__, GleamSettings.__struct_defaults__, strict=True)
)


def _checked(name: str, value: Any) -> Any:
    """The value as its field's type, with numpy's numbers as Python's."""
    kind = GleamSettings.__annotations__[name]
    if get_origin(choices := get_args(kind)[0]) is Literal and value not in get_args(choices):
        raise ValueError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}")
    try:
        return msgspec.convert(msgspec.to_builtins(value, enc_hook=methodcaller("tolist")), kind)
    except (msgspec.ValidationError, AttributeError) as error:
        raise ValueError(f"{name} cannot be {value!r}. {error}") from None


# Settings are checked each time a stream's state is opened.
_checked_once = lru_cache(maxsize=256, typed=True)(_checked)
