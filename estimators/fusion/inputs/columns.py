"""A user's lists, arrays and data frames to one checked matrix of raw values."""

import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from densiflow.estimators.fusion.arrays import Floats
from densiflow.estimators.fusion.rows import Rows
from densiflow.estimators.fusion.settings import MAX_FEATURES, MAX_MAGNITUDE

_SHOWN_CHARACTERS = 60


class Columns(Struct, frozen=True):
    """The features' names. A matrix of values holds the numbers, then the categories' codes."""

    numeric: list[str]
    categorical: list[str]
    given_order: list[str]
    """The order of the columns in input that has no names."""

    def __post_init__(self) -> None:
        names = self.names
        if not 1 <= len(names) <= MAX_FEATURES:
            raise ValueError(f"there are {len(names)} features; 1 to {MAX_FEATURES} are possible")
        if repeated := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(f"features are named twice: {', '.join(repeated)}")

    @property
    def names(self) -> list[str]:
        return self.numeric + self.categorical

    @classmethod
    def of(cls, X: Any) -> "Columns":
        """Read the features off the first input: a column that holds text is categorical."""
        if isinstance(X, Rows):
            split = X.numbers.shape[-1]
            names = _positional_names(split + X.categories.shape[-1])
            return cls(names[:split], names[split:], names)
        table = _by_name(X, None)
        text = [name for name, column in table.items() if _is_categorical(column)]
        return cls([name for name in table if name not in text], text, list(table))

    def read(self, X: Any) -> tuple[Floats, dict[int, str]]:
        """The values of X, and the name of each category code among them."""
        numbers, categories = X if isinstance(X, Rows) else self._rows(X)
        expected = (len(numbers), len(self.numeric)), (len(numbers), len(self.categorical))
        if (numbers.shape, categories.shape) != expected:
            raise ValueError(
                f"expected numbers and categories of shapes {expected}, "
                f"got {numbers.shape, categories.shape}"
            )
        values = np.empty((len(numbers), len(self.given_order)))
        values[:, : len(self.numeric)] = numbers
        if np.count_nonzero(wild := np.abs(numbers) > MAX_MAGNITUDE):
            row, column = np.argwhere(wild)[0]
            raise ValueError(
                f"feature {self.numeric[column]} is {numbers[row, column]} in row {row}; "
                f"a number must be within ±{MAX_MAGNITUDE:g}, or NaN if it is missing"
            )
        names: dict[int, str] = {}
        for index, column in enumerate(categories.T, start=len(self.numeric)):
            values[:, index] = _category_codes(column.tolist(), names)
        return values, names

    def _rows(self, X: Any) -> Rows:
        if isinstance(X, np.ndarray) and X.dtype.kind in "fiub" and not self.categorical:
            _check_shape(X, len(self.numeric))
            return Rows(X.astype(np.float64, copy=False), np.empty((len(X), 0), dtype=object))
        table = _by_name(X, self.given_order)
        count = len(table[self.given_order[0]])
        numbers = np.empty((count, len(self.numeric)))
        categories = np.empty((count, len(self.categorical)), dtype=object)
        for index, name in enumerate(self.numeric):
            numbers[:, index] = _numbers(table[name], name)
        for index, name in enumerate(self.categorical):
            categories[:, index] = [None if _is_missing(v) else str(v) for v in table[name]]
        return Rows(numbers, categories)


def _positional_names(count: int) -> list[str]:
    return [f"x{index}" for index in range(count)]


def _check_shape(X: NDArray[Any], width: int | None) -> None:
    if X.ndim != 2 or width not in (None, X.shape[1]):
        raise ValueError(
            f"X must have shape (rows, {width or 'features'}), with rows of equal length; "
            f"it has shape {X.shape}"
        )


def _by_name(X: Any, names: list[str] | None) -> dict[str, Any]:
    """The columns of a data frame, a list of dicts, or rows without names."""
    if hasattr(X, "columns"):
        table = {str(name): X[name] for name in X.columns}
        if len(table) < len(X.columns):
            raise ValueError("X has two columns of the same name")
        if absent := [name for name in names or () if name not in table]:
            raise ValueError(f"X lacks {', '.join(absent)}; it has {', '.join(table)}")
        return table
    if isinstance(X, list | tuple) and all(isinstance(row, Mapping) for row in X):
        records = [{str(name): value for name, value in row.items()} for row in X]
        names = names or list(dict.fromkeys(name for row in records for name in row))
        return {name: [row.get(name) for row in records] for name in names}
    matrix = X if isinstance(X, np.ndarray) else np.array(X, dtype=object)
    _check_shape(matrix, len(names) if names else None)
    return dict(zip(names or _positional_names(matrix.shape[1]), matrix.T, strict=True))


def _holds_numbers(column: Any) -> bool:
    return isinstance(dtype := getattr(column, "dtype", None), np.dtype) and dtype.kind in "fiub"


def _is_categorical(column: Any) -> bool:
    if str(getattr(column, "dtype", "")) in ("category", "string"):
        return True
    return not _holds_numbers(column) and any(isinstance(value, str) for value in column)


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _numbers(column: Any, name: str) -> Floats:
    if _holds_numbers(column):
        return np.asarray(column, dtype=np.float64)
    try:
        return np.array([np.nan if _is_missing(value) else float(value) for value in column])
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"feature {name} must hold numbers: {error}") from None


def _category_codes(column: Iterable[str | None], names: dict[int, str]) -> list[float]:
    """A category's code is a hash of its text, so no table grows with the categories seen."""
    codes: dict[str | None, float] = {None: np.nan}
    for text in set(column):
        if isinstance(text, str):
            data = text.encode(errors="backslashreplace")
            codes[text] = code = zlib.crc32(data)
            names[code] = data.decode()[:_SHOWN_CHARACTERS]
        elif text is not None:
            raise ValueError(f"a category must be text or None, not {text!r}")
    return [codes[text] for text in column]
