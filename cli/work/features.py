"""Tells a table's features from its ids, times and other columns that would mislead a model."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from densiflow.cli.work.summary import Summary, listed
from densiflow.estimators.fusion.settings import MAX_CLASSES, MAX_FEATURES
from densiflow.schemas import cells
from densiflow.schemas.classify_job import Features
from densiflow.schemas.errors import UserError
from densiflow.schemas.times import from_epoch
from densiflow.tables.table import Table

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid))$|[a-z](Id|ID)$")
# These name an id only if its values hardly repeat.
_NUMBERING = re.compile(
    r"^(index|idx|row|row name|column1|unnamed: 0|#|__index_level_0__)$"
    r"|(^|[\W_])(key|no|nr|number)\.?$",
    re.I,
)
_TIME_NAME = re.compile(r"(time(stamp)?|date|(^|[\W_])(ts|at|epoch))([\W_](m?s|ns|us))?$", re.I)
# An item of a list, as in Prometheus's pairs of a time and a value, has no name to go by.
_ITEM = re.compile(r"\.\d$")
# As seconds, the year 2001; a smaller number named "time" is rather a duration.
_EPOCH = 1e9
# The day numbers of the years 1995 to 2050.
_SPREADSHEET_DAYS = (35_000, 55_000)
# Fewer values than this may all differ by chance.
_TELLING = 20
# Shares of a column's values that differ.
_NEARLY_ALL = 0.9
_MANY = 0.3
_WHY_NOT = {"time": "a time", "nested": "a list", "empty": "empty"}


@dataclass(frozen=True)
class Choices:
    """What the user said of the columns."""

    only: list[str] = field(default_factory=list)
    numeric: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)


@dataclass
class Found:
    numeric: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """Each other column, with the reason."""

    def features(self, table: Table) -> Features:
        count = len(self.numeric) + len(self.categorical)
        if not count:
            raise UserError(
                f"{table.name} has no column to learn from: {'; '.join(self.reasons())}. "
                "--numeric COL or --categorical COL makes one a feature."
            )
        if count > MAX_FEATURES:
            raise UserError(
                f"{table.name} has {count:,} features, and the limit is {MAX_FEATURES:,}. "
                "Choose with --feature COL or --ignore COL."
            )
        return Features(numeric=self.numeric, categorical=self.categorical)

    def reasons(self) -> list[str]:
        names = defaultdict(list)
        for name, reason in self.left_out.items():
            names[reason].append(name)
        return [f"{listed(group)} ({reason})" for reason, group in names.items()]

    def describe(self, summary: Summary) -> None:
        for kind, names in (("numeric", self.numeric), ("categorical", self.categorical)):
            if names:
                summary.add("Features", f"{len(names)} {kind}: {listed(names)}")
        if self.left_out:
            summary.add("Left out", "; ".join(self.reasons()))


def find_features(
    table: Table, choices: Choices, roles: dict[str, str], target: Table | None = None
) -> Found:
    """In the table's order. `roles` has the columns with another use, such as the label."""
    only, numeric, categorical, ignore = (
        set(map(table.require, names))
        for names in (choices.only, choices.numeric, choices.categorical, choices.ignore)
    )
    chosen = only | numeric | categorical
    if clash := sorted(chosen & (set(roles) | ignore) | numeric & categorical):
        raise UserError(f"The column {clash[0]!r} is given two uses. Choose one.")
    found = Found()
    for name in dict.fromkeys([*table.names, *sorted(chosen)]):
        if name in chosen:
            reason = None
        elif name in roles:
            reason = roles[name]
        elif only or name in ignore:
            reason = "as asked"
        elif target and target.find(name) is None:
            reason = "not in the target"
        else:
            reason = _why_not(table, name)
        if reason:
            found.left_out[name] = reason
        elif name in numeric or (name not in categorical and table.kind(name) == "number"):
            found.numeric.append(name)
        else:
            found.categorical.append(name)
    return found


def check_label(table: Table, name: str) -> None:
    labels = table.values(name, table.head)
    if (count := len(set(map(str, labels)) - {"None"})) > MAX_CLASSES:
        raise UserError(
            f"The label {name!r} has {count:,} different values in the first rows of "
            f"{table.name}, and the limit is {MAX_CLASSES} classes. Is it the class?"
        )


def _why_not(table: Table, name: str) -> str | None:
    kind, sample = table.kind(name), table.sample(name)
    if kind in _WHY_NOT:
        return _WHY_NOT[kind]
    variety = len(set(sample)) / len(sample)
    if name.lower() == "id" or (variety > _MANY and _ID_NAME.search(name)):
        return "an id"
    unique = variety >= _NEARLY_ALL and len(sample) >= _TELLING
    if kind != "number":
        return "an id or free text" if unique else None
    values = _numbers(table, name)[: len(sample)]
    if not len(values):
        return None
    are_days = _SPREADSHEET_DAYS[0] < values.min() and values.max() < _SPREADSHEET_DAYS[1]
    if _TIME_NAME.search(name) and (are_days or np.median(values) > _EPOCH):
        return "a time"
    if _ITEM.search(name) and _are_recent_times(values):
        return "a time"
    if unique and (values == np.round(values)).all():
        if _NUMBERING.search(name):
            return "an id"
        if (np.diff(np.sort(values)) == 1).all():
            return "a row counter"
    return None


def _are_recent_times(values: Any) -> bool:
    """In seconds or milliseconds, from 2001 to 2033, and mostly rising."""
    seconds = from_epoch(values) / 1000
    rising = (np.diff(values, prepend=0) > 0).mean() > 0.5
    return bool(rising and ((seconds > _EPOCH) & (seconds < 2 * _EPOCH)).all())


def _numbers(table: Table, name: str) -> Any:
    """Those of the first rows."""
    column = table.numbers(name, table.head, {}, strict=False)
    values = cells.numbers(column, name, {}, largest=np.inf, required=False)
    return np.delete(values, [*table.head.problems, *np.flatnonzero(np.isnan(values))])
