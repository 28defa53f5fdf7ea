"""The density job's file."""

from typing import Annotated, Any

from msgspec import Meta, field

from densiflow.estimators.gleam.settings import (
    DEFAULT_COMPONENTS,
    MAX_COMPONENTS,
    MAX_DIMENSIONS,
    GleamSettings,
)
from densiflow.estimators.monitor.settings import AlertSettings, MonitorSettings
from densiflow.schemas.base_job import BaseJob, Outputs
from densiflow.schemas.inputs import Input, KeyedInput, as_list
from densiflow.schemas.mapping import Mapping
from densiflow.schemas.sections import FieldPath, Topic, refuse_repeats, under

# With `each`, the field is in the stream's name, and its one dimension is called this.
EACH_DIMENSION = "value"
_ValueFields = FieldPath | Annotated[list[FieldPath], Meta(min_length=1, max_length=MAX_DIMENSIONS)]


class Values(KeyedInput, frozen=True, kw_only=True):
    value: Annotated[
        _ValueFields | None, Meta(description="The number to score, or one field per dimension.")
    ] = None
    each: Annotated[
        _ValueFields | None,
        Meta(description="In place of `value`: fields that are scored as streams of their own."),
    ] = None
    one_stream: Annotated[
        bool, Meta(description="Ignore the Kafka key, such as an order's id, in naming streams.")
    ] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.value is None) == (self.each is None):
            raise ValueError("give exactly one of `value` and `each`")
        if self.one_stream and self.key:
            raise ValueError("`one_stream` cannot be combined with `key`")
        refuse_repeats(self.values, "value")

    @property
    def values(self) -> list[str]:
        """Every field that holds a number to score."""
        return as_list(self.value or self.each)

    @property
    def dimensions(self) -> list[str]:
        """The names of a stream's dimensions."""
        return as_list(self.value or EACH_DIMENSION)


class DensityOutputs(Outputs, frozen=True, kw_only=True):
    alerts: Topic | None = None
    scores: Topic | None = None
    snapshots: Topic | None = None
    answers: Topic | None = None

    def __post_init__(self) -> None:
        if not (self.alerts or self.scores):
            raise ValueError("give a topic for `alerts`, for `scores` or for both")


class Alerts(AlertSettings, frozen=True, kw_only=True):
    silence_seconds: Annotated[
        Annotated[float, Meta(gt=0, le=1e15)] | None,
        Meta(description="The shortest silence of a stream that alerts. Null: none does."),
    ] = 60.0


class DensityJob(BaseJob, frozen=True, kw_only=True, tag="density"):
    """Scores each value of each stream given the stream's past and the time, and alerts."""

    input: Values
    output: DensityOutputs
    queries: Input | None = None
    model: GleamSettings = field(default_factory=GleamSettings)
    forecast: Annotated[
        bool, Meta(description="False scores each value by the density of all values.")
    ] = True
    time_zone: Annotated[
        str, Meta(description="The zone of the streams' days and weeks, such as Europe/Berlin.")
    ] = "UTC"
    alerts: Alerts = field(default_factory=Alerts)
    snapshot_every: Annotated[
        int, Meta(ge=100, description="Values between a stream's snapshots; fewer while young.")
    ] = 10_000
    max_warming_streams: Annotated[
        int, Meta(ge=1, description="Past this many streams in warm-up, some are forgotten.")
    ] = 1_500_000

    def __post_init__(self) -> None:
        self._check(self.inputs, self.output)
        principal_components(self.monitor.model, len(self.input.dimensions))
        if self.queries and not self.output.answers:
            raise ValueError("`queries` needs a topic for `output.answers`")

    @property
    def monitor(self) -> MonitorSettings:
        alerts = {name: getattr(self.alerts, name) for name in AlertSettings.__struct_fields__}
        return MonitorSettings(
            model=self.model,
            forecast=self.forecast,
            time_zone=self.time_zone,
            alerts=AlertSettings(**alerts),
        )

    @property
    def inputs(self) -> dict[str, Input]:
        return {"input": self.input} | ({"queries": self.queries} if self.queries else {})

    def mappings(self) -> dict[str, Mapping]:
        source = self.input
        mapping = Mapping(
            values=as_list(source.value),
            each=as_list(source.each),
            key=source.key,
            time=source.time,
            id=source.id,
            one_stream=source.one_stream,
        )
        return {"input": mapping}

    def fixed(self) -> dict[str, Any]:
        """What stored state depends on."""
        return {
            "job": self.kind,
            "shards": self.shards,
            "input.key": self.input.fixed_key,
            "input.value": as_list(self.input.value),
        } | under("model", self.model.forgetting().fixed())


def principal_components(model: GleamSettings, dimensions: int) -> int | None:
    """How many the density is of, or None if it is of the values themselves."""
    if model.components and model.components > dimensions:
        raise ValueError(f"`components` cannot be above the {dimensions} value(s)")
    return model.components or (DEFAULT_COMPONENTS if dimensions > MAX_COMPONENTS else None)
