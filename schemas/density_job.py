"""The density job's file."""

from typing import Annotated, Any

from msgspec import Meta, field

from densiflow.estimators.gleam.settings import (
    DEFAULT_COMPONENTS,
    MAX_COMPONENTS,
    MAX_DIMENSIONS,
    GleamSettings,
)
from densiflow.schemas.base_job import BaseJob, Outputs
from densiflow.schemas.inputs import Input, KeyedInput
from densiflow.schemas.mapping import Mapping
from densiflow.schemas.sections import FieldPath, Topic, refuse_repeats, under


class Values(KeyedInput, frozen=True, kw_only=True):
    value: Annotated[
        FieldPath | Annotated[list[FieldPath], Meta(min_length=1, max_length=MAX_DIMENSIONS)],
        Meta(description="The number to score, or one field per dimension."),
    ]

    @property
    def values(self) -> list[str]:
        return [self.value] if isinstance(self.value, str) else self.value


class DensityOutputs(Outputs, frozen=True, kw_only=True):
    scores: Topic
    snapshots: Topic | None = None
    answers: Topic | None = None


class DensityJob(BaseJob, frozen=True, kw_only=True, tag="density"):
    """Scores each value of each stream against the stream's live density."""

    input: Values
    output: DensityOutputs
    queries: Input | None = None
    model: GleamSettings = field(default_factory=GleamSettings)
    snapshot_every: Annotated[
        int, Meta(ge=100, description="Values between a stream's snapshots; fewer while young.")
    ] = 10_000

    def __post_init__(self) -> None:
        self._check(self.inputs, self.output)
        refuse_repeats(self.input.values, "value")
        principal_components(self.model, len(self.input.values))
        if self.queries and not self.output.answers:
            raise ValueError("`queries` needs a topic for `output.answers`")

    @property
    def inputs(self) -> dict[str, Input]:
        return {"input": self.input} | ({"queries": self.queries} if self.queries else {})

    def mappings(self) -> dict[str, Mapping]:
        source = self.input
        return {
            "input": Mapping(values=source.values, key=source.key, time=source.time, id=source.id)
        }

    def fixed(self) -> dict[str, Any]:
        """What stored state depends on."""
        return {
            "job": self.kind,
            "shards": self.shards,
            "input.key": self.input.fixed_key,
            "input.value": self.input.values,
        } | under("model", self.model.forgetting().fixed())


def principal_components(model: GleamSettings, dimensions: int) -> int | None:
    """How many the density is of, or None if it is of the values themselves."""
    if model.components and model.components > dimensions:
        raise ValueError(f"`components` cannot be above the {dimensions} value(s)")
    return model.components or (DEFAULT_COMPONENTS if dimensions > MAX_COMPONENTS else None)
