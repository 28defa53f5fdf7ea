"""What every variant must keep to: batching, saving, causality, units and bounds."""

import math
from functools import cache

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from densiflow.estimators import Fusion
from densiflow.estimators.fusion import outcomes
from densiflow.estimators.fusion.rows import Rows
from densiflow.estimators.fusion.settings import MAX_CLASSES, MAX_MAGNITUDE
from tests.fusion.streams import VARIANTS, Stream, halves, messy

pytestmark = pytest.mark.parametrize("variant", VARIANTS)
STREAM = messy()
ROWS = len(STREAM.y)


def transcript(variant: str, stream: Stream, cuts=(), restore=False) -> tuple[dict, Fusion]:
    """All that the classifier says, in a form that does not show where the stream was cut."""
    fusion = VARIANTS[variant]()
    said = {"labels": [], "probabilities": [], "weights": [], "events": [], "statuses": []}
    for start, stop in zip([0, *cuts], [*cuts, None], strict=True):
        replay = fusion.replay(*stream.cut(start, stop))
        said["labels"] += replay.labels
        rows = zip(replay.probabilities, replay.known_classes, strict=True)
        said["probabilities"] += [row[:known].tobytes() for row, known in rows]
        said["weights"] += replay.weights.tolist()
        for name, items in ("events", replay.events), ("statuses", replay.statuses):
            said[name] += [msgspec.structs.replace(item, row=item.row + start) for item in items]
        if restore:
            fusion = Fusion.from_bytes(fusion.to_bytes())
    return said, fusion


@cache
def whole(variant: str) -> tuple[dict, bytes]:
    said, fusion = transcript(variant, STREAM)
    return said, fusion.to_bytes()


@settings(max_examples=4, derandomize=True, deadline=None)
@given(
    cuts=st.lists(st.integers(0, ROWS), min_size=1, max_size=12).map(sorted), restore=st.booleans()
)
def test_neither_batching_nor_saving_changes_a_bit(variant, cuts, restore):
    said, fusion = transcript(variant, STREAM, cuts, restore)
    assert (said, fusion.to_bytes()) == whole(variant)


def test_one_row_at_a_time_equals_one_batch(variant):
    said, fusion = transcript(variant, STREAM, range(1, ROWS))
    assert (said, fusion.to_bytes()) == whole(variant)


def test_no_target_label_is_read(variant):
    y = STREAM.y.copy()
    y[~STREAM.is_source] = object()
    assert transcript(variant, STREAM._replace(y=y))[0] == whole(variant)[0]


@pytest.mark.parametrize("cut", [333, 1251])
def test_no_later_row_reaches_a_prediction(variant, cut):
    other = messy(seed=1)
    spliced = Stream(
        Rows(*(np.concatenate([a[:cut], b[cut:]]) for a, b in zip(STREAM.X, other.X, strict=True))),
        *(np.concatenate([a[:cut], b[cut:]]) for a, b in zip(STREAM[1:], other[1:], strict=True)),
    )
    early = int((~STREAM.is_source[:cut]).sum())
    said, expected = transcript(variant, spliced)[0], whole(variant)[0]
    assert said["probabilities"][:early] == expected["probabilities"][:early]
    assert said["probabilities"][early:] != expected["probabilities"][early:]


def test_questions_change_nothing_and_agree_with_the_stream(variant):
    fusion = Fusion.from_bytes(whole(variant)[1])
    X = messy(seed=2).cut(0, 300).X
    probabilities = fusion.predict_proba(X)
    fusion.predict(X), fusion.weights(X), fusion.status()
    assert fusion.to_bytes() == whole(variant)[1]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    streamed = fusion.replay(X, [None] * 300, np.zeros(300, bool)).probabilities
    np.testing.assert_array_equal(streamed[0], probabilities[0])


