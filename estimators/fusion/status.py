"""A classifier's health, measured without target labels."""

import numpy as np

from densiflow.estimators.fusion.accuracy import estimate_accuracy
from densiflow.estimators.fusion.arrays import Floats
from densiflow.estimators.fusion.context import Context
from densiflow.estimators.fusion.inputs.labels import UNLABELED
from densiflow.estimators.fusion.inputs.space import Space
from densiflow.estimators.fusion.inputs.window import Window, unreserved
from densiflow.estimators.fusion.ratio.coverage import uncovered_share
from densiflow.estimators.fusion.ratio.kliep import effective_size, shifts
from densiflow.estimators.fusion.results import (
    FeatureComparison,
    Histogram,
    Status,
    StatusWarning,
)
from densiflow.estimators.fusion.state import State

_ACCURACY_ROWS = 500
_RECALL_ROWS = 200
_FEATURES = 6
_BINS = 16
_CATEGORIES = 8


def measure(row: int, state: State, weights: Floats, features: bool) -> Status:
    """`weights` are the source window's."""
    context, classes, decisions = state.context, state.classes, state.decisions
    source, target = context.source, context.target
    judged = source.predicted != UNLABELED
    labels = source.labels[judged]
    right = source.predicted[judged] == labels
    accuracy = estimate = span = None
    uncovered = uncovered_share(state.ratio, source.values, target.values) if len(target) else None
    # With one class every source row is right, which says nothing.
    if len(labels) and context.classes > 1:
        accuracy = float(right[-_ACCURACY_ROWS:].mean())
        if len(state.confidences):
            estimate, span = estimate_accuracy(state, weights, uncovered or 0.0)
    recall = [
        (classes[k], float(right[labels == k][-_RECALL_ROWS:].mean())) for k in np.unique(labels)
    ]
    counts, edges = np.histogram(weights, _BINS, range=(0, weights.max(initial=2.0)))
    return Status(
        row=row,
        effective_sample_size=effective_size(weights) if len(weights) else None,
        source_accuracy=accuracy,
        recall=recall,
        estimated_target_accuracy=estimate,
        features=_compare(context, weights) if features else [],
        weight_histogram=Histogram(edges.tolist(), counts.tolist()),
        accuracy_range=span,
        uncovered_share=uncovered,
        class_mix=list(zip(classes, decisions.mix.target.tolist(), strict=False)),
        source_mix=list(zip(classes, decisions.mix.source.tolist(), strict=False)),
        mix_basis=decisions.mix.basis,
        threshold=decisions.threshold(context),
        warnings=_warnings(state),
    )


def _warnings(state: State) -> list[StatusWarning]:
    context, decisions = state.context, state.decisions
    named = context.settings.positive is not None and context.classes > 0
    holds: dict[StatusWarning, bool] = {
        "one_class": context.classes == 1,
        "unsettled_mix": decisions.mix.basis == "unsettled",
        "unknown_positive": named and decisions.positive(state.classes, context) is None,
    }
    return [warning for warning in holds if holds[warning]]


def _compare(context: Context, weights: Floats) -> list[FeatureComparison]:
    settings, source = context.settings, context.source
    # Rows that only their class's reserve has kept would overstate a rare class.
    if settings.estimator == "default" and len(source) >= settings.source_rows:
        source = source.last(unreserved(settings.source_rows))
    target, weights = context.target.last(settings.target_rows), weights[-len(source) :]
    if not len(source) or not len(target):
        return []
    space = Space.of_windows(source, target, context.numeric)
    ranked = np.argsort(-shifts(space.points(source.values), space.points(target.values)))
    features = list(dict.fromkeys(space.features[ranked].tolist()))[:_FEATURES]
    return [_histograms(feature, context, source, target, weights) for feature in features]


def _histograms(
    feature: int, context: Context, source: Window, target: Window, weights: Floats
) -> FeatureComparison:
    """Shares of all rows, so those of a feature with missing values sum to less than 1."""
    values = np.r_[source.values[:, feature], target.values[:, feature]]
    present = ~np.isnan(values)
    edges = categories = None
    if feature < context.numeric:
        edges = _edges(values[present])
        bins, width = np.searchsorted(edges[1:-1], values, side="right"), _BINS
    else:
        codes, counts = np.unique(values[present], return_counts=True)
        common = codes[np.argsort(-counts, kind="stable")[:_CATEGORIES]]
        categories = [context.category_names[int(code)] for code in common]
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
