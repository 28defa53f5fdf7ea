"""The public interface."""

import doctest
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

from benchmarks.fusion import streams
from densiflow.estimators import Fusion
from densiflow.estimators.fusion import engine
from densiflow.estimators.fusion import fusion as module
from densiflow.estimators.fusion.settings import FusionSettings
from tests.fusion.streams import VARIANTS, accuracy, halves, messy

TESTS = Path(__file__).parents[1]


def test_the_examples_run():
    manual = doctest.testfile(str(TESTS.parent / "docs" / "fusion.md"), module_relative=False)
    for result in manual, doctest.testmod(module):
        assert result.attempted and not result.failed


def test_lists_arrays_dicts_and_frames_agree():
    (numbers, colours), y, is_source, _ = messy(900)
    frame = pd.DataFrame(numbers, columns=list("abcd")).assign(colour=colours[:, 0])
    frame = frame[["a", "colour", "b", "c", "d"]]
    nullable = frame.convert_dtypes().astype({"colour": "category"})
    inputs = [frame.to_numpy(), frame.to_numpy().tolist(), frame.to_dict("records"), nullable]
    expected = Fusion().replay(frame, pd.Series(y), pd.Series(is_source)).probabilities
    for X in inputs:
        np.testing.assert_array_equal(Fusion().replay(X, y, is_source).probabilities, expected)


def test_a_frames_columns_go_by_name():
    X, y, _ = halves(300)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    fusion = Fusion()
    fusion.learn_source(frame, y)
    assert fusion.predict(frame[["c", "b", "a"]].assign(extra="x")) == fusion.predict(frame)
    with pytest.raises(ValueError, match="lacks a; it has b, c"):
        fusion.predict(frame[["b", "c"]])
    with pytest.raises(ValueError, match="feature b must hold numbers"):
        fusion.predict(frame.assign(b="many"))


def test_a_refused_first_input_fixes_no_columns():
    fusion = Fusion()
    with pytest.raises(ValueError, match="label of row 0"):
        fusion.learn_source([[1, 2]], [None])
    with pytest.raises(ValueError, match="must have shape"):
        fusion.learn_source([1, 2], ["a", "b"])
    fusion.learn_source([[1, 2, 3]], ["a"])
    assert fusion.count == 1


def test_no_rows_are_no_trouble():
    fusion = Fusion()
    assert fusion.classify_target([]) == fusion.predict([]) == []
    fusion.replay(*halves(600))
    assert fusion.classify_target([]) == fusion.predict(np.empty((0, 3))) == []


@pytest.mark.parametrize("share", [0.0, 0.002, 0.1, 1.0])
@pytest.mark.parametrize("make", VARIANTS.values(), ids=VARIANTS)
def test_rows_until_ready_is_exact(make, share):
    X, y, is_source = halves(2000, share=share)
    fusion = make()
    fusion.replay(X[:20], y[:20], is_source[:20])
    rows = fusion.rows_until_ready(is_source[20:])
    assert (rows is None) == (share == 0)
    last = 20 + (rows or 1980) - 1
    assert set(fusion.replay(X[20:last], y[20:last], is_source[20:last]).labels) <= {None}
    assert not fusion.ready
    fusion.replay(X[[last]], y[[last]], is_source[[last]])
    assert fusion.ready == (rows is not None)


@pytest.mark.parametrize("make", VARIANTS.values(), ids=VARIANTS)
def test_a_few_rows_are_enough_to_predict(make):
    fusion = make()
    assert fusion.predict([[1.0]]) == [None]
    fusion.learn_source([[0.0], [0.1], [1.0], [1.1]], ["a", "a", "b", "b"])
    assert fusion.predict([[0.05], [1.05]]) == ["a", "b"]
    assert not fusion.ready and len(fusion.to_bytes()) < 2000


def test_weights_rescue_a_learner_that_cannot_fit_everywhere():
    stream = streams.parabola(50, seed=0, rows=12_000)
    scores = [
        accuracy(
            Fusion(learner=LogisticRegression(C=100), weighting=weighting).replay(*stream),
            stream.y,
            stream.is_source,
            3000,
        )
        for weighting in (True, False)
    ]
    assert scores[0] > scores[1] + 0.15


def test_without_weighting_all_weights_are_1():
    assert set(Fusion(weighting=False).replay(*messy(1000)).weights) == {1.0}


