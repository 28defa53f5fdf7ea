"""The decimals and times that Kafka Connect's converter marks in a JSON Schema.

As in Confluent's own reader by default, records are not validated against their schema.
"""

import json
from typing import Any

from densiflow.schemas.codecs.logical import Conversion, connect_conversion, of_fields, of_items
from densiflow.schemas.codecs.registry import Registered
from densiflow.schemas.mapping import pluck_within


def json_schema_conversion(registered: Registered) -> Conversion | None:
    files = {name: json.loads(text) for name, text in registered.references.items()}
    files[""] = json.loads(registered.text)
    followed: dict[tuple[str, str], Conversion | None] = {}

    def follow(reference: str, file: str) -> Conversion | None:
        name, _, pointer = reference.partition("#")
        place = name or file, pointer
        if place not in followed:
            followed[place] = None  # A type within itself is converted at its first level.
            (target,) = pluck_within([files.get(place[0])], pointer.split("/")[1:])
            followed[place] = conversion(target, place[0])
        return followed[place]

    def conversion(schema: Any, file: str) -> Conversion | None:
        if not isinstance(schema, dict):
            return None
        if named := connect_conversion(schema.get("title"), schema.get("connect.parameters")):
            return named
        if isinstance(reference := schema.get("$ref"), str):
            return follow(reference, file)
        if isinstance(properties := schema.get("properties"), dict):
            return of_fields({name: conversion(inner, file) for name, inner in properties.items()})
        for option in schema.get("oneOf") or []:  # An optional field is one of null and its type.
            if convert := conversion(option, file):
                return convert
        return of_items(conversion(schema.get("items") or schema.get("additionalProperties"), file))

    return conversion(files[""], "")
