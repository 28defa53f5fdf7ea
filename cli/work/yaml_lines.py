"""YAML a line at a time, with comments."""

import json
import re
from typing import Any

import msgspec

_PLAIN = re.compile(r"(?!(true|false|null|yes|no|on|off)$)[a-z_][\w.-]*", re.I | re.A)


def inline(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(inline, value))}]"
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def one_or_list(names: list[str]) -> str:
    return inline(names[0] if len(names) == 1 else names)


def line(setting: str, comment: str) -> str:
    return f"{setting:38}  # {''.join(c if c.isprintable() else ' ' for c in comment)}"


def block_list(key: str, names: list[str]) -> list[str]:
    return [f"  {key}:", *(f"    - {inline(name)}" for name in names)] if names else []


def section(key: str, section: Any) -> list[str]:
    settings = msgspec.to_builtins(section) or {}
    lines = [f"  {name}: {inline(value)}" for name, value in settings.items() if value]
    return [f"{key}:", *lines] if lines else []
