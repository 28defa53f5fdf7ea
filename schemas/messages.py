"""Every message that Densiflow reads or writes. Files and topics hold the same ones."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from densiflow.schemas.classify_messages import Event, Prediction, Weighted
from densiflow.schemas.density_messages import Alert, Answer, Query, Score, Snapshot
from densiflow.schemas.fields import Id

__all__ = [
    "OUTPUTS",
    "Alert",
    "Answer",
    "DeadLetter",
    "Event",
    "Message",
    "Prediction",
    "Query",
    "Score",
    "Snapshot",
    "Weighted",
]


class DeadLetter(Struct):
    """A record that was refused. It has touched no model."""

    id: Id
    topic: Annotated[str, Meta(description="The topic, or the file's name.")]
    partition: int
    offset: Annotated[int, Meta(description="The offset, or the file's row number.")]
    reason: str
    length: Annotated[int, Meta(description="Bytes in the whole record.")]
    payload: Annotated[bytes | None, Meta(description="Its first 64 KB; null for a tombstone.")]
    schema_version: Literal[1] = 1


Message = Score | Alert | Snapshot | Answer | Prediction | Event | Weighted | DeadLetter

# Each key of a job file's `output` section, with the message that its topic holds.
OUTPUTS: dict[str, type[Message]] = {
    "scores": Score,
    "alerts": Alert,
    "snapshots": Snapshot,
    "answers": Answer,
    "predictions": Prediction,
    "events": Event,
    "weighted": Weighted,
    "dead_letters": DeadLetter,
}
