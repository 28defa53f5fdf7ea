"""The fields that messages of both jobs have."""

from typing import Annotated, Literal

from msgspec import Meta

Id = Annotated[
    str | int,
    Meta(description="`topic:partition:offset`, a file's row number, or the field named by `id`."),
]
Time = Annotated[int | None, Meta(description="Milliseconds since 1970 UTC; null if unknown.")]
Readiness = Literal["ok", "warming_up"]
