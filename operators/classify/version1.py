"""Upgrades what the first release stored for the classify job."""

from typing import Any

import numpy as np

from densiflow.estimators.stored import as_array


def chunks(old: dict[str, Any]) -> dict[str, Any]:
    fields = "number", "rows", "first", "last"
    return old | {"held": [dict(zip(fields, chunk, strict=True)) for chunk in old["held"]]}


def waiting_clock(old: bytes) -> float:
    return float(old)


def journal_entry(old: dict[str, Any]) -> dict[str, Any]:
    return old | {"retracted": np.zeros(len(as_array(old["labels"])), bool)}
