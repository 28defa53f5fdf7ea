"""The calls of a Confluent schema registry's REST API that Densiflow needs."""

import json
import ssl
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from densiflow.schemas.errors import UserError
from densiflow.schemas.inputs import SchemaRegistry
from densiflow.schemas.sections import read_text

_SCHEMA_NOT_FOUND = 40403
_TIMEOUT_SECONDS = 5


class _Trusting(HTTPAdapter):
    """Trusts certificates given as text, since a worker may not have the client's files."""

    def __init__(self, authorities: str | None) -> None:
        self._authorities = authorities
        super().__init__(max_retries=Retry(2, backoff_factor=0.3, allowed_methods=None))

    def init_poolmanager(self, *args: Any, **kwargs: Any) -> None:
        if self._authorities:
            kwargs["ssl_context"] = ssl.create_default_context(cadata=self._authorities)
        super().init_poolmanager(*args, **kwargs)


class Registry:
    """Reads its secrets when it is made, so that it can travel to the workers."""

    def __init__(self, settings: SchemaRegistry) -> None:
        self._url = settings.url.rstrip("/")
        password = settings.password.read() if settings.password else ""
        self._login = (settings.username, password) if settings.username else None
        self._authorities = read_text(settings.ca_file) if settings.ca_file else None

    def check(self) -> None:
        self._call("GET", "/schemas/types")

    def schema(self, schema_id: int) -> dict[str, Any] | None:
        """The schema's entry, or None if the registry itself says that it has none."""
        return self._call("GET", f"/schemas/ids/{schema_id}") or None

    def version(self, subject: str, version: int) -> dict[str, Any]:
        subject = requests.utils.quote(subject, safe="")  # type: ignore[attr-defined]
        return dict(self._call("GET", f"/subjects/{subject}/versions/{version}"))

    def register(self, topic: str, schema: dict[str, Any]) -> int:
        body = {"schema": json.dumps(schema)}
        return int(self._call("POST", f"/subjects/{topic}-value/versions", body)["id"])

    def _call(self, method: str, path: str, body: Any = None) -> Any:
        """An outage raises, which restarts the job: it is never taken for bad data."""
        try:
            with requests.Session() as session:
                session.mount(self._url, _Trusting(self._authorities))
                response = session.request(
                    method, self._url + path, json=body, auth=self._login, timeout=_TIMEOUT_SECONDS
                )
            if response.ok:
                return response.json()
            if response.status_code == 404 and response.json()["error_code"] == _SCHEMA_NOT_FOUND:
                return None
            cause = f"HTTP {response.status_code} {response.reason}"
        except (requests.RequestException, KeyError) as error:
            cause = type(error).__name__
        raise UserError(
            f"The schema registry at {self._url} failed on {method} {path} ({cause}). "
            "Check that it is up, and the job file's `schema_registry`."
        )
