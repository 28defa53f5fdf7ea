"""Probabilities under a biased mix of classes, the rules that decide a label, and reasons."""

from functools import cache

import msgspec
import numpy as np
import pytest

from densiflow.estimators import Fusion
from tests.fusion.streams import VARIANTS, halves


def _payments(rows: int, source_rate: float, rate: float = 0.02, seed: int = 0):
    rng = np.random.default_rng(seed)
    is_source = rng.random(rows) < 0.2
    y = rng.random(rows) < np.where(is_source, source_rate, rate)
    return rng.normal(size=(rows, 3)) + np.outer(y, [3, 1, 0]), y, is_source


def _positives(replay) -> np.ndarray:
    return replay.probabilities[:, replay.classes.index(True)]


@pytest.mark.parametrize(
    ("settings", "basis", "low", "high"),
    [
        ({}, "estimated", 0.016, 0.025),
        ({"positive_rate": 0.02}, "given", 0.018, 0.022),
        ({"class_mix": "source"}, "source", 0.04, 0.2),
    ],
)
def test_positives_over_sampled_tenfold(settings, basis, low, high):
    replay = Fusion(**settings).replay(*_payments(15_000, source_rate=0.2))
    status = replay.statuses[-1]
    assert low < _positives(replay)[-6000:].mean() < high
    assert status.mix_basis == basis and low < dict(status.class_mix)[True] < high
    assert dict(status.source_mix)[True] == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize(("source_rate", "basis"), [(0.2, "estimated"), (0.02, "source")])
def test_a_whole_source_is_corrected_only_if_it_over_samples(source_rate, basis):
    X, y, is_source = _payments(12_000, source_rate)
    fusion = Fusion()
    fusion.fit(X[is_source], y[is_source], X[~is_source])
    assert fusion.status().mix_basis == basis
    assert _positives(fusion.answer(X[~is_source])).mean() == pytest.approx(0.02, rel=0.25)


def test_a_bias_in_a_feature_is_not_taken_for_one_in_the_mix():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 2))
    y = X.sum(axis=1) + rng.normal(size=len(X)) > 0
    is_source = rng.random(len(X)) < 0.4 / (1 + np.exp(-2 * X[:, 0]))
    default, plain = (Fusion(class_mix=m).replay(X, y, is_source) for m in ("estimate", "source"))
    assert default.labels == plain.labels
    assert default.statuses[-1].warnings == ["unsettled_mix"]


def test_a_common_class_over_sampled_tenfold_is_corrected():
    X, y, is_source = _payments(8000, source_rate=0.9, rate=0.5)
    status = Fusion(status_every=8000).replay(X, y, is_source).statuses[-1]
    assert status.mix_basis == "estimated"
    assert dict(status.class_mix)[True] == pytest.approx(0.5, abs=0.05)


def test_labels_picked_by_the_models_own_score():
    X, y, _ = _payments(24_000, source_rate=0.02)
    fusion, said = Fusion(), []
    fusion.learn_source(X[:500], y[:500])
    for day in np.split(np.arange(len(y)), 24)[1:]:
        said.append(_positives(fusion.replay(X[day], y[day], np.zeros(len(day), bool))))
        picked = day[np.argsort(-said[-1])[:80]]
        fusion.learn_source(X[picked], y[picked])
    assert 1 / 1.5 < np.mean(said[-8:]) / y[-8000:].mean() < 1.5


@cache
def _trained() -> bytes:
    fusion = Fusion()
    fusion.replay(*_payments(6000, source_rate=0.02))
    return fusion.to_bytes()


def _retuned(**settings) -> Fusion:
    fusion = Fusion.from_bytes(_trained())
    fusion.retune(msgspec.structs.replace(fusion.settings, **settings))
    return fusion


@pytest.mark.parametrize(
    ("settings", "threshold"), [({"threshold": 0.05}, 0.05), ({"miss_cost": 9}, 0.1), ({}, 0.5)]
)
def test_a_threshold_or_a_cost_decides_the_rarest_class(settings, threshold):
    fusion = _retuned(**settings)
    replay = fusion.answer(_payments(1000, 0.02, seed=1)[0])
    assert fusion.positive is True and any(replay.labels)
    assert replay.labels == (_positives(replay) >= threshold).tolist()
    assert fusion.status().threshold == (threshold if settings else None)


def test_a_review_budget_is_kept_and_the_estimate_counts_its_false_positives():
    X, y, is_source = _payments(7000, 0.02, seed=1)
    fusion = _retuned(review_share=0.1)
    flagged = np.array(fusion.replay(X, y, is_source).labels)
    assert flagged.mean() == pytest.approx(0.1, abs=0.025)
    low, high = fusion.status().accuracy_range
    assert low < np.mean(flagged == y[~is_source]) < min(high, 0.94)


@pytest.mark.parametrize(("name", "label"), [("false", False), (True, True), ("fraud", None)])
def test_the_positive_class_goes_by_its_text(name, label):
    fusion = _retuned(positive=name, threshold=0.3)
    assert fusion.positive is label
    assert ("unknown_positive" in fusion.status().warnings) == (label is None)


@pytest.mark.parametrize("make", VARIANTS.values(), ids=VARIANTS)
def test_reasons_name_what_drove_the_label_and_change_nothing_else(make):
    X, _, is_source = halves(1200, share=0.5)
    rows = [{"amount": a, "noise": b, "country": "xy"[int(c > 1)]} for a, b, c in X]
    y = (X[:, 0] > 1) | (X[:, 2] > 1)
    fusion = make(reasons=2)
    explained, plain = fusion.replay(rows, y, is_source), make().replay(rows, y, is_source)
    np.testing.assert_array_equal(explained.probabilities, plain.probabilities)
    assert plain.reasons is None and len(explained.reasons) == len(explained.labels)
    assert explained.reasons[0] == [] and max(map(len, explained.reasons)) <= 2
    asked = [
        {"amount": 2.2, "noise": 1, "country": "x"},
        {"amount": 0.3, "noise": 1, "country": "y"},
    ]
    replay = fusion.answer(asked)
    assert replay.labels == [True, True]
    assert [reasons[0].feature for reasons in replay.reasons] == ["amount", "country"]
