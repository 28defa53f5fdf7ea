"""Finds every stored format, and describes its layout without the names of its classes.

`python -m tests.kit.layouts NAME...` writes the lock of each named format's present version to
`tests/layouts`. A release moves those to `tests/layouts/released`, where they never change.
"""

import importlib
import json
import sys
from collections import defaultdict
from dataclasses import is_dataclass
from enum import EnumType
from pathlib import Path
from types import UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

import msgspec
import numpy as np

from densiflow.estimators.stored import Format, Shape, annotated_dtype

ROOT = Path(__file__).parents[2]
UNRELEASED = ROOT / "tests" / "layouts"
RELEASED = UNRELEASED / "released"


def formats():
    """By the name of their lock. Two formats may share a name, as each job's blocks do."""
    found = defaultdict(dict)
    for marker in sorted(ROOT.glob("*/py.typed")):
        for path in sorted(marker.parent.rglob("*.py")):
            if "Format(" not in path.read_text():
                continue
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
            for value in vars(importlib.import_module(f"densiflow.{name}")).values():
                if isinstance(value, Format):
                    found[f"{value.name.replace(' ', '-')}-{value.version}.json"][id(value)] = value
    return {lock: list(same.values()) for lock, same in found.items()}


def lines(stored_as):
    """A line for each field, in an order that does not follow the code's."""
    return sorted({line for each in stored_as for line in _lines("$", each.layout, ())})


def _lines(path, annotation, within):
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Annotated:
        shapes = [extra.axes for extra in arguments[1:] if isinstance(extra, Shape)]
        for axes in shapes:
            yield f"{path}: shape {[axis if isinstance(axis, int) else 'any' for axis in axes]}"
        yield from _lines(path, arguments[0], within)
    elif origin in (Union, UnionType):
        for option in arguments:
            yield from _lines(path, option, within)
    elif origin is Literal:
        yield from (f"{path}: {value!r}" for value in arguments)
    elif origin is np.ndarray:
        yield f"{path}: array of {getattr(annotated_dtype(annotation), '__name__', 'any')}"
    elif annotation in within:
        yield f"{path}: as {len(within) - within.index(annotation)} level(s) above"
    elif hasattr(origin, "__struct_fields__"):
        config = origin.__struct_config__
        path += f"<{config.tag}>" if config.tag else ""
        yield f"{path}: struct"
        if config.omit_defaults:
            yield f"{path}: IMPLICIT, as it omits defaults"
        if config.tag == origin.__name__:
            yield f"{path}: IMPLICIT, as it is tagged by its class"
        for place, field in enumerate(msgspec.structs.fields(annotation)):
            if config.array_like:
                yield f"{path}.{field.encode_name}: IMPLICIT, as it is known by its place, {place}"
            yield from _lines(f"{path}.{field.encode_name}", field.type, (*within, annotation))
    else:
        yield f"{path}: {getattr(origin, '__name__', origin)}"
        if hasattr(origin, "_fields") or is_dataclass(origin) or isinstance(origin, EnumType):
            yield f"{path}: IMPLICIT, as only a Struct or a Literal can be locked"
        for place, argument in enumerate(arguments):
            yield from _lines(f"{path}[{place}]", argument, within)


def write_locks(names):
    found = formats()
    for name in names:
        locks = [lock for lock, (first, *_) in found.items() if first.name == name]
        if not locks:
            sys.exit(f"No format is named {name!r}. There are: {', '.join(found)}")
        lock = max(locks, key=lambda lock: found[lock][0].version)
        if (RELEASED / lock).exists():
            sys.exit(f"{lock} is released. Raise the version, and add an upgrade.")
        (UNRELEASED / lock).write_text(json.dumps(lines(found[lock]), indent=0) + "\n")


if __name__ == "__main__":
    write_locks(sys.argv[1:])
