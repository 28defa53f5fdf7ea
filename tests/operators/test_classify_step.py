import gzip
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from densiflow.estimators.fusion.settings import MAX_CLASSES, FusionSettings
from densiflow.operators.classify.ordering import OrderBuffer
from densiflow.operators.classify.pages import PageCache, Pages
from densiflow.operators.classify.predictions import ClassifyOutput
from densiflow.operators.classify.step import ClassifyStep
from densiflow.operators.classify.waiting import WaitingRoom
from densiflow.operators.state.shard import Shard
from densiflow.operators.state.store import MemoryStore
from densiflow.schemas.feature_block import Role
from tests.kit import blocks
from tests.kit.classify_case import classified, placed

COUNT = 3000


def run(pieces, estimator="default", most_waiting=100, shard=None):
    """Restarts before each piece."""
    shard, output = shard or Shard.in_memory({}), ClassifyOutput()
    model = FusionSettings(estimator=estimator, status_every=700)
    for piece in pieces:
        waiting = WaitingRoom(shard, most_waiting)
        step = ClassifyStep(model, blocks.FEATURES, ["weighted"], 0)
        step.process(shard, waiting, piece, output)
        waiting.save()
    return output


def rows(count, streams=1):
    return placed(blocks.labeled_rows(count, streams))


def with_retractions():
    block = rows(COUNT, 2)
    block = block[
        np.insert(np.arange(COUNT), [200, 1500, 1500], np.flatnonzero(block.is_source)[:3])
    ]
    block.roles[[200, 1501, 1502]] = Role.RETRACTION
    return block


@cache
def in_one_block(estimator):
    return blocks.by_stream(run([with_retractions()], estimator))


@pytest.mark.parametrize("estimator", ["default", "paper"])
@settings(max_examples=3)
@given(cuts=st.lists(st.integers(0, COUNT), min_size=3, max_size=10))
def test_cuts_and_restarts_change_nothing(estimator, cuts):
    pieces = blocks.pieces(with_retractions(), cuts)
    assert blocks.by_stream(run(pieces, estimator)) == in_one_block(estimator)


def test_early_rows_wait_for_the_first_model_up_to_the_limit():
    block = rows(600)
    targets = block.ids[~block.is_source].tolist()
    patient = run([block], most_waiting=10_000).messages["predictions"]
    assert [(p.id, p.status) for p in patient] == [(row, "ok") for row in targets]
    hurried = run([block], most_waiting=10).messages["predictions"]
    unanswered = sum(p.status == "warming_up" for p in hurried)
    assert unanswered > 0
    assert {(p.label, p.confidence) for p in hurried[:unanswered]} == {(None, None)}
    assert hurried[unanswered:] == patient[unanswered:]


def test_rows_stop_waiting_after_the_stated_time_across_a_restart():
    block, shard = rows(50), Shard.in_memory({})
    output = run([block[~block.is_source]], shard=shard)
    WaitingRoom(shard, 100).pass_time(59, 60, output)
    assert output.messages["predictions"] == []
    WaitingRoom(shard, 100).pass_time(1, 60, output)
    assert len(output.messages["predictions"]) == (~block.is_source).sum()
    assert "waiting/s0" not in shard.data


def test_a_class_past_the_limit_is_a_dead_letter():
    block = blocks.labeled_rows(MAX_CLASSES + 3, 1)
    block.labels[:] = [*range(MAX_CLASSES), True, 5, "one more"]
    output = run(blocks.pieces(placed(block), [40]))
    assert [letter.offset for letter in output.messages["dead_letters"]] == [100, 102]
    assert len(output.messages["weighted"]) == MAX_CLASSES + 1


def test_a_source_row_from_the_future_does_not_push_out_the_rest():
    block = rows(COUNT)
    block.times[np.flatnonzero(block.is_source)[200]] = 7.3e12
    predictions = run([block]).messages["predictions"][-1000:]
    right = [p.label == (block.numbers[p.id, 0] > 1) for p in predictions if p.label != "late"]
    assert np.mean(right) > 0.9


def test_a_threshold_decides_and_reasons_name_the_feature_that_matters():
    block = blocks.labeled_rows(1500, 1)
    block.labels[block.labels == "late"] = True
    model = FusionSettings(positive="true", threshold=0.05, reasons=1)
    predictions = classified(block, blocks.FEATURES, model).messages["predictions"][-500:]
    for prediction in predictions:
        shares = {share.label: share.value for share in prediction.probabilities}
        assert prediction.label is (shares[True] >= 0.05)
        assert prediction.confidence == shares[prediction.label]
    assert min(prediction.confidence for prediction in predictions) < 0.5
    assert np.mean([[r.feature for r in p.reasons] == ["a"] for p in predictions]) > 0.7


def test_a_status_says_that_the_source_has_one_class():
    block = blocks.labeled_rows(600, 1)
    block.labels[block.is_source] = "fraud"
    status = classified(block, blocks.FEATURES, FusionSettings(status_every=600)).messages[
        "events"
    ][-1]
    assert status.health.estimated_target_accuracy is None
    assert "`otherwise`" in status.health.warnings[0]


def test_a_released_shard_opens_with_its_journal_and_all_its_held_rows():
    """It had learned 1,000 of these rows, held the last 100 for order, and 5 for a model."""
    sample = Path(__file__).parents[1] / "samples" / "classify-shard-1.gz"
    data, seen = msgspec.msgpack.decode(gzip.decompress(sample.read_bytes()))
    shard = Shard(MemoryStore(data | {"waits clock": b"59.5"}), MemoryStore(seen), {"shards": 16})
    assert "0/s0" in shard.data
    step, output = ClassifyStep(FusionSettings(), blocks.FEATURES, [], np.inf), ClassifyOutput()
    waiting = WaitingRoom(shard, 100)
    (held,) = OrderBuffer(Pages(shard, PageCache(0)), 1000).release(10**6)
    original = rows(1100)[1000:]
    for column in ("ids", "times", "numbers", "categories", "labels", "roles", "offsets"):
        assert getattr(held, column).tolist() == getattr(original, column).tolist()
    step.process(shard, waiting, held, output)
    assert step.models.find(shard, "s0").model.count == 1100
    labels = [prediction.label for prediction in output.messages.pop("predictions")]
    assert np.mean(np.array(labels, object) == (held.numbers[~held.is_source, 0] > 1)) > 0.75
    waiting.pass_time(0.5, 60, output)
    assert [p.stream for p in output.messages["predictions"]] == ["no labels"] * 5
