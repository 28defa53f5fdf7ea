"""A job file's `kafka` section."""

from typing import Annotated, Literal

from msgspec import Meta

from densiflow.schemas.sections import Secret, Section, Setting


class Sasl(Section, frozen=True, kw_only=True):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
    username: str
    password: Secret


class Tls(Section, frozen=True, kw_only=True):
    """PEM files. `tls: {}` trusts the system's authorities."""

    ca_file: str | None = None
    cert_file: str | None = None
    key_file: Annotated[str | None, Meta(description="An unencrypted PKCS#8 key.")] = None

    def __post_init__(self) -> None:
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("`cert_file` and `key_file` go together")


class Kafka(Section, frozen=True, kw_only=True):
    bootstrap_servers: Annotated[str, Meta(min_length=1)]
    sasl: Sasl | None = None
    tls: Tls | None = None
    properties: Annotated[
        dict[str, Setting | Secret], Meta(description="For the job's Java consumer and producer.")
    ] = {}
    command_properties: Annotated[
        dict[str, Setting | Secret],
        Meta(description="For librdkafka, which `check`, `feed`, `init` and `watch` use."),
    ] = {}
