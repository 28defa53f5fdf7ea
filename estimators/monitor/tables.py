"""Turns a fitted density into the table that the compiled pass scores by."""

import numpy as np

from densiflow.estimators.gleam.density.density import Density
from densiflow.estimators.gleam.density.table import LEAST_P, NODE
from densiflow.estimators.gleam.numerics import SMALLEST_DENSITY
from densiflow.estimators.gleam.rows import HALF_WIDTH, WEIGHT
from densiflow.estimators.monitor.steps.layout import NODE as NODE_RECORD
from densiflow.estimators.monitor.steps.records import Records

# With the rest of a stream, this keeps it under 80 KB.
MOST_NODES = 320


def tabulate(density: Density, outlier_rate: float, grain: float, table: np.void) -> Records:
    """Fills in the `Table` record, and returns the nodes, which it points to."""
    model, modes = density.model, density.modes()
    places = np.concatenate([density.table[NODE], modes])
    scores = density.score(places, outlier_rate)
    nodes = np.empty(len(places), NODE_RECORD)
    nodes["value"] = places
    nodes["log_density"] = np.log(np.maximum(scores.density, SMALLEST_DENSITY))
    nodes["log_p_value"] = np.log(np.maximum(scores.p_value, SMALLEST_DENSITY))
    table["modes"], table["centre"] = len(modes), model.floor.centre
    table["least_p_value"] = density.tails[LEAST_P]
    rising = _thinned(nodes[: -len(modes)])
    table["low"], table["high"] = _edge(rising, outlier_rate), _edge(rising[::-1], outlier_rate)
    table["atom_share"] = 1.0
    if grain and model.boxes[WEIGHT].sum() > 0.5:
        table["atom_share"] = min(2 * model.boxes[HALF_WIDTH].min() / grain, 1.0)
    return np.concatenate([rising, nodes[-len(modes) :]])


def _thinned(nodes: Records) -> Records:
    """Drops the nodes that are closest to their neighbours' chord, until few enough are left."""
    while (excess := len(nodes) - MOST_NODES) > 0:
        first = len(nodes) % 2  # Neighbours never go in the same round.
        left, middle, right = nodes[first:-2:2], nodes[first + 1 : -1 : 2], nodes[first + 2 :: 2]
        share = (middle["value"] - left["value"]) / (right["value"] - left["value"])
        miss = sum(
            np.abs(left[name] + share * (right[name] - left[name]) - middle[name])
            for name in ("log_density", "log_p_value")
        )
        dropped = np.argsort(miss, kind="stable")[: min(excess, len(middle) * 2 // 3)]
        nodes = np.delete(nodes, first + 1 + 2 * dropped)
    return nodes


def _edge(nodes: Records, outlier_rate: float) -> float:
    """Where the p-value first reaches the rate."""
    logs, level = nodes["log_p_value"], np.log(outlier_rate)
    inside = int((logs >= level).argmax())
    pair = slice(max(inside - 1, 0), inside + 1)
    return float(np.interp(level, logs[pair], nodes["value"][pair]))
