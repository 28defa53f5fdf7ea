"""A density as a table: its logarithm is linear between nodes, and the floor lies beyond them.

One array holds it all, so that a call into compiled code is cheap. Its rows are the nodes, the
density at each, the slope of the log-density up to the next, and the mass below each; then the
same densities in rising order, and the mass of all points that are no denser than each.
A second array, the tails, has the floor's weight, centre and scale, the two bounds, and the least
p-value within them.
"""

import math

import numpy as np
from numpy.typing import NDArray

from densiflow.estimators.gleam.density.model import Model
from densiflow.estimators.gleam.numerics import SMALLEST_DENSITY, Floats, Indices, compiled, locate
from densiflow.estimators.gleam.scores import AT, BETWEEN, HIGH, LOW

NODE, DENSITY, SLOPE, BELOW, LEVEL, P_VALUE = range(6)
WEIGHT, CENTRE, SCALE, LOWEST, HIGHEST, LEAST_P = range(6)
# A third array has the modes, and the point from which each is the nearest.
MODE, MODE_START = range(2)
# A cell is halved while its midpoint is off by a third of the fit's own noise, within these
# limits. The midpoint becomes a node either way, which leaves about a quarter of that error.
FINEST_TOLERANCE, COARSEST_TOLERANCE = 0.002, 0.02
MOST_HALVINGS = 30
# So is one whose halves each rise by this factor.
STEEPEST = 2.0
# Densities this close count as equal, so that equally common values get the same p-value.
TIE = 1e-5


def tabulate(model: Model) -> tuple[Floats, Floats]:
    """The table of `model` with a mass of 1, and its tails."""
    tolerance = min(max(0.3 * model.size**-0.5, FINEST_TOLERANCE), COARSEST_TOLERANCE)
    nodes = model.landmarks()
    points = np.array([nodes, model.exact(nodes)])
    middles = (nodes[:-1] + nodes[1:]) / 2
    for halving in range(MOST_HALVINGS):
        finer, quarters = np.empty((2, points.shape[1] + len(middles))), np.empty(2 * len(middles))
        # In a wide cell a bend each way can cancel in the middle, so the first check is strict.
        allowed = tolerance if halving else tolerance / 3
        size, rough = _halve(points, middles, model.exact(middles), allowed, finer, quarters)
        points, middles = finer[:, :size].copy(), quarters[:rough]
        if not rough:
            break
    table = np.zeros((6, points.shape[1]))
    table[NODE], table[DENSITY] = points
    floor = model.floor
    tails = np.array([floor.weight, floor.centre, floor.scale, *model.bounds, model.least_p_value])
    _integrate(table, tails)
    order = table[DENSITY].argsort(kind="stable")
    _rank_levels(table, tails, order, np.empty_like(order))
    return table, tails


@compiled
def _halve(
    points: Floats, middles: Floats, exact: Floats, tolerance: float, out: Floats, quarters: Floats
) -> tuple[int, int]:
    """Adds the middles as nodes, and lists the middles of the halves of each cell that was off."""
    size = rough = j = 0
    for i in range(points.shape[1]):
        out[NODE, size], out[DENSITY, size] = points[NODE, i], points[DENSITY, i]
        size += 1
        while i + 1 < points.shape[1] and j < len(middles) and middles[j] < points[NODE, i + 1]:
            left, middle, right = points[NODE, i], middles[j], points[NODE, i + 1]
            if middle > out[NODE, size - 1]:
                out[NODE, size], out[DENSITY, size] = middle, exact[j]
                size += 1
                guess = math.sqrt(points[DENSITY, i]) * math.sqrt(points[DENSITY, i + 1])
                steep = guess > STEEPEST * min(points[DENSITY, i], points[DENSITY, i + 1])
                if steep or abs(guess - exact[j]) > tolerance * exact[j]:
                    quarters[rough], quarters[rough + 1] = (left + middle) / 2, (middle + right) / 2
                    rough += 2
            j += 1
    return size, rough


@compiled
def _floor_beyond(tails: Floats, near: float, far: float) -> float:
    """The floor's mass between two distances from its centre."""
    return max(
        tails[WEIGHT] * (math.atan2(tails[SCALE], near) - math.atan2(tails[SCALE], far)) / math.pi,
        0.0,
    )


