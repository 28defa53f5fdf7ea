"""A Confluent schema registry. An outage raises `UserError`, and is never taken for bad data."""

import json
import logging
import re
from collections.abc import Callable
from functools import cached_property
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

from densiflow.schemas.errors import UserError
from densiflow.schemas.inputs import SchemaRegistry
from densiflow.schemas.sections import read_text

T = TypeVar("T")

# The registry's own codes for no such subject, version or schema, and for one that it cannot parse.
_NO_SUCH_SCHEMA = (40401, 40402, 40403, 42201)
_NO_SUCH_PATH = 404
# HTTP statuses: not for this user or on this server, and a schema that it will not take.
_NOT_OFFERED = (403, 404)
_REFUSED = (409, 422)
# As in `:.staging:orders-value`. A reference with none is in that of the schema that makes it.
_CONTEXT = re.compile(r":\.[^:]*:")
_CLIENT = {"timeout": 5, "max.retries": 2, "retries.wait.ms": 300}
_MOST_REASON_CHARACTERS = 1000


class Registered(NamedTuple):
    kind: str
    """AVRO, PROTOBUF or JSON."""
    text: str
    """For Protobuf, the file's descriptor in base64."""
    references: dict[str, str]
    """The text of all that it refers to, each after those that it needs itself."""


class NoSchemaError(ValueError):
    """The registry answered, and has no such schema."""


class Registry:
    """Reads its secrets when it is made, so that it can travel to the workers."""

    def __init__(self, settings: SchemaRegistry) -> None:
        self._url = settings.url.rstrip("/")
        password = settings.password.read() if settings.password else ""
        self._login = f"{settings.username}:{password}" if settings.username else None
        self._authorities = read_text(settings.ca_file) if settings.ca_file else None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_client"}

    def check(self) -> None:
        self._call("list its schema types", lambda client: client.get_schema_types())

    def register(self, topic: str, schema: dict[str, Any]) -> int:
        from confluent_kafka.schema_registry import Schema

        subject, avro = f"{topic}-value", Schema(json.dumps(schema), "AVRO")
        return int(self._call(f"register {subject}", lambda c: c.register_schema(subject, avro)))

    def schema(self, schema_id: int | UUID, topic: str | None) -> Registered:
        """The topic's subject tells the registry which context to look in, and who may read."""
        subject = topic and f"{topic}-value"
        schema = self._by_id(schema_id, subject, None)
        # Some registries refuse this form for other kinds of schema.
        form = "serialized" if schema.schema_type == "PROTOBUF" else None
        if form:
            schema = self._by_id(schema_id, subject, form)
        if schema.references and isinstance(schema_id, int):
            subject = self._holder(schema_id, subject)
        references: dict[str, str] = {}
        self._resolve(schema, subject or "", form, references, set())
        return Registered(schema.schema_type or "AVRO", schema.schema_str, references)

    def _by_id(self, schema_id: int | UUID, subject: str | None, form: str | None) -> Any:
        what = f"schema with the id {schema_id}"
        if isinstance(schema_id, UUID):
            return self._find(
                what, lambda c: c.get_schema_by_guid(str(schema_id), form), is_recent=True
            )
        if schema_id < 0:
            raise NoSchemaError(f"the registry has no {what}")
        return self._find(what, lambda c: c.get_schema(schema_id, subject, form))

    def _holder(self, schema_id: int, subject: str | None) -> str | None:
        """A subject that has the schema, with its context. The client drops it from the schema."""
        purpose = f"list the subjects of the schema with the id {schema_id}"
        try:
            found = self._call(purpose, lambda c: c.get_schema_versions(schema_id, subject, True))
        except UserError as error:
            if _status(error.__cause__) not in _NOT_OFFERED:
                raise
            return subject
        return found[0].subject if found else subject

    def _resolve(
        self, schema: Any, parent: str, form: str | None, found: dict[str, str], seen: set[str]
    ) -> None:
        for reference in schema.references or []:
            if reference.name not in seen:
                seen.add(reference.name)
                subject = reference.subject
                if (context := _CONTEXT.match(parent)) and not _CONTEXT.match(subject):
                    subject = context[0] + subject
                referred = self._version(subject, reference.version, form)
                self._resolve(referred, subject, form, found, seen)
                found[reference.name] = referred.schema_str

    def _version(self, subject: str, version: int, form: str | None) -> Any:
        """A schema may still refer to a version that was soft-deleted."""
        what = f"version {version} of {subject!r}, which the record's schema refers to"
        return self._find(what, lambda c: c.get_version(subject, version, True, form).schema)

    def _find(self, what: str, request: Callable[[Any], T], is_recent: bool = False) -> T:
        """`is_recent` is for a call that older registries do not have."""
        try:
            return self._call(f"give the {what}", request)
        except UserError as error:
            code = getattr(error.__cause__, "error_code", None)
            if is_recent and code == _NO_SUCH_PATH:
                self.check()  # If that passes, the URL is right.
            elif code not in _NO_SUCH_SCHEMA:
                raise
            raise NoSchemaError(f"the registry has no {what}") from None

    def _call(self, purpose: str, request: Callable[[Any], T]) -> T:
        try:
            self._client.clear_caches()  # They would give a schema in the form first asked for.
            return request(self._client)
        except Exception as error:  # The client passes on those of HTTP, TLS and JSON.
            reason = " ".join(str(error).split())[:_MOST_REASON_CHARACTERS] or type(error).__name__
            refused = _status(error) in _REFUSED
            fix = (
                "Give that output another topic, or change the subject's settings."
                if refused
                else "Check that it is up, and the job file's `schema_registry`."
            )
            message = f"The schema registry at {self._url} did not {purpose}: {reason}. {fix}"
            raise UserError(message) from error

    @cached_property
    def _client(self) -> Any:
        from confluent_kafka.schema_registry import SchemaRegistryClient

        logging.getLogger("httpx2").setLevel(logging.WARNING)  # It logs every request.
        settings: dict[str, Any] = {"url": self._url, **_CLIENT}
        if self._login:
            settings["basic.auth.user.info"] = self._login
        if not self._authorities:
            return SchemaRegistryClient(settings)
        # The client takes only a path, and a worker may not have the submitter's files.
        with NamedTemporaryFile("w", suffix=".pem") as authorities:
            authorities.write(self._authorities)
            authorities.flush()
            return SchemaRegistryClient(settings | {"ssl.ca.location": authorities.name})


def _status(error: BaseException | None) -> int | None:
    return getattr(error, "http_status_code", None)
