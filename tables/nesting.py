"""Finds the list of rows inside JSON documents, and gives each row its parents' fields."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

from densiflow.schemas.codecs.json import Document
from densiflow.schemas.errors import UserError
from densiflow.schemas.mapping import paths_in, pluck
from densiflow.tables.batch import find

# The names that lead to a list. Lists on the way are gone through too.
Route = tuple[str, ...]

# For `--rows`: the outermost objects are the rows.
OUTERMOST = "."
# The most items, fields and lists that are looked at.
_SAMPLE = 100
# A list of up to this many items may be a field of a row. A longer one is not copied to each row.
SHORT_LIST = 16


def rows_in(node: Any, route: Route, above: Document) -> Iterator[Any]:
    """Lists of plain values that lie side by side, as times and values may, make rows together."""
    if isinstance(node, list):
        for item in node:
            yield from rows_in(item, route, above)
    elif not isinstance(node, dict):
        yield node
    elif not route or not isinstance(inner := node.get(route[0]), list | dict):
        yield _merged(above, node)
    elif route[1:] or isinstance(inner, dict) or any(isinstance(item, dict) for item in inner[:9]):
        others = {name: value for name, value in node.items() if name != route[0]}
        yield from rows_in(inner, route[1:], _merged(above, _brief(others)))
    else:
        names = _side_by_side(node, route[0])
        above = _merged(above, _brief(node))
        for items in zip(*(node[name] for name in names), strict=True):
            yield above | dict(zip(names, items, strict=True))


def find_route(
    name: str, sample: list[Any], wanted: list[str], told: str | None, is_lines: bool
) -> Route:
    """The list that has the most of the `wanted` columns. `sample` holds the first documents."""
    lists = list(dict.fromkeys(_routes(sample, ())))[:_SAMPLE]
    routes = {".".join(route) or OUTERMOST: route for route in [(), *lists]}
    if told is not None:
        if (found := find(told, list(routes))) is None:
            raise UserError(f"{name} has no list {told!r}. Give {_options(list(routes.values()))}.")
        return routes[found]
    rows = {
        route: [row for row in islice(rows_in(sample, route, {}), _SAMPLE) if type(row) is dict]
        for route in routes.values()
    }
    found_in = {route: _count_found(rows[route], wanted) for route in rows}
    best = [route for route in rows if found_in[route] == max(found_in.values())]

    def is_enough(route: Route) -> bool:
        """Whether these are rows in their own right, whatever lists they hold."""
        if not route and len(rows[()]) == 1:  # One document, or a file of one short record.
            return is_lines and all(len(others) <= SHORT_LIST for others in rows.values())
        inherited = (_number_paths(rows[other]) for other in rows if _is_above(other, route))
        return (is_lines and not route) or bool(_number_paths(rows[route]).difference(*inherited))

    best = [r for r in best if not any(_is_above(other, r) and is_enough(other) for other in best)]
    best = [r for r in best if not any(_is_above(r, other) for other in best)]
    # Lists side by side give the same rows.
    best = list({json.dumps(rows[route], sort_keys=True): route for route in best[::-1]}.values())
    if len(best) > 1:
        raise UserError(f"{name} holds several lists of rows. Give {_options(best[::-1])}.")
    return best[0]


def _routes(node: Any, route: Route) -> Iterator[Route]:
    if isinstance(node, dict):
        for name, value in islice(node.items(), _SAMPLE):
            if isinstance(value, list) and value and _may_be_rows(node, name):
                yield (*route, name)
            yield from _routes(value, (*route, name))
    elif isinstance(node, list):
        for item in node[:_SAMPLE]:
            yield from _routes(item, route)


def _may_be_rows(node: Document, name: str) -> bool:
    items, lists = node[name], _side_by_side(node, name)
    has_numbers = any(type(node[other][0]) in (int, float) for other in lists)
    is_series = has_numbers and (len(lists) > 1 or len(items) > SHORT_LIST)
    return is_series or isinstance(items[0], dict | list)


def _side_by_side(node: Document, name: str) -> list[str]:
    """The lists as long as this one. A list of lists or objects stands alone."""
    plain = [
        other
        for other, items in node.items()
        if isinstance(items, list) and items and not isinstance(items[0], dict | list)
    ]
    return [n for n in plain if len(node[n]) == len(node[name])] if name in plain else [name]


def _merged(above: Document, fields: Document) -> Document:
    """A parent's field that the row has too becomes `parent.NAME`."""
    hidden = {f"parent.{name}": above[name] for name in above.keys() & fields.keys()}
    return above | hidden | fields


def _brief(fields: Document) -> Document:
    return {
        name: _brief(value) if isinstance(value, dict) else value
        for name, value in fields.items()
        if not isinstance(value, list) or len(value) <= SHORT_LIST
    }


def _count_found(rows: list[Document], wanted: list[str]) -> int:
    names = paths_in(rows)
    paths = (find(part, names) or part for name in wanted for part in {name, *name.split("+")})
    return sum(any(isinstance(v, str | int | float) for v in pluck(rows, path)) for path in paths)


def _number_paths(rows: list[Document]) -> set[str]:
    return {p for p in paths_in(rows) if any(type(v) in (int, float) for v in pluck(rows, p))}


def _is_above(route: Route, other: Route) -> bool:
    return route != other and other[: len(route)] == route


def _options(routes: list[Route]) -> str:
    return " or ".join(f"--rows {'.'.join(route) or OUTERMOST}" for route in routes[:8])
