"""The stored form refuses what is damaged or newer, and a shard's own values outlive a release."""

import gzip
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
import pytest
from numpy.typing import NDArray

from densiflow.estimators.monitor.settings import MonitorSettings
from densiflow.estimators.stored import Format, Shape, StateError, require_indexes
from densiflow.operators.density.step import DensityStep
from densiflow.operators.output import Output
from densiflow.operators.state.shard import SWEEPS_PER_EXPIRY, Shard, check_fit
from densiflow.operators.state.store import MemoryStore
from densiflow.schemas.errors import UserError
from tests.kit import blocks

SAMPLES = Path(__file__).parents[1] / "samples"


class Tree(msgspec.Struct):
    values: Annotated[NDArray[np.float64], Shape("nodes", 2)]
    children: Annotated[NDArray[np.int64], Shape("nodes")] | None

    def check_stored(self):
        require_indexes(self.children, len(self.values), "a child")


FOREST = Format("forest", 1, dict[str, list[Tree]])


def forest(values=None, children=(0, 1, 2)):
    return {"a": [Tree(np.zeros((3, 2)) if values is None else values, np.array(children))]}


def test_bytes_of_another_kind_or_a_later_release_are_refused():
    saved = Format("thing", 2, list[int], (list,)).pack([1, 2])
    for opener, data, words in (
        (Format("thing", 1, list[int]), saved, "saved in format 2.*upgrade Densiflow"),
        (Format("other", 1, list[int]), saved, "not a saved other"),
        (Format("thing", 2, list[int], (list,)), saved[:-1], "damaged"),
    ):
        with pytest.raises(StateError, match=words):
            opener.unpack(data)


@pytest.mark.parametrize("headerless", [False, True])
@pytest.mark.parametrize("length", [10, 1000])
def test_any_changed_bit_is_refused(length, headerless):
    stored_as = Format("bytes", 2, bytes, (bytes,), headerless)
    saved = stored_as.pack(b"x" * length)
    assert stored_as.unpack(saved) == b"x" * length
    for place in range(8 * len(saved)):
        damaged = bytearray(saved)
        damaged[place // 8] ^= 1 << place % 8
        with pytest.raises(StateError):
            stored_as.unpack(bytes(damaged))


def test_each_version_is_upgraded_in_turn_and_none_may_be_left_out():
    upgrades = (lambda old: [*old, 2], lambda old: [*old, 3])
    versions = [Format("thing", n + 1, list[int], upgrades[:n]) for n in range(3)]
    assert [versions[2].unpack(each.pack([0])) for each in versions] == [[0, 2, 3], [0, 3], [0]]
    with pytest.raises(TypeError, match="needs an upgrade"):
        Format("thing", 3, list[int], upgrades[:1])


@pytest.mark.parametrize(
    ("state", "words"),
    [
        (forest(values=np.zeros((3, 1))), "values has the shape"),
        (forest(children=(0, 1)), "children has the shape"),
        (forest(children=(0, 1, 3)), "a child is out of range"),
        (forest(children=(0.0, 1.0, 2.0)), "float64 is in place of one of int64"),
    ],
)
def test_arrays_are_held_to_their_type_shape_and_range(state, words):
    assert FOREST.unpack(FOREST.pack(forest()))["a"][0].children.tolist() == [0, 1, 2]
    with pytest.raises(StateError, match=f"forest is damaged.*{words}"):
        FOREST.unpack(FOREST.pack(state))


def test_a_setting_that_is_newer_than_the_state_was_unset():
    check_fit({"shards": 16, "gone": 1}, {"shards": 16, "new": None})
    with pytest.raises(UserError, match="new was None and is now 3"):
        check_fit({"shards": 16}, {"shards": 16, "new": 3})


def test_timers_keep_their_names_and_the_earlier_time_through_a_restore():
    shard = Shard.in_memory({})
    times = [("tick", 20), ("tick", 30), ("tick", 11), ("sweep", 11), ("late", 12)]
    assert [shard.set_timer(*timer) for timer in times] == [True, False, True, True, True]
    restored = Shard(shard.data, shard.seen, {})
    assert [restored.take_timers(time) for time in (10, 11, 11)] == [
        set(),
        {"tick", "sweep"},
        set(),
    ]
    assert Shard(shard.data, shard.seen, {}).header.timers == {"late": 12}


def released_shard():
    """It has scored `blocks.values(1500, 1)`, and the last ten are in its journal."""
    stores = msgspec.msgpack.decode(gzip.decompress((SAMPLES / "density-shard-1.gz").read_bytes()))
    return Shard(*map(MemoryStore, stores), {"shards": 16})


def test_a_released_shard_goes_on_as_an_undisturbed_one():
    def p_values(shard, *parts):
        step = DensityStep(MonitorSettings(forecast=False), ["a"], None, np.inf)
        return [step.score(shard, block, Output()).p_value for block in parts][-1]

    later, shard = blocks.values(3000, 1, seed=1), released_shard()
    assert "0/s0" in shard.data
    expected = p_values(Shard.in_memory({}), blocks.values(1500, 1), later)
    first = p_values(shard, later[:100])
    rest = p_values(Shard(shard.data, shard.seen, {}), later[100:])
    np.testing.assert_allclose(np.append(first, rest), expected, rtol=1e-4)


def test_the_streams_of_a_released_shard_expire_on_time():
    shard = released_shard()
    assert (shard.header.streams, shard.header.timers) == (1, {})
    assert [shard.sweep() for _ in range(SWEEPS_PER_EXPIRY + 1)][-2:] == [[], ["s0"]]