def _with(array, row, value):
    array = array.copy()
    array[row] = value
    return array


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: {"X": Rows(_with(s.X.numbers, (-1, 2), np.inf), s.X.categories)}, "x2 is inf"),
        (lambda s: {"X": Rows(s.X.numbers[:, :3], s.X.categories)}, "shapes"),
        (lambda s: {"X": Rows(s.X.numbers, _with(s.X.categories, -1, 3))}, "must be text"),
        (lambda s: {"y": _with(s.y, s.is_source.nonzero()[0][-1], None)}, "str, int or bool"),
        (lambda s: {"y": _with(s.y, s.is_source.nonzero()[0][-1], 0.5)}, "str, int or bool"),
        (lambda s: {"y": np.arange(len(s.y))}, f"at most {MAX_CLASSES}"),
        (lambda s: {"y": s.y[1:]}, "one label for each"),
        (lambda s: {"is_source": s.is_source[1:]}, "one flag per row"),
        (lambda s: {"times": _with(s.times, -1, np.nan)}, "finite"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(variant, change, message):
    fusion, rows = Fusion.from_bytes(whole(variant)[1]), STREAM.cut(0, 600)
    with pytest.raises(ValueError, match=message):
        fusion.replay(*rows._replace(**change(rows)))
    assert fusion.to_bytes() == whole(variant)[1]


def test_results_follow_a_change_of_units(variant):
    X, y, is_source = halves(2000)
    X[:, 1] += ~is_source
    plain = VARIANTS[variant]().replay(X, y, is_source)
    scaled = VARIANTS[variant]().replay(X * [1e-8, 1e8, 1e3] + [0, 0, 1.7e12], y, is_source)
    assert np.mean(np.array(plain.labels) == np.array(scaled.labels)) > 0.99
    np.testing.assert_allclose(scaled.weights[:200], plain.weights[:200], rtol=0.02, atol=1e-3)


def test_state_stops_growing(variant, monkeypatch):
    monkeypatch.setattr(outcomes, "_PROBABILITIES", 2000)
    rng = np.random.default_rng(0)
    fusion, sizes = VARIANTS[variant](memory_rows=1000), []
    for part in range(4):
        X, y, is_source = halves(4000, seed=part, share=0.3)
        ids = rng.integers(10**12, size=(len(X), 1)).astype(str).astype(object)
        fusion.replay(Rows(X, ids), y, is_source)
        sizes.append((fusion.nbytes, len(fusion.to_bytes())))
    assert np.all(np.array(sizes[-1]) < 1.2 * np.array(sizes[1]))


def _column(kind: str, rng: np.random.Generator, rows: int) -> np.ndarray:
    normal, late = rng.normal(size=rows), np.arange(rows) > rows // 2
    return {
        "missing": np.full(rows, np.nan),
        "constant": np.full(rows, 7.25),
        "huge": MAX_MAGNITUDE * np.tanh(normal),
        "denormal": 5e-324 * rng.integers(3, size=rows),
        "tiny with a spike": np.where(rng.random(rows) < 0.003, MAX_MAGNITUDE, 1e-290 * normal),
        "vanishing": np.where(late, np.nan, normal),
        "appearing": np.where(late, normal, np.nan),
        "jumping": np.where(late, -1e90, normal),
        "flag": 1.0 * (rng.random(rows) < 0.01),
        "counter": np.arange(rows, dtype=float),
    }[kind]


def _finite(value) -> bool:
    if isinstance(value, dict):
        return all(map(_finite, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_finite, value))
    return not isinstance(value, float) or math.isfinite(value)


KINDS = "missing constant huge denormal vanishing appearing jumping flag counter"


@pytest.mark.filterwarnings("error")
@settings(max_examples=15, derandomize=True, deadline=None)
@given(
    kinds=st.lists(st.sampled_from([*KINDS.split(), "tiny with a spike"]), max_size=3),
    categories=st.sampled_from([0, 1, 5, 10**9]),
    classes=st.sampled_from([1, 2, MAX_CLASSES]),
    share=st.sampled_from([0.003, 0.1, 0.5, 0.99]),
    apart=st.booleans(),
)
def test_any_input_within_the_limits_gets_finite_answers(
    variant, kinds, categories, classes, share, apart
):
    rng, rows = np.random.default_rng(0), 1500
    is_source = _with(rng.random(rows) < share, 0, True)
    numbers = np.array([_column(kind, rng, rows) for kind in kinds]).reshape(-1, rows).T
    if apart:
        numbers = np.where(is_source[:, None], numbers, -numbers / 2)
    texts = rng.integers(categories or 1, size=(rows, 1)).astype(str).astype(object)
    X = Rows(numbers, texts if categories else np.full((rows, 1), None))
    fusion = VARIANTS[variant]()
    times = rng.choice([0, 1e9, 7e9], size=rows) if apart else None
    replay = fusion.replay(X, rng.integers(classes, size=rows), is_source, times)
    answered = replay.probabilities[[label is not None for label in replay.labels]]
    np.testing.assert_allclose(answered.sum(axis=1), 1)
    assert fusion.ready and replay.labels[-1] is not None
    assert np.isfinite(replay.weights).all() and (replay.weights >= 0).all()
    assert _finite(msgspec.to_builtins([replay.events, replay.statuses]))
    assert Fusion.from_bytes(fusion.to_bytes()).status() == fusion.status()
