"""Compares a source file with a target file. A status compares only their latest rows."""

from collections import Counter
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from densiflow.estimators.fusion.results import FeatureComparison, Histogram
from densiflow.reports.classify.bias import Bias
from densiflow.reports.sample import Columns, Sample, sampling_keys
from densiflow.reports.streams import Floats, Streams
from densiflow.reports.views import whole
from densiflow.schemas.block import Indexes, Objects
from densiflow.schemas.classify_job import Features
from densiflow.schemas.feature_block import FeatureBlock

Side = Literal["source", "target"]
Weigh = Callable[[str, Floats, Objects], Floats | None]
"""A pair's weights for source rows with these numbers and categories, or None without a model."""

SHOWN_FEATURES = 6
# The features' values that are kept of each file. At 20,000 rows, a share is good to 0.7 points.
_CELLS = 3_000_000
_MOST_ROWS = 20_000
_BINS = 16
_CATEGORIES = 8


class File:
    """A uniform sample of each pair's rows."""

    def __init__(self, block: FeatureBlock) -> None:
        self._pairs = Streams()
        width = block.numbers.shape[1] + block.categories.shape[1]
        budget = _CELLS // max(width, 1)
        self._sample = Sample(self._pairs, budget, fewest=8, most=min(_MOST_ROWS, budget))

    def add(self, block: FeatureBlock) -> None:
        rows = self._pairs.count(block.streams.tolist())

        def read(chosen: Indexes) -> Columns:
            return {"numbers": block.numbers[chosen], "categories": block.categories[chosen]}

        self._sample.add(rows.codes, sampling_keys(rows.ordinals, latest=False), read)

    def of(self, pair: str) -> Columns | None:
        return self._sample.of(self._pairs.codes[pair]) if pair in self._pairs.codes else None

    def coverage(self, pair: str, kept: int, side: Side) -> str:
        total = self._pairs["rows"][self._pairs.codes[pair]]
        return (
            f"{'all' if kept == total else f'a random {whole(kept)} of'} {whole(total)} {side} rows"
        )


def compare(pair: str, files: dict[Side, File], features: Features, weigh: Weigh) -> Bias | None:
    if len(files) < 2:
        return None
    source, target = files["source"].of(pair), files["target"].of(pair)
    if not source or not target:
        return None
    found = weigh(pair, source["numbers"], source["categories"])
    weights = np.ones(len(source["key"])) if found is None else found
    compared = [
        _numeric(name, source["numbers"][:, j], target["numbers"][:, j], weights)
        for j, name in enumerate(features.numeric)
    ] + [
        _categorical(name, source["categories"][:, j], target["categories"][:, j], weights)
        for j, name in enumerate(features.categorical)
    ]
    compared.sort(key=lambda feature: -np.abs(np.subtract(feature.source, feature.target)).sum())
    counts, edges = np.histogram(weights, _BINS, range=(0, weights.max(initial=2.0)))
    kept: dict[Side, int] = {"source": len(source["key"]), "target": len(target["key"])}
    return Bias(
        compared[:SHOWN_FEATURES],
        Histogram(edges.tolist(), [] if found is None else counts.tolist()),
        float(weights.sum() ** 2 / (np.square(weights).sum() or 1)),
        " and ".join(files[side].coverage(pair, kept[side], side) for side in kept),
    )


def _numeric(name: str, source: Floats, target: Floats, weights: Floats) -> FeatureComparison:
    """Even bins over all but the far tails, which the outer bins take in."""
    values = np.r_[source, target]
    present = np.isfinite(values)
    known = values[present] if present.any() else np.zeros(1)
    low, high = np.percentile(known, [0.5, 99.5], method="nearest")
    if low == high:
        low, high = known.min(), max(known.max(), known.min() + max(abs(low), 1))
    edges = np.linspace(low, high, _BINS + 1)
    bins = np.where(present, np.searchsorted(edges[1:-1], values, side="right"), _BINS)
    return FeatureComparison(name, edges.tolist(), None, **_shares(bins, _BINS, weights))


def _categorical(name: str, source: Objects, target: Objects, weights: Floats) -> FeatureComparison:
    """The categories that are commonest on either side."""
    shares: Counter[Any] = Counter()
    for side in (source, target):
        shares |= Counter(
            {key: n * 10**9 // len(side) for key, n in Counter(side.tolist()).items()}
        )
    del shares[None]
    common = {key: place for place, (key, _) in enumerate(shares.most_common(_CATEGORIES))}
    names = [str(key) for key in common] + ["(other)"] * (len(shares) > len(common))
    values = np.r_[source, target].tolist()
    bins = np.array([len(names) if key is None else common.get(key, len(common)) for key in values])
    return FeatureComparison(name, None, names, **_shares(bins, len(names), weights))


def _shares(bins: Indexes, width: int, weights: Floats) -> dict[str, list[float]]:
    """`bins` are the source's and then the target's. Missing values are in none below `width`."""
    source, target = np.split(bins, [len(weights)])

    def shares(rows: Indexes, weights: Floats) -> list[float]:
        totals = np.bincount(rows, weights, minlength=width)[:width]
        return list((totals / (weights.sum() or 1)).round(5).tolist())

    return {
        "source": shares(source, np.ones(len(source))),
        "weighted": shares(source, weights),
        "target": shares(target, np.ones(len(target))),
    }
