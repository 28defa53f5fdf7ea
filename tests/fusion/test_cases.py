"""Streams that trouble other classifiers."""

import lz4.frame
import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import average_precision_score

from benchmarks.fusion import streams
from densiflow.estimators import Fusion
from tests.fusion.streams import VARIANTS, accuracy, drifts, halves

both = pytest.mark.parametrize("make", VARIANTS.values(), ids=VARIANTS)


def test_streams_drawn_alike_get_even_weights_and_no_drift():
    replay = Fusion().replay(*halves(20_000, features=10))
    assert np.mean(np.abs(replay.weights - 1)) < 0.05
    assert drifts(replay) == []


@both
def test_raw_units_and_a_wild_value_cost_nothing(make):
    X, y, is_source = halves(3000)
    raw = X * [0.001, 1e6, 1]
    raw[is_source.nonzero()[0][-150], 0] = 1e15
    raw[(~is_source).nonzero()[0][-600], 0] = -1e15
    scaled, wild = (accuracy(make().replay(x, y, is_source), y, is_source, 1000) for x in (X, raw))
    assert wild > max(scaled - 0.02, 0.9)


@both
def test_unseen_missing_extra_and_reordered_fields_get_a_label(make):
    X, y, _ = halves(400)
    fusion = make()
    fusion.learn_source([{"a": a, "b": b, "kind": "pq"[int(c > 0)]} for a, b, c in X], y)
    rows = [
        {"a": 2, "b": 0, "kind": "never seen"},
        {"a": 2, "b": None, "kind": None},
        {"a": -2},
        {"kind": "p", "extra": [1], "b": 0, "a": -2},
    ]
    assert fusion.classify_target(rows) == [1, 1, 0, 0]


def test_a_category_with_many_values_can_decide_the_label():
    rng = np.random.default_rng(0)
    shops, is_source = rng.integers(120, size=8000), rng.random(8000) < 0.3
    y = rng.integers(2, size=120)[shops]
    X = [[f"shop {shop}", noise] for shop, noise in zip(shops, rng.normal(size=8000), strict=True)]
    assert accuracy(Fusion().replay(X, y, is_source), y, is_source, 1000) > 0.95


def test_a_gap_can_decide_the_label():
    X, y, is_source = halves(3000)
    X[:, 0] = np.where(y, np.nan, 5.0)
    assert accuracy(Fusion().replay(X, y, is_source), y, is_source, 1000) > 0.99


@both
def test_one_class_then_a_late_one(make):
    X, _, is_source = halves(6000, share=0.3)
    y = np.where((X[:, 0] > 0) & (np.arange(len(X)) > 1000), "late", "early")
    fusion = make(ensemble_size=3)
    replay = fusion.replay(X, y, is_source)
    assert set(replay.labels[:600]) == {None, "early"}
    assert fusion.classes == replay.classes == ["early", "late"]
    assert replay.known_classes[[600, -1]].tolist() == [1, 2]
    assert accuracy(replay, y, is_source, 500) > 0.9


@both
def test_labels_keep_their_type(make):
    labels = [1, True, "1", 2**70, "\ud800"]
    places = np.random.default_rng(0).integers(5, size=600)
    fusion = make()
    fusion.learn_source(places[:, None], [labels[place] for place in places])
    said = Fusion.from_bytes(fusion.to_bytes()).predict(np.arange(5)[:, None])
    assert [(type(label), label) for label in said] == [(type(label), label) for label in labels]


@both
@pytest.mark.parametrize("pattern", ["stops", "rare", "outnumbers", "first", "last"])
def test_labels_keep_flowing_whatever_the_source_does(make, pattern):
    rows = np.arange(12_000 if pattern in ("stops", "rare") else 3000)
    X, y, _ = halves(len(rows))
    is_source = {
        "stops": (rows < 2000) & (rows % 4 == 0),
        "rare": rows % 1000 == 0,
        "outnumbers": rows % 10 > 0,
        "first": rows < 1500,
        "last": (rows > 1500) & (rows % 4 == 0),
    }[pattern]
    fusion = make()
    replay = fusion.replay(X, y, is_source)
    assert None not in replay.labels[-250:]
    assert pattern == "rare" or accuracy(replay, y, is_source, 250) > 0.88
    assert fusion.nbytes < 600_000


