"""Only the named fields of JSON records, which is several times quicker than whole documents."""

from collections.abc import Callable
from functools import cache, partial
from operator import attrgetter
from typing import Any

import msgspec

from densiflow.schemas.cells import Problems
from densiflow.schemas.codecs.json import decode_json, decode_plain
from densiflow.schemas.mapping import pluck


def json_columns(
    payloads: list[Any], paths: list[str], problems: Problems
) -> Callable[[str], list[Any]]:
    """For each of `paths`, what `pluck` would find in the documents of `decode_json`."""
    layout = _layout(tuple(paths))
    if layout is None:
        return partial(pluck, decode_json(payloads, problems))
    records, others = decode_plain(payloads, layout.decode, layout.blank)
    refused: Problems = {}
    documents = decode_json([payloads[row] for row in others], refused)
    for index, reason in refused.items():
        problems.setdefault(others[index], reason)

    def column(path: str) -> list[Any]:
        values = list(map(layout.getters[path], records))
        for row, value in zip(others, pluck(documents, path), strict=True):
            values[row] = value
        return values

    return column


class _Layout:
    """Nested structs with a field for each path. A record that lacks a nested field does not fit
    them, since its path may instead name a list's item or a key with dots in it."""

    def __init__(self, paths: tuple[str, ...]) -> None:
        self.getters: dict[str, Callable[[Any], Any]] = {}
        self.blank = self._blank(paths, "", "")
        self.decode = msgspec.json.Decoder(type(self.blank)).decode

    def _blank(self, paths: tuple[str, ...], prefix: str, attributes: str) -> Any:
        inside = (path.removeprefix(prefix) for path in paths if path.startswith(prefix))
        names = dict.fromkeys(path.partition(".")[0] for path in inside)
        spelled = {f"field{index}": name for index, name in enumerate(names)}
        fields: list[Any] = []
        values: dict[str, Any] = {}
        for field, name in spelled.items():
            if prefix + name in paths:
                self.getters[prefix + name] = attrgetter(attributes + field)
                values[field] = None
                fields.append((field, Any) if prefix else (field, Any, None))
            else:
                values[field] = self._blank(paths, f"{prefix}{name}.", f"{attributes}{field}.")
                fields.append((field, type(values[field])))
        return msgspec.defstruct("Fields", fields, rename=spelled, kw_only=True, gc=False)(**values)


@cache
def _layout(paths: tuple[str, ...]) -> _Layout | None:
    """None if one path lies within another, or has a name that JSON must escape."""
    try:
        layout = _Layout(paths)
    except ValueError:
        return None
    return layout if layout.getters.keys() == set(paths) else None