@compiled
def _cell_mass(table: Floats, i: int, width: float) -> float:
    """The mass from node `i` to `width` beyond it."""
    rise = table[SLOPE, i] * width
    peak = math.exp(math.log(table[DENSITY, i]) + rise) if rise > 0 else table[DENSITY, i]
    return float(peak * width * (-math.expm1(-abs(rise)) / abs(rise) if rise != 0 else 1.0))


@compiled
def _integrate(table: Floats, tails: Floats) -> None:
    """Fills in the slopes and the mass below each node, and scales all to a mass of 1."""
    last, centre = table.shape[1] - 1, tails[CENTRE]
    table[BELOW, 0] = _floor_beyond(tails, centre - table[NODE, 0], centre - tails[LOWEST])
    for i in range(last):
        width = table[NODE, i + 1] - table[NODE, i]
        rise = math.log(table[DENSITY, i + 1]) - math.log(table[DENSITY, i])
        table[SLOPE, i] = min(max(rise / width, -1e300), 1e300)
        table[BELOW, i + 1] = table[BELOW, i] + _cell_mass(table, i, width)
    total = table[BELOW, last] + _floor_beyond(
        tails, table[NODE, last] - centre, tails[HIGHEST] - centre
    )
    tails[WEIGHT] /= total
    for i in range(last + 1):
        table[DENSITY, i] /= total
        table[BELOW, i] /= total


@compiled
def _rank_levels(table: Floats, tails: Floats, order: Indices, rank: Indices) -> None:
    """Fills in the p-value of each node's density. Between them it is linear in the density."""
    last = table.shape[1] - 1
    for r in range(last + 1):
        table[LEVEL, r] = table[DENSITY, order[r]]
        rank[order[r]] = r
    for i in range(last):  # A cell counts in full from the rank of its higher end...
        table[P_VALUE, max(rank[i], rank[i + 1])] += table[BELOW, i + 1] - table[BELOW, i]
    table[P_VALUE, 0] += table[BELOW, 0] + max(1 - table[BELOW, last], 0.0)
    for r in range(last):
        table[P_VALUE, r + 1] += table[P_VALUE, r]
    for i in range(last):  # ...and in part at the ranks between its ends.
        low, high = min(rank[i], rank[i + 1]), max(rank[i], rank[i + 1])
        mass, span = table[BELOW, i + 1] - table[BELOW, i], table[LEVEL, high] - table[LEVEL, low]
        if span > 0:
            for r in range(low + 1, high):
                table[P_VALUE, r] += mass * ((table[LEVEL, r] - table[LEVEL, low]) / span)


@compiled
def _located(rising: Floats, values: Floats) -> NDArray[np.uint32]:
    found = np.empty(len(values), np.uint32)
    locate(rising, values, found)
    return found


@compiled
def _floor_at(tails: Floats, x: float) -> float:
    if x < tails[LOWEST] or x > tails[HIGHEST]:
        return 0.0
    z = (x - tails[CENTRE]) / tails[SCALE]
    return float(max(tails[WEIGHT] / (math.pi * tails[SCALE] * (1 + z * z)), SMALLEST_DENSITY))


@compiled
def _density_in(table: Floats, tails: Floats, cell: int, x: float) -> float:
    if not table[NODE, 0] <= x <= table[NODE, table.shape[1] - 1]:
        return _floor_at(tails, x)
    rise = min(table[SLOPE, cell] * (x - table[NODE, cell]), 700.0)
    return float(max(table[DENSITY, cell] * math.exp(rise), SMALLEST_DENSITY))


@compiled
def _p_value_at(table: Floats, tails: Floats, rank: int, x: float, density: float) -> float:
    last, centre = table.shape[1] - 1, tails[CENTRE]
    if density == 0:
        return 0.0
    if table[NODE, 0] <= x <= table[NODE, last]:
        p = table[P_VALUE, rank]
        if rank < last and density > table[LEVEL, rank]:
            share = (density - table[LEVEL, rank]) / (table[LEVEL, rank + 1] - table[LEVEL, rank])
            p += share * (table[P_VALUE, rank + 1] - p)
    else:
        p = _floor_beyond(tails, abs(x - centre), centre - tails[LOWEST])
        p += _floor_beyond(tails, abs(x - centre), tails[HIGHEST] - centre)
    return float(min(max(p, tails[LEAST_P]), 1.0))


