"""Drift events and the status."""

import numpy as np
import pytest

from benchmarks.fusion import streams
from densiflow.estimators import Fusion
from densiflow.estimators.fusion.drift.statistics import error_rise, feature_shift
from tests.fusion.streams import accuracy, drifts, halves, messy

STILL = streams.gaussians(6, seed=3, rows=9000)


@pytest.mark.parametrize(("kind", "delay"), [("target_shift", 500), ("source_shift", 1500)])
def test_a_shift_is_found_named_and_fires_a_retraining(kind, delay):
    replay = Fusion().replay(*streams.shifted(STILL, 6100, source=kind == "source_shift"))
    (event,) = drifts(replay)
    assert (event.kind, event.features) == (kind, ["x1"])
    assert 6100 <= event.row <= 6100 + delay
    assert event.evidence["p_value"] < event.evidence["threshold"]
    assert replay.events[replay.events.index(event) + 1].row == event.row


@pytest.mark.parametrize("change", ["new category", "gaps", "spread", "constant moves"])
def test_other_changes_of_a_feature_are_found(change):
    X, y, is_source = halves(5000)
    rows = [{"a": a, "b": b, "c": 0.0, "d": "pq"[int(c > 0)]} for a, b, c in X]
    name, value = {
        "new category": ("d", lambda row: "r" if row["b"] > 0 else row["d"]),
        "gaps": ("b", lambda row: None if row["d"] == "p" else row["b"]),
        "spread": ("b", lambda row: 3 * row["b"]),
        "constant moves": ("c", lambda row: row["b"]),
    }[change]
    for row in rows[4000:]:
        row[name] = value(row)
    first = next(e for e in drifts(Fusion().replay(rows, y, is_source)) if e.kind == "target_shift")
    assert 4000 <= first.row < 4500 and first.features == [name]


def test_a_change_of_meaning_is_found_and_the_old_rows_are_dropped():
    stream = streams.relabeled(streams.gaussians(2, seed=3, rows=9000), 6100)
    replay = Fusion().replay(*stream)
    (event,) = drifts(replay)
    assert event.kind == "label_drift" and 6100 <= event.row <= 6600
    assert event.evidence["error_now"] > event.evidence["error_before"]
    assert replay.events[-1].evidence["source_rows"] < stream.is_source[5500:].sum()
    assert accuracy(replay, stream.y, stream.is_source, 2000) > 0.85


def test_a_lower_rate_of_false_alarms_needs_more_evidence():
    X, y, is_source = halves(9000)
    X[6000:, 1] += 0.45
    eager, wary = (Fusion(false_alarm_every=n).replay(X, y, is_source) for n in (2000, 10**12))
    assert any(event.row >= 6000 and event.features == ["x1"] for event in drifts(eager))
    assert drifts(wary) == []


def test_p_values_are_not_too_small_when_nothing_changes():
    rng = np.random.default_rng(0)
    shifts = [feature_shift(rng.lognormal(size=(1000, 3))).p_values.min() for _ in range(600)]
    rises = [error_rise(rng.random(600) < 0.1) for _ in range(600)]
    assert np.mean(np.array(shifts) < 0.05) <= 0.05
    assert np.mean([rise is not None and rise.p_value < 0.05 for rise in rises]) <= 0.07


def test_the_status_describes_both_windows():
    stream = messy(5000).cut(0, 3000)
    replay = Fusion(status_every=1500).replay(*stream)
    assert [(status.row, status.kind) for status in replay.statuses] == [
        (1499, "status"),
        (2999, "status"),
    ]
    status = replay.statuses[-1]
    assert [label for label, _ in status.recall] == replay.classes
    assert 0.2 < status.effective_sample_size / sum(status.weight_histogram.counts) < 0.9
    biased = next(feature for feature in status.features if feature.name == "x0")
    gap = np.abs(np.cumsum(biased.target) - np.cumsum([biased.source, biased.weighted], axis=1))
    assert gap[1].max() < 0.7 * gap[0].max()
    colours = next(feature for feature in status.features if feature.name == "x4")
    assert sorted(colours.categories) == ["blue", "green", "red"]
    assert sum(colours.target) == pytest.approx(0.75, abs=0.07)


def test_the_estimate_sees_that_the_target_is_harder_than_the_source():
    rng = np.random.default_rng(0)
    is_source = rng.random(15_000) < 0.1
    X = rng.normal(size=(15_000, 3)) * np.where(is_source[:, None], [3, 1, 1], [0.7, 1, 1])
    y = (X[:, 0] + 0.6 * rng.normal(size=15_000) > 0).astype(int)
    replay = Fusion().replay(X, y, is_source)
    truth, status = accuracy(replay, y, is_source, 4500), replay.statuses[-1]
    assert status.source_accuracy > truth + 0.1
    assert status.estimated_target_accuracy == pytest.approx(truth, abs=0.05)


def test_the_range_widens_as_the_target_leaves_the_source():
    X, y, is_source = halves(3000)
    statuses = []
    for offset in 0, 8:
        X[~is_source, 1] += offset
        statuses += Fusion(status_every=3000).replay(X, y, is_source).statuses
    near, far = statuses
    assert near.uncovered_share == 0 and np.ptp(near.accuracy_range) < 0.08
    assert far.uncovered_share > 0.95 and np.ptp(far.accuracy_range) > 0.35


def test_a_classs_reserve_does_not_count_in_the_sources_histogram():
    X, _, is_source = halves(6000, share=0.7)
    X[:, 0] = X[:, 0] > 2
    fusion = Fusion(source_window=400)
    fusion.replay(X, X[:, 0] > 0, is_source)
    flag = next(feature for feature in fusion.status().features if feature.name == "x0")
    assert flag.source[-1] < 0.05 and fusion.status(features=False).features == []


def test_the_status_of_a_new_classifier_holds_no_figures():
    status = Fusion().status()
    assert status.source_accuracy is status.estimated_target_accuracy is None
    assert status.effective_sample_size is None and status.features == []
