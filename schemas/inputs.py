"""A job file's inputs: which topics, in what format, and where their fields are."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from densiflow.schemas.sections import FieldPath, Secret, Section, Topic, refuse_repeats

InputFormat = Literal["json", "avro", "protobuf", "json_schema"]
OutputFormat = Literal["json", "avro"]
Fields = FieldPath | Annotated[list[FieldPath], Meta(min_length=1, max_length=16)]

_NOT_IN_JAVA = re.compile(r"\(\?P|\{,")


class SchemaRegistry(Section, frozen=True, kw_only=True):
    url: Annotated[
        str, Meta(pattern=r"^https?://[^@]+$", description="Without a user name or password.")
    ]
    username: str | None = None
    password: Secret | None = None
    ca_file: str | None = None


class Input(Section, frozen=True, kw_only=True):
    topic: Topic | Annotated[list[Topic], Meta(min_length=1)] | None = None
    topic_pattern: Annotated[
        Annotated[str, Meta(min_length=1)] | None,
        Meta(description="A regular expression for whole topic names, in place of `topic`."),
    ] = None
    format: InputFormat = "json"

    def __post_init__(self) -> None:
        if (self.topic is None) == (self.topic_pattern is None):
            raise ValueError("give exactly one of `topic` and `topic_pattern`")
        try:
            re.compile(self.topic_pattern or "")
        except re.error as error:
            raise ValueError(f"`topic_pattern` is not a regular expression: {error}") from None
        if _NOT_IN_JAVA.search(self.topic_pattern or ""):
            raise ValueError("`topic_pattern` must also suit Java, which has no (?P or {,n}")

    @property
    def topics(self) -> list[str]:
        """Those given by name."""
        return as_list(self.topic)

    @property
    def title(self) -> str:
        """What messages call this input."""
        return self.topic_pattern or ", ".join(self.topics)

    @property
    def needs_registry(self) -> bool:
        return self.format != "json"

    def reads(self, topic: str) -> bool:
        if self.topic_pattern is None:
            return topic in self.topics
        return bool(re.fullmatch(self.topic_pattern, topic))


class KeyedInput(Input, frozen=True, kw_only=True):
    key: Annotated[
        Fields | None, Meta(description="The field or fields that name the record's stream.")
    ] = None
    id: Annotated[
        FieldPath | None, Meta(description="The record's id. Unset: topic:partition:offset.")
    ] = None
    time: Annotated[
        FieldPath | None,
        Meta(description="ISO text or an epoch number. Unset: the Kafka timestamp."),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        refuse_repeats(as_list(self.key), "key")

    @property
    def fixed_key(self) -> str | list[str] | None:
        """`key: host` and `key: [host]` name the same streams."""
        fields = as_list(self.key)
        return fields[0] if len(fields) == 1 else fields or None


def as_list(names: str | list[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else names or []
