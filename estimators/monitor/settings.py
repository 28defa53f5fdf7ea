"""What a user may choose about a monitor and its alerts."""

from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from msgspec import Meta

from densiflow.estimators.gleam.settings import MAX_MAGNITUDE, GleamSettings

Side = Literal["both", "high", "low"]


class AlertSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """When an incident opens and closes. A stream with no times counts a minute a value."""

    false_alarm_every: Annotated[
        int,
        Meta(ge=100, le=10**15, description="At most one alert in this many healthy values."),
    ] = 100_000
    side: Annotated[
        Side, Meta(description="Alert only on values above, or only below, the expected one.")
    ] = "both"
    min_seconds: Annotated[
        float, Meta(ge=0, le=1e15, description="Alert only once an incident has lasted this long.")
    ] = 0.0
    min_size: Annotated[
        float,
        Meta(ge=0, le=MAX_MAGNITUDE, description="Alert only this far from the expected value."),
    ] = 0.0
    accept_after_seconds: Annotated[
        float,
        Meta(gt=0, le=1e15, description="An incident that lasts this long is the new normal."),
    ] = 86_400.0


class MonitorSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """All of a monitor's settings."""

    model: GleamSettings = msgspec.field(default_factory=GleamSettings)
    forecast: Annotated[
        bool,
        Meta(description="False scores each value by the density of all values, as `Gleam` does."),
    ] = True
    time_zone: Annotated[
        str, Meta(description="The zone of the streams' days and weeks, such as Europe/Berlin.")
    ] = "UTC"
    alerts: AlertSettings = msgspec.field(default_factory=AlertSettings)

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "model", self.model.forgetting())
        try:
            ZoneInfo(self.time_zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(
                f"time_zone must be a name such as Europe/Berlin, not {self.time_zone!r}"
            ) from None

    @classmethod
    def of(cls, **settings: Any) -> "MonitorSettings":
        """From the fields of `GleamSettings` and `AlertSettings`, `forecast` and `time_zone`."""
        model, alerts = GleamSettings.__struct_fields__, AlertSettings.__struct_fields__
        own = ("forecast", "time_zone")
        if unknown := settings.keys() - {*model, *alerts, *own}:
            known = ", ".join((*own, *alerts, *model))
            raise TypeError(f"unknown setting {min(unknown)!r}; the settings are {known}")

        def chosen(names: tuple[str, ...]) -> dict[str, Any]:
            return {name: settings[name] for name in names if name in settings}

        fields = chosen(own) | {"alerts": chosen(alerts), "model": GleamSettings(**chosen(model))}
        try:
            return msgspec.convert(msgspec.to_builtins(fields, enc_hook=_as_python), cls)
        except msgspec.ValidationError as error:
            raise ValueError(str(error)) from None

    @property
    def forecasts(self) -> bool:
        """Whether scores are given the stream's past and the time. The paper's never are."""
        return self.forecast and self.model.estimator != "paper"


def _as_python(number: Any) -> Any:
    if not hasattr(number, "tolist"):
        raise ValueError(f"no setting can be {number!r}")
    return number.tolist()
