"""The classify job's file."""

from typing import Annotated, Any

from msgspec import Meta, field, structs

from densiflow.estimators.fusion.settings import MAX_FEATURES, FusionSettings
from densiflow.schemas.base_job import BaseJob, Outputs
from densiflow.schemas.inputs import Input, KeyedInput
from densiflow.schemas.mapping import Mapping
from densiflow.schemas.sections import FieldPath, Section, Topic, refuse_repeats, under


class Source(KeyedInput, frozen=True, kw_only=True):
    label: FieldPath


class Features(Section, frozen=True, kw_only=True):
    numeric: list[FieldPath] = []
    categorical: list[FieldPath] = []

    def __post_init__(self) -> None:
        if not 1 <= len(self.names) <= MAX_FEATURES:
            raise ValueError(f"name 1 to {MAX_FEATURES} features, not {len(self.names)}")
        refuse_repeats(self.names, "feature")

    @property
    def names(self) -> list[str]:
        return self.numeric + self.categorical


class Waiting(Section, frozen=True, kw_only=True):
    """How long the classify job holds records back."""

    order_seconds: Annotated[
        float, Meta(ge=0.2, le=3600, description="For a quiet partition, to keep time order.")
    ] = 2
    order_rows: Annotated[
        int, Meta(ge=0, description="The most records that a shard holds for time order.")
    ] = 500_000
    model_seconds: Annotated[float, Meta(ge=0, le=1e9, description="For a pair's first model.")] = (
        60
    )
    model_rows: Annotated[
        int, Meta(ge=0, description="The most target records that wait for a pair's first model.")
    ] = 10_000


class ClassifyOutputs(Outputs, frozen=True, kw_only=True):
    predictions: Topic
    events: Topic | None = None
    weighted: Topic | None = None


class ClassifyJob(BaseJob, frozen=True, kw_only=True, tag="classify"):
    """Labels a target topic from a labeled, biased source topic."""

    source: Source
    target: KeyedInput
    features: Features
    output: ClassifyOutputs
    model: FusionSettings = field(default_factory=FusionSettings)
    wait: Waiting = field(default_factory=Waiting)

    def __post_init__(self) -> None:
        self._check(self.inputs, self.output)
        if (self.source.key is None) != (self.target.key is None):
            raise ValueError("give `key` for both `source` and `target`, or for neither")
        if self.source.label in self.features.names:
            raise ValueError(f"the label {self.source.label!r} cannot be a feature too")

    @property
    def inputs(self) -> dict[str, Input]:
        return {"source": self.source, "target": self.target}

    def mappings(self) -> dict[str, Mapping]:
        return {
            name: Mapping(
                numeric=self.features.numeric,
                categorical=self.features.categorical,
                label=self.source.label if side is self.source else None,
                key=side.key,
                time=side.time,
                id=side.id,
            )
            for name, side in {"source": self.source, "target": self.target}.items()
        }

    def fixed(self) -> dict[str, Any]:
        """What stored state depends on."""
        return (
            {
                "job": self.kind,
                "shards": self.shards,
                "source.key": self.source.fixed_key,
                "source.label": self.source.label,
            }
            | under("features", structs.asdict(self.features))
            | under("model", self.model.fixed())
        )
