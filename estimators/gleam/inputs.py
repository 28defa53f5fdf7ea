"""Turns what a caller passes into checked float64 arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from densiflow.estimators.gleam.numerics import Floats, Mask, compiled
from densiflow.estimators.gleam.settings import MAX_DIMENSIONS, MAX_MAGNITUDE


def as_floats(x: ArrayLike, name: str, limit: float = MAX_MAGNITUDE) -> Floats:
    """A plain, writable array (numba compiles again for any other), each entry within `limit`."""
    try:
        array = np.asarray(x)
        if array.dtype != np.float64:
            array = _converted(array)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be numbers: {error}") from None
    if not array.flags.carray:
        array = array.copy()
    if (index := _first_beyond(array.ravel(), limit)) >= 0:
        wanted = "numbers" if limit == np.inf else f"finite and within ±{limit:g}"
        raise ValueError(f"{name} must be {wanted}, but entry {index} is {array.flat[index]}")
    return array


def as_values(x: ArrayLike, dimensions: int) -> Floats:
    """Values to learn: (n,) in one dimension, else (n, d). `dimensions` is 0 until known."""
    values = as_floats(x, "values")
    if values.ndim == 2 and values.shape[1] == 1:
        values = values.ravel()
    if values.ndim not in (1, 2):
        raise ValueError(f"values must have shape (n,) or (n, d), not {values.shape}")
    found = 1 if values.ndim == 1 else values.shape[1]
    if not 1 <= found <= MAX_DIMENSIONS:
        raise ValueError(f"values must have 1 to {MAX_DIMENSIONS} dimensions, not {found}")
    if dimensions and found != dimensions and len(values):
        raise ValueError(f"this estimator has {dimensions} dimensions, but the values have {found}")
    return values


def as_points(x: ArrayLike) -> Floats:
    """Places at which to query a density in one dimension. A single column counts as a list."""
    points = as_floats(x, "points", np.inf)
    return points.ravel() if points.ndim == 2 and points.shape[1] == 1 else points


def as_times(times: ArrayLike | None, count: int) -> Floats:
    """Event times in seconds, one per value."""
    if times is None:
        raise ValueError("this estimator forgets by event time: pass times, in seconds")
    stamps = np.asarray(times)
    if stamps.dtype.kind == "M":
        stamps = (stamps - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    seconds = as_floats(stamps, "times")
    if seconds.shape != (count,):
        raise ValueError(f"times must have shape ({count},), one per value, not {seconds.shape}")
    return seconds


def within(values: Floats, bounds: tuple[float, float]) -> Mask:
    """Which values, or which whole rows, lie within the bounds."""
    low, high = bounds
    inside: Mask = (values >= low) & (values <= high)
    return inside if values.ndim == 1 else np.asarray(inside.all(axis=1))


def _converted(array: NDArray[Any]) -> Floats:
    if array.dtype.kind not in "iufOUS":
        raise TypeError(f"{array.dtype} is not a numeric type")
    if array.dtype.kind == "O" and any(isinstance(entry, bool) for entry in array.flat):
        raise TypeError("bool is not a numeric type")
    return array.astype(np.float64)


@compiled
def _first_beyond(entries: Floats, limit: float) -> int:
    """The index of the first entry that is NaN or larger than `limit`, or -1."""
    within = 0
    for i in range(len(entries)):  # No early exit, so that the usual case uses SIMD.
        within += abs(entries[i]) <= limit
    if within < len(entries):
        for i in range(len(entries)):
            if not abs(entries[i]) <= limit:
                return i
    return -1
