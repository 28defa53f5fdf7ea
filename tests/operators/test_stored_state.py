"""A shard of each job as the first release stored it. Every later release must open these.

`python -m tests.operators.test_stored_state` writes the samples of a new format. Keep the old ones.
"""

import gzip
from pathlib import Path

import msgspec
import numpy as np
import pytest

from densiflow.estimators.fusion.settings import FusionSettings
from densiflow.estimators.gleam.settings import GleamSettings
from densiflow.estimators.stored import Format, StateError
from densiflow.operators.classify.ordering import OrderBuffer
from densiflow.operators.classify.step import ClassifyStep
from densiflow.operators.classify.waiting import WaitingRoom
from densiflow.operators.density.step import DensityStep
from densiflow.operators.output import Output
from densiflow.operators.state.shard import Shard
from densiflow.operators.state.store import MemoryStore
from densiflow.schemas.messages import Query
from tests.kit import blocks

SAMPLES = Path(__file__).parents[1] / "samples"
FIXED = {"shards": 16}


def density_step():
    return DensityStep(GleamSettings(), ["a"], None, np.inf)


def classify_step():
    return ClassifyStep(FusionSettings(), blocks.FEATURES, "source", [], np.inf)


def write_samples():
    density, classify = Shard.in_memory(FIXED), Shard.in_memory(FIXED)
    for piece in blocks.pieces(blocks.values(1500, 1), [1490, 1495]):
        density_step().process(density, piece, Output())
    rows, waiting = blocks.labeled_rows(1100, 1), WaitingRoom(classify, 100)
    offsets = np.arange(len(rows))
    rows.places = np.column_stack([offsets, 0 * offsets, offsets])
    unlabeled = rows[~rows.is_source][:5]
    unlabeled.streams[:] = "no labels"
    for piece in (rows[:990], rows[990:1000], unlabeled):
        classify_step().process(classify, waiting, piece, Output())
    waiting.save()
    OrderBuffer(classify, 1000).hold(rows[1000:])
    for name, shard in {"density": density, "classify": classify}.items():
        data = msgspec.msgpack.encode([dict(shard.data), dict(shard.seen)])
        (SAMPLES / f"{name}-shard-1.gz").write_bytes(gzip.compress(data, mtime=0))


def sample(name):
    stores = msgspec.msgpack.decode(gzip.decompress((SAMPLES / name).read_bytes()))
    return Shard(*map(MemoryStore, stores), FIXED)


def test_a_density_shard_opens_with_its_journal():
    shard = sample("density-shard-1.gz")
    assert "0/s0" in shard.data
    answer = density_step().answer(shard, Query("s0", 1, quantile=[0.5]))
    assert (shard.header.streams, answer.count) == (1, 1500)
    assert answer.quantile == [pytest.approx(1, abs=0.1)]


def test_a_classify_shard_opens_with_its_journal_and_its_held_rows():
    shard, step, output = sample("classify-shard-1.gz"), classify_step(), Output()
    assert "0/s0" in shard.data
    waiting = WaitingRoom(shard, 100)
    (held,) = OrderBuffer(shard, 1000).release(10**6)
    step.process(shard, waiting, held, output)
    assert step.models.find(shard, "s0").model.count == 1100
    labels = [prediction.label for prediction in output.messages["predictions"]]
    assert np.mean(np.array(labels, object) == (held.numbers[~held.is_source, 0] > 1)) > 0.75
    assert len(waiting.take("no labels")) == 5


def test_bytes_of_another_kind_or_a_later_release_are_refused():
    saved = Format("thing", 2, list[int], (list,)).pack([1, 2])
    for opener, data, words in (
        (Format("thing", 1, list[int]), saved, "saved in format 2"),
        (Format("other", 1, list[int]), saved, "not a saved other"),
        (Format("thing", 2, list[int], (list,)), saved[:-1], "damaged"),
    ):
        with pytest.raises(StateError, match=words):
            opener.unpack(data)


if __name__ == "__main__":
    write_samples()
