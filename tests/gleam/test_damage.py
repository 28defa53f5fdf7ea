"""Damaged state is refused, or else is safe to use: compiled loops check no bounds."""

import contextlib
import warnings
from pathlib import Path

import lz4.frame
import msgspec
import numpy as np
import pytest

from densiflow.estimators import Gleam
from densiflow.estimators.stored import StateError

SAMPLES = sorted((Path(__file__).parents[1] / "samples").glob("gleam-v1-*.bin"))
# The first release stored no checksum, so any damage to its state reaches the other checks.
HEADER = b"gleam\0\1"


def is_array(value):
    return isinstance(value, list) and len(value) == 3 and value[0] == "<f8"


def places(value):
    """Each list within `value`, with each of its indexes."""
    if isinstance(value, list) and not is_array(value):
        for index, item in enumerate(value):
            yield value, index
            yield from places(item)


def reshapings(array):
    dtype, shape, data = array
    whole = np.frombuffer(data, dtype).reshape(shape)
    for changed in (whole[:-1], whole[..., :-1], whole[None], whole.view(np.int64)):
        if whole.size:
            yield [changed.dtype.str, changed.shape, changed.tobytes()]


def damages(value):
    if is_array(value):
        yield from reshapings(value)
        for wrong in (np.nan, 1e300, 0.0, -1.0):
            yield [*value[:2], np.full(value[1], wrong).tobytes()]
    elif isinstance(value, list | bytes):
        yield value[:-1]
    elif isinstance(value, float):
        yield from (np.nan, np.inf, 0.0)
    elif type(value) is int:
        yield from (-1, 0, value + 1, 2**62)


def damaged(sample, damages_of):
    state = msgspec.msgpack.decode(lz4.frame.decompress(sample.read_bytes()[len(HEADER) :]))
    for holder, index in list(places(state)):
        original = holder[index]
        for holder[index] in damages_of(original):
            yield HEADER + lz4.frame.compress(msgspec.msgpack.encode(state))
        holder[index] = original


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_an_array_of_another_type_or_rank_is_refused(sample: Path) -> None:
    def wrong(value):
        return list(reshapings(value))[2:] if is_array(value) else []

    cases = list(damaged(sample, wrong))
    assert len(cases) >= 4
    for data in cases:
        with pytest.raises(StateError, match="damaged"):
            Gleam.from_bytes(data)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_damage_is_refused_or_harmless(sample: Path) -> None:
    outcomes = []
    for data in damaged(sample, damages):
        with contextlib.suppress(StateError), warnings.catch_warnings(action="ignore"):
            outcomes.append(False)
            g = Gleam.from_bytes(data)
            outcomes[-1] = True
            g.score_then_learn(np.outer([20, 30, 500], np.ones(g.dimensions or 1)))
            g.refit()
    assert 0.3 < 1 - np.mean(outcomes) < 1
