"""A classifier's health, measured without target labels."""

import numpy as np

from densiflow.estimators.fusion.arrays import Floats, Singles
from densiflow.estimators.fusion.context import Context
from densiflow.estimators.fusion.inputs.labels import UNLABELED
from densiflow.estimators.fusion.inputs.space import Space
from densiflow.estimators.fusion.inputs.window import Window
from densiflow.estimators.fusion.ratio.kliep import effective_size, shifts
from densiflow.estimators.fusion.results import FeatureComparison, Histogram, Label, Status

CONFIDENCE_ROWS = 4500
_ACCURACY_ROWS = 500
_RECALL_ROWS = 200
_FEATURES = 6
_BINS = 16
_CATEGORIES = 8


def measure(
    row: int,
    context: Context,
    weights: Floats,
    confidences: Singles,
    classes: list[Label],
    category_names: dict[int, str],
) -> Status:
    """`weights` are the source window's; `confidences` are those of the recent target rows."""
    judged = context.source.predicted != UNLABELED
    labels = context.source.labels[judged]
    accuracy = estimate = None
    recall = []
    if len(labels):
        right = context.source.predicted[judged] == labels
        accuracy = float(right[-_ACCURACY_ROWS:].mean())
        recall = [
            (classes[k], float(right[labels == k][-_RECALL_ROWS:].mean()))
            for k in np.unique(labels)
        ]
    if len(labels) and len(confidences):
        # The target's mean confidence, corrected by how far confidence is off on the source.
        gaps = (right - context.source.confidences[judged])[-_ACCURACY_ROWS:]
        gap = np.average(gaps, weights=weights[judged][-_ACCURACY_ROWS:])
        estimate = float(np.clip(confidences.mean(dtype=np.float64) + gap, 0, 1))
    counts, edges = np.histogram(weights, _BINS, range=(0, weights.max(initial=2.0)))
    return Status(
        row=row,
        effective_sample_size=effective_size(weights) if len(weights) else None,
        source_accuracy=accuracy,
        recall=recall,
        estimated_target_accuracy=estimate,
        features=_compare(context, weights, category_names),
        weight_histogram=Histogram(edges.tolist(), counts.tolist()),
    )


def _compare(context: Context, weights: Floats, names: dict[int, str]) -> list[FeatureComparison]:
    source, target = context.source, context.target.last(context.settings.target_rows)
    if not len(source) or not len(target):
        return []
    space = Space.of_windows(source, target, context.numeric)
    ranked = np.argsort(-shifts(space.points(source.values), space.points(target.values)))
    features = list(dict.fromkeys(space.features[ranked].tolist()))[:_FEATURES]
    return [_histograms(feature, context, target, weights, names) for feature in features]


def _histograms(
    feature: int, context: Context, target: Window, weights: Floats, names: dict[int, str]
) -> FeatureComparison:
    """Shares of all rows, so those of a feature with missing values sum to less than 1."""
    values = np.r_[context.source.values[:, feature], target.values[:, feature]]
    present = ~np.isnan(values)
    edges = categories = None
    if feature < context.numeric:
        edges = _edges(values[present])
        bins, width = np.searchsorted(edges[1:-1], values, side="right"), _BINS
    else:
        codes, counts = np.unique(values[present], return_counts=True)
        common = codes[np.argsort(-counts, kind="stable")[:_CATEGORIES]]
        categories = [names[int(code)] for code in common]
        if len(codes) > len(common):
            categories.append("(other)")
        bins, width = np.c_[values[:, None] == common, present].argmax(axis=1), len(categories)

    def shares(rows: slice, weights: Floats) -> list[float]:
        totals = np.bincount(bins[rows], weights * present[rows], minlength=width)[:width]
        return [round(share, 5) for share in (totals / weights.sum()).tolist()]

    split = len(weights)
    return FeatureComparison(
        name=context.columns.names[feature],
        edges=edges,
        categories=categories,
        source=shares(slice(split), np.ones(split)),
        weighted=shares(slice(split), weights),
        target=shares(slice(split, None), np.ones(len(target))),
    )


def _edges(values: Floats) -> list[float]:
    """Even bins over all but the far tails, which the outer bins take in."""
    ordered = np.sort(values) if len(values) else np.zeros(1)
    tail = len(ordered) // 200
    low, high = ordered[tail], ordered[-1 - tail]
    if low == high:
        low, high = ordered[0], ordered[-1]
    if low == high:
        high = low + max(abs(low), 1.0)
    return [float(edge) for edge in np.linspace(low, high, _BINS + 1)]
