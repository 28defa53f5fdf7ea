"""The standard coordinates of a joint model, which are those of its floor."""

import numpy as np

from densiflow.estimators.gleam.density.model import floor_under
from densiflow.estimators.gleam.numerics import Floats, Mask
from densiflow.estimators.gleam.summaries.core import find_core
from densiflow.estimators.gleam.warps import LINEAR, Warp


def standard_frame(weights: Floats, points: Floats, size: float) -> tuple[Floats, Floats, Mask]:
    """An origin and a unit per dimension, and which points are far outliers in none of them."""
    floors, core = [], np.ones(len(weights), np.bool_)
    for column in points.T:
        order = column.argsort(kind="stable")
        table = np.array([weights[order], column[order]])
        floors.append(floor_under(table, size))
        start, stop = find_core(table, size)
        core[order[:start]] = core[order[stop:]] = False
    origin = np.array([floor.centre for floor in floors])
    units = np.array([floor.scale for floor in floors])
    return origin, units, core if core.any() else ~core


def linear_warps(origin: Floats, units: Floats) -> list[Warp]:
    return [Warp(LINEAR, *pair) for pair in zip(origin.tolist(), units.tolist(), strict=True)]
