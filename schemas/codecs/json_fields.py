"""Only the named fields of JSON records, which is several times quicker than whole documents."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from operator import attrgetter
from typing import Any

import msgspec

from densiflow.schemas.cells import Problems
from densiflow.schemas.codecs import envelopes
from densiflow.schemas.codecs.json import Document, decode_json, decode_plain
from densiflow.schemas.codecs.logical import Conversion
from densiflow.schemas.codecs.reader import Fields, fields_of, rows_of

_NO_ENVELOPE = str | int | float | bool | list[Any]


@dataclass
class JsonReader:
    """`convert` is for the decimals and times that a registered schema names."""

    convert: Conversion | None = None
    format: str = "json"

    def documents(
        self, bodies: list[Any], paths: Sequence[str], problems: Problems
    ) -> list[Document]:
        documents = decode_json(bodies, problems)
        if self.convert:
            documents = [d if type(d := self.convert(old)) is dict else old for old in documents]
        return rows_of(documents, partial(envelopes.unwrap, paths=paths), problems)

    def fields(self, bodies: list[Any], paths: Sequence[str], problems: Problems) -> Fields:
        layout = _layout(tuple(paths))
        if layout is None or self.convert:
            return fields_of(self.documents(bodies, paths, problems))
        records, others = decode_plain(bodies, layout.decode, layout.blank)
        refused: Problems = {}
        of_others = fields_of(self.documents([bodies[row] for row in others], paths, refused))
        for index, reason in refused.items():
            problems.setdefault(others[index], reason)

        def column(path: str, as_time: bool = False) -> list[Any]:
            values = list(map(layout.getters[path], records))
            for row, value in zip(others, of_others(path, as_time), strict=True):
                values[row] = value
            return values

        return column


class _Layout:
    """Nested structs with a field for each path. A record that lacks a nested field does not fit
    them, since its path may instead name a list's item or a key with dots in it. Nor does an
    envelope."""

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
        if not prefix:
            spelled |= {f"mark_{name}": name for name in envelopes.MARKS}
            fields += [(f"mark_{name}", _NO_ENVELOPE, "") for name in envelopes.MARKS]
        return msgspec.defstruct("Fields", fields, rename=spelled, kw_only=True, gc=False)(**values)


@cache
def _layout(paths: tuple[str, ...]) -> _Layout | None:
    """None if one path lies within another, or has a name that JSON must escape or that marks
    an envelope."""
    try:
        layout = _Layout(paths)
    except ValueError:
        return None
    return layout if layout.getters.keys() == set(paths) else None
