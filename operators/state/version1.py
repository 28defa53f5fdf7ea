"""Upgrades a shard's values from version 1 to 2."""

from typing import Any


def header(old: dict[str, Any]) -> dict[str, Any]:
    """The sweep's timer gains a name. A classify job's ticks had none, and are planned anew."""
    next_sweep = old.pop("next_sweep")
    return old | {"timers": {} if next_sweep is None else {"sweep": next_sweep}}


def last_seen(digits: bytes) -> dict[str, Any]:
    return {"sweep": int(digits)}


def page(entries: bytes) -> dict[str, Any]:
    return {"entries": entries}
