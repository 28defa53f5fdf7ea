"""A job file's `kafka` section."""

from typing import Annotated, Literal

from msgspec import Meta

from densiflow.schemas.sections import Secret, Section, Setting


class Sasl(Section, frozen=True, kw_only=True):
    """A user name and password, or for OAUTHBEARER a client's credentials."""

    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]
    username: str | None = None
    password: Secret | None = None
    token_url: Annotated[str, Meta(pattern=r"^https?://[^@\s,]+$")] | None = None
    client_id: str | None = None
    client_secret: Secret | None = None
    scope: str | None = None
    extensions: Annotated[
        dict[Annotated[str, Meta(pattern="^[A-Za-z]+$")], Annotated[str, Meta(pattern="^[^,]+$")]],
        Meta(description="Sent with the token, such as Confluent Cloud's logicalCluster."),
    ] = {}

    def __post_init__(self) -> None:
        if self.mechanism == "AWS_MSK_IAM":
            raise ValueError(
                "MSK's IAM login is not supported. Turn on the cluster's SCRAM or mutual TLS "
                "listener, which can run beside it, and use that"
            )
        with_token = self.mechanism == "OAUTHBEARER"
        needed = (
            ("token_url", "client_id", "client_secret") if with_token else ("username", "password")
        )
        allowed = ("mechanism", *needed, *("scope", "extensions") * with_token)
        for name in self.__struct_fields__:
            if name in needed and getattr(self, name) is None:
                raise ValueError(f"{self.mechanism} needs `{name}`")
            if name not in allowed and getattr(self, name):
                raise ValueError(f"{self.mechanism} takes no `{name}`")

    @property
    def secret(self) -> str:
        secret = self.password or self.client_secret
        return secret.read() if secret else ""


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
        Meta(description="For librdkafka, which the commands and the workers' audits use."),
    ] = {}
