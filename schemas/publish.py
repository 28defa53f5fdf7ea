"""Writes the published JSON Schemas and Avro schemas: `python -m densiflow.schemas.publish`."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec

from densiflow.schemas.codecs.avro import avro_schema
from densiflow.schemas.job import Job
from densiflow.schemas.messages import OUTPUTS, Query

FOLDER = Path(__file__).parent


def published() -> dict[str, str]:
    """Each file's name and text."""
    files = {"job.schema.json": _json_schema(Job)}
    for message in (Query, *OUTPUTS.values()):
        name = re.sub(r"(?<=.)([A-Z])", r"_\1", message.__name__).lower()
        files[f"{name}.schema.json"] = _json_schema(message)
        files[f"{name}.avsc"] = avro_schema(message)
    return {name: json.dumps(schema, indent=2) + "\n" for name, schema in files.items()}


def _json_schema(model: Any) -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(model)}


if __name__ == "__main__":
    for file_name, text in published().items():
        (FOLDER / file_name).write_text(text, encoding="utf-8")