def test_autocorrelated_rows_raise_no_storm():
    stream = streams.gaussians(10, seed=0, rows=40_000, correlation=0.95)
    assert len(drifts(Fusion().replay(*stream))) <= 4


def test_a_rare_class_outlives_the_window():
    X, _, _ = halves(3000)
    X[:8] += 5
    fusion = Fusion(source_window=400)
    fusion.learn_source(X, ["fraud"] * 8 + ["fine"] * 2992)
    assert fusion.predict([[5, 5, 5], [0, 0, 0]]) == ["fraud", "fine"]


def test_rare_positives_rank_as_well_as_under_a_forest_of_the_last_rows():
    stream = streams.rare(streams.clusters(0, rows=50_000), 1, 10, seed=0, rows=30_000)
    fusion = Fusion()
    fusion.replay(*stream)
    X, y, _, _ = streams.rare(streams.clusters(0, rows=50_000), 1, 1, seed=1, rows=20_000)
    source = stream.X[stream.is_source][-2000:], stream.y[stream.is_source][-2000:]
    trees = ExtraTreesClassifier(30, random_state=0).fit(*source).predict_proba(X)[:, 1]
    ours = fusion.predict_proba(X)[:, fusion.classes.index(1)]
    assert average_precision_score(y, ours) > average_precision_score(y, trees)


def test_recency_follows_when_a_row_happened_not_when_it_came():
    X, y, _ = halves(1600)
    new, old = slice(600), slice(600, None)
    for times, expected in ((np.r_[1e6 : 1e6 + 600, 0:1000], 1), (None, 0)):
        fusion = Fusion(source_window=400)
        fusion.learn_source(X, np.r_[y[new], 1 - y[old]], times)
        assert fusion.predict([[1.5, 0, 0]]) == [expected]


def test_labels_from_the_future_do_not_hold_the_window():
    X, y, is_source = halves(6000, share=0.5)
    times = np.arange(6000.0)
    is_source[:500] = True
    times[:1500][is_source[:1500]] = 7e9
    y[:1500] = 1 - y[:1500]
    replay = Fusion(source_window=400).replay(X, y, is_source, times)
    assert accuracy(replay, y, is_source, 500) > 0.93


def test_rows_without_times_are_the_newest():
    X, y, _ = halves(2000)
    fusion = Fusion(source_window=400)
    fusion.learn_source(X[:1000], 1 - y[:1000], times=1e9 + np.arange(1000))
    fusion.learn_source(X[1000:], y[1000:])
    assert fusion.predict([[1.5, 0, 0]]) == [1]


def test_a_nightly_burst_in_any_order_is_learned():
    stream = streams.delayed(streams.gaussians(4, seed=0, rows=16_000), rows=0, burst=4000)
    order = np.arange(len(stream.y))
    for night in range(1, 4):
        burst = order[stream.is_source & (np.ceil(stream.times / 4000) == night)]
        order[burst] = np.random.default_rng(night).permutation(burst)
    replay = Fusion().replay(*(column[order] for column in stream))
    assert accuracy(replay, stream.y, stream.is_source, 3000) > 0.87
    assert drifts(replay) == []


def test_a_number_is_judged_against_its_recent_level_when_that_is_what_counts():
    X, y, is_source = halves(8000, share=0.1)
    X[:, 0] += (
        np.cumsum(np.random.default_rng(1).normal(size=len(X))) * 0.05 + np.arange(8000) / 150
    )
    assert accuracy(Fusion().replay(X, y, is_source), y, is_source, 3000) > 0.85


def test_labels_follow_moving_clusters_that_the_source_seldom_visits():
    stream = streams.split(streams.rbf(0.003, rows=12_000), "hard", seed=0)
    assert accuracy(Fusion().replay(*stream), stream.y, stream.is_source, 5000) > 0.9


def test_state_at_54_features_is_under_10_mb_even_if_100_labels_are_noise():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((7000, 54)) < 0.05, np.nan, rng.normal(size=(7000, 54)))
    fusion = Fusion()
    fusion.replay(X, rng.integers(100, size=7000), rng.random(7000) < 0.5)
    state = lz4.frame.decompress(fusion.to_bytes()[len(b"fusion\0\2z") + 4 :])
    assert len(state) < 10_000_000
    assert 0.9 < fusion.nbytes / len(state) < 1.1
