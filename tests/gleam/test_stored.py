"""State saved by earlier releases must still open. A new format adds samples, and keeps these."""

import json
from pathlib import Path

import numpy as np
import pytest

from densiflow.estimators import Gleam
from densiflow.estimators.stored import StateError

SAMPLES = Path(__file__).parent.parent / "samples"
# Each sample has scored 300 values, half near 20 and half near 30 in every dimension.
DIMENSIONS = {"default": 1, "window": 1, "cluster": 1, "sample": 2, "joint": 2, "pca": 3}


@pytest.mark.parametrize("name", DIMENSIONS)
def test_a_saved_estimator_opens_and_goes_on(name: str) -> None:
    g = Gleam.from_bytes((SAMPLES / f"gleam-v1-{name}.bin").read_bytes())
    assert (g.count, g.dimensions) == (300, DIMENSIONS[name])
    assert g.scoring_density is not None
    assert set((g.scoring_density.modes().ravel() / 10).round()) == {2, 3}
    scores = g.score_then_learn(np.outer([20, 30, 500], np.ones(g.dimensions)))
    assert scores.outlier.tolist() == [False, False, True]
    assert np.mean(g.sample(2000, seed=0) < 25) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("name", DIMENSIONS)
def test_it_goes_on_as_it_did_in_the_first_release(name: str) -> None:
    expected = json.loads((SAMPLES / "gleam-v1-p-values.json").read_text())[name]
    upgraded = Gleam.from_bytes((SAMPLES / f"gleam-v1-{name}.bin").read_bytes()).to_bytes()
    g, random = Gleam.from_bytes(upgraded), np.random.default_rng(0)
    x = random.normal(size=(2400, g.dimensions)) + random.choice([20, 30], (2400, 1))
    np.testing.assert_allclose(g.score_then_learn(x).p_value[::300], expected, rtol=1e-4)


def test_other_bytes_are_refused() -> None:
    saved = (SAMPLES / "gleam-v1-default.bin").read_bytes()
    for data, message in [
        (b"", "not a saved gleam"),
        (saved[:-20], "damaged"),
        (saved[:6] + b"\x09" + saved[7:], "format 9"),
    ]:
        with pytest.raises(StateError, match=message):
            Gleam.from_bytes(data)
