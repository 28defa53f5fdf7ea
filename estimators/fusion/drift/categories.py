"""Categories that are common in the target and absent from the source."""

import math
from collections.abc import Collection

import numpy as np

from densiflow.estimators.fusion.context import Context
from densiflow.estimators.fusion.parts import Finding

_FEWEST_ROWS = 10
_NAMED = 5


def new_categories(
    context: Context, level: float, reported: Collection[tuple[int, int]] = ()
) -> dict[tuple[int, int], Finding]:
    """By feature and code. Each is too common for the source to have missed it by chance."""
    source, target = context.source.values, context.target.values
    found = {}
    # The chance that a row of a category, were it as common in both streams, is a target row.
    log_chance = math.log(max(len(target), 1) / (len(source) + len(target) or 1))
    for feature in range(context.numeric, context.width):
        codes, counts = np.unique(target[:, feature], return_counts=True)
        common = (counts >= _FEWEST_ROWS) & ~np.isnan(codes)
        tests = len(codes) * (context.width - context.numeric)
        p_values = tests * np.exp(counts * log_chance)
        suspects = np.flatnonzero(common & (p_values < level))
        suspects = suspects[~np.isin(codes[suspects], source[:, feature])]
        for place in suspects[np.argsort(-counts[suspects], kind="stable")][:_NAMED].tolist():
            code = int(codes[place])
            if (feature, code) not in reported:
                evidence = {
                    "p_value": float(p_values[place]),
                    "threshold": level,
                    "target_share": float(counts[place] / len(target)),
                }
                name, category = context.columns.names[feature], context.category_names[code]
                found[feature, code] = Finding("target_shift", evidence, [name], [category])
    return found