@compiled
def _search(table: Floats, row: int, value: float) -> int:
    """What `locate` gives, for one value."""
    found, size = 0, table.shape[1]
    while size > 1:
        half = size // 2
        found += half * (table[row, found + half] <= value)
        size -= half
    return found


@compiled
def score_one(table: Floats, tails: Floats, x: float) -> tuple[float, float]:
    """The density and the p-value."""
    density = _density_in(table, tails, _search(table, NODE, x), x)
    rank = _search(table, LEVEL, density * (1 + TIE))
    return density, _p_value_at(table, tails, rank, x, density)


@compiled
def densities(table: Floats, tails: Floats, x: Floats, out: Floats) -> None:
    cells = _located(table[NODE], x)
    for k in range(len(x)):
        out[k] = _density_in(table, tails, int(cells[k]), x[k])


@compiled
def p_values(table: Floats, tails: Floats, x: Floats, density: Floats, out: Floats) -> None:
    """The mass of all points no denser than each of `x`. Also fills in `density`."""
    densities(table, tails, x, density)
    for k in range(len(x)):
        out[k] = density[k] * (1 + TIE)
    ranks = _located(table[LEVEL], out)
    for k in range(len(x)):
        out[k] = _p_value_at(table, tails, int(ranks[k]), x[k], density[k])


@compiled
def score(
    table: Floats,
    tails: Floats,
    modes: Floats,
    x: Floats,
    rate: float,
    density: Floats,
    p_value: Floats,
    outlier: NDArray[np.bool_],
    mode: Floats,
    side: NDArray[np.int8],
) -> None:
    """Fills in the fields of `Scores`."""
    p_values(table, tails, x, density, p_value)
    lowest, highest, nearest = (
        modes[MODE, 0],
        modes[MODE, modes.shape[1] - 1],
        _located(modes[MODE_START], x),
    )
    for k in range(len(x)):
        outlier[k] = p_value[k] < rate
        mode[k] = modes[MODE, nearest[k]]
        between = lowest <= x[k] <= highest
        beyond = LOW if x[k] < lowest else HIGH
        side[k] = AT if x[k] == mode[k] else BETWEEN if between else beyond


@compiled
def cumulative(table: Floats, tails: Floats, x: Floats, out: Floats) -> None:
    last, centre, cells = table.shape[1] - 1, tails[CENTRE], _located(table[NODE], x)
    for k in range(len(x)):
        if x[k] <= table[NODE, 0]:
            out[k] = _floor_beyond(tails, centre - x[k], centre - tails[LOWEST])
        elif x[k] >= table[NODE, last]:
            out[k] = 1 - _floor_beyond(tails, x[k] - centre, tails[HIGHEST] - centre)
        else:
            i = int(cells[k])
            below = table[BELOW, i] + _cell_mass(table, i, x[k] - table[NODE, i])
            out[k] = min(below, table[BELOW, i + 1], 1.0)


@compiled
def _floor_distance(tails: Floats, mass: float, far: float) -> float:
    """The distance from the floor's centre that leaves `mass` between it and `far`."""
    return float(
        tails[SCALE] / math.tan(mass * math.pi / tails[WEIGHT] + math.atan2(tails[SCALE], far))
    )


@compiled
def quantiles(table: Floats, tails: Floats, q: Floats, out: Floats) -> None:
    last, centre, cells = table.shape[1] - 1, tails[CENTRE], _located(table[BELOW], q)
    for k in range(len(q)):
        if q[k] <= 0 or q[k] >= 1:
            x = tails[LOWEST] if q[k] <= 0 else tails[HIGHEST]
        elif q[k] < table[BELOW, 0]:
            x = centre - _floor_distance(tails, q[k], centre - tails[LOWEST])
        elif q[k] >= table[BELOW, last]:
            x = centre + _floor_distance(tails, 1 - q[k], tails[HIGHEST] - centre)
        else:
            i = cells[k]
            slope, flat = table[SLOPE, i], (q[k] - table[BELOW, i]) / table[DENSITY, i]
            width = math.log1p(max(slope * flat, -1.0)) / slope if slope != 0 else flat
            x = min(table[NODE, i] + width, table[NODE, i + 1])
        out[k] = min(max(x, tails[LOWEST]), tails[HIGHEST])