@pytest.mark.parametrize("make", VARIANTS.values(), ids=VARIANTS)
def test_a_users_learner_works_but_cannot_be_saved(make):
    X, y, is_source = halves(2000)
    fusion = make(learner=LogisticRegression())
    assert accuracy(fusion.replay(X, y, is_source), y, is_source, 500) > 0.9
    with pytest.raises(TypeError, match="LogisticRegression cannot be saved without pickle"):
        fusion.to_bytes()


def test_a_users_learners_probabilities_are_averaged():
    X, y, _, _ = streams.rare(streams.clusters(0, rows=30_000), 1, 1, 0, rows=6000, rate=0.02)
    fusion = Fusion(learner=LogisticRegression(), source_window=1000)
    fusion.learn_source(X[:3000], y[:3000])
    ours = fusion.predict_proba(X[3000:])[:, fusion.classes.index(1)]
    alone = LogisticRegression().fit(X[:3000], y[:3000]).predict_proba(X[3000:])[:, 1]
    assert len(set(ours)) > 2500
    assert ours.mean() == pytest.approx(y.mean(), rel=0.3)
    assert average_precision_score(y[3000:], ours) > 0.9 * average_precision_score(y[3000:], alone)


def test_a_learner_without_probabilities_votes():
    X, y, is_source = halves(1500)
    assert accuracy(Fusion(learner=LinearSVC()).replay(X, y, is_source), y, is_source, 500) > 0.9


@pytest.mark.parametrize("learner", [KNeighborsClassifier(), "svm", LogisticRegression])
def test_a_learner_must_be_a_classifier_that_takes_weights(learner):
    with pytest.raises(TypeError, match="sample_weight"):
        Fusion(learner=learner)


@pytest.mark.parametrize(
    "bad",
    [
        {"source_window": 3},
        {"estimator": "best"},
        {"tau": np.nan},
        {"threshold": 1.0},
        {"threshold": 0.1, "miss_cost": 5},
    ],
)
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Fusion(**bad)


def test_retuning_keeps_the_state_or_names_what_cannot_change():
    fusion = Fusion.from_settings(FusionSettings(), numeric=["a", "b", "c"], categorical=[])
    fusion.replay(*halves(600))
    with pytest.raises(ValueError, match="ensemble_size cannot change from 6 to 2"):
        fusion.retune(FusionSettings(ensemble_size=2))
    fusion.retune(msgspec.structs.replace(fusion.settings, status_every=100))
    restored = Fusion.from_bytes(fusion.to_bytes())
    assert [status.row for status in restored.replay(*halves(200)).statuses] == [99, 199]


@pytest.mark.parametrize("rows", [8, 700])
@pytest.mark.parametrize("make", VARIANTS.values(), ids=VARIANTS)
def test_a_whole_source_is_learned_alike_in_any_order(make, rows):
    X, y, _ = halves(rows + 300, features=1)
    source, target = np.arange(rows), X[rows:]
    first, second = make(), make()
    assert [event.kind for event in first.fit(X[source], y[source], target)] == ["retrain"]
    source = source[np.argsort(y[source])]
    second.fit(X[source], y[source], target[::-1])
    assert first.ready and first.classes == second.classes
    np.testing.assert_array_equal(first.predict_proba(target), second.predict_proba(target))
    assert np.mean(first.predict(target) == y[rows:]) > 0.8


@pytest.mark.parametrize("make", VARIANTS.values(), ids=VARIANTS)
def test_a_whole_source_may_hold_an_id_and_be_followed_by_an_empty_one(make, monkeypatch):
    monkeypatch.setattr(engine, "_NAMES_PER_FEATURE", 10)
    X, y, _ = halves(700, features=1)
    rows = [[x, f"id {row}"] for row, (x,) in enumerate(X)]
    fusion = make()
    fusion.fit(rows[:550], y[:550], rows[550:])
    fusion.fit([], [], rows[550:])
    assert np.mean(Fusion.from_bytes(fusion.to_bytes()).predict(rows[550:]) == y[550:]) > 0.9


def test_a_loaded_model_is_fitted_to_a_new_target_without_a_source():
    X, y, _ = halves(2000)
    fusion = Fusion(review_share=0.1, positive=1)
    fusion.fit(X[:400], y[:400])
    fusion = Fusion.from_bytes(fusion.to_bytes())
    fusion.fit(X[:0], [], X[400:] - 1)
    assert np.mean(fusion.predict(X[400:] - 1)) == pytest.approx(0.1, abs=0.005)
    assert fusion.weights([[-1, -1, -1]])[0] > 1.5
