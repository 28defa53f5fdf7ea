"""Scores by the density of the values themselves, from a table of a `Gleam`'s fit."""

import math

from densiflow.estimators.gleam.scores import AT, BETWEEN, HIGH, LOW
from densiflow.estimators.monitor.steps.records import Single, clip, reader_of, step


class Node:
    """Between nodes both logarithms are linear."""

    value: float
    log_density: Single
    log_p_value: Single


class Table:
    # Where the nodes are, and how many. With none, there is no fit yet.
    address: int
    size: int
    # So many more nodes follow those, whose values are the modes.
    modes: int
    # Beyond the nodes, the density falls with the square of the distance from here.
    centre: float
    # Above 0 for a constant, of which no distance says how rare another value is.
    least_p_value: float
    # All values beyond these are outliers.
    low: float
    high: float
    # The share of a step of the data that a repeated value's mass is drawn over.
    atom_share: float


_node = reader_of(Node)


@step
def score(table: Table, value: float) -> tuple[float, float]:
    """The density and the p-value."""
    index = _last_at_most(table, 0, table.size, value)
    left = _node(table.address, index)
    log_density, log_p_value = 1.0 * left.log_density, 1.0 * left.log_p_value
    if left.value <= value and index + 1 < table.size:
        right = _node(table.address, index + 1)
        share = (value - left.value) / (right.value - left.value)
        log_density += share * (right.log_density - log_density)
        log_p_value += share * (right.log_p_value - log_p_value)
    elif value != left.value:
        nearer = math.log((left.value - table.centre) / (value - table.centre))
        log_density, log_p_value = log_density + 2 * nearer, log_p_value + nearer
    return math.exp(log_density), clip(math.exp(log_p_value), table.least_p_value, 1.0)


@step
def nearest_mode(table: Table, value: float) -> tuple[float, int]:
    """The mode, and the side of the modes that the value is on."""
    index = _last_at_most(table, table.size, table.modes, value)
    mode = _node(table.address, index).value
    if value <= mode or index + 1 == table.size + table.modes:
        return mode, side_of(value, mode)
    above = _node(table.address, index + 1).value
    return above if above - value <= value - mode else mode, BETWEEN


@step
def side_of(value: float, mode: float) -> int:
    return AT if value == mode else LOW if value < mode else HIGH


@step
def _last_at_most(table: Table, first: int, count: int, value: float) -> int:
    while count > 1:
        half = count // 2
        first += half if _node(table.address, first + half).value <= value else 0
        count -= half
    return first
