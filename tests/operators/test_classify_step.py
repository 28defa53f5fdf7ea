from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from densiflow.estimators.fusion.settings import MAX_CLASSES, FusionSettings
from densiflow.operators.classify.step import ClassifyStep
from densiflow.operators.classify.waiting import WaitingRoom
from densiflow.operators.output import Output
from densiflow.operators.state.shard import Shard
from tests.kit import blocks

COUNT = 5000


def run(pieces, estimator="default", most_waiting=100, shard=None):
    """Restarts before each piece."""
    shard, output = shard or Shard.in_memory({}), Output()
    model = FusionSettings(estimator=estimator, status_every=700)
    for piece in pieces:
        waiting = WaitingRoom(shard, most_waiting)
        step = ClassifyStep(model, blocks.FEATURES, "source", ["weighted"], 0)
        step.process(shard, waiting, piece, output)
        waiting.save()
    return output


@cache
def in_one_block(estimator):
    return blocks.by_stream(run([blocks.labeled_rows(COUNT, 2)], estimator))


@pytest.mark.parametrize("estimator", ["default", "paper"])
@settings(max_examples=4)
@given(cuts=st.lists(st.integers(0, COUNT), min_size=3, max_size=15))
def test_cuts_and_restarts_change_nothing(estimator, cuts):
    pieces = blocks.pieces(blocks.labeled_rows(COUNT, 2), cuts)
    assert blocks.by_stream(run(pieces, estimator)) == in_one_block(estimator)


def test_early_rows_wait_for_the_first_model_up_to_the_limit():
    block = blocks.labeled_rows(2000, 1)
    targets = block.ids[~block.is_source].tolist()
    patient = run([block], most_waiting=10_000).messages["predictions"]
    assert [(p.id, p.status) for p in patient] == [(row, "ok") for row in targets]
    hurried = run([block], most_waiting=10).messages["predictions"]
    unanswered = sum(p.status == "warming_up" for p in hurried)
    assert unanswered > 0
    assert {(p.label, p.confidence) for p in hurried[:unanswered]} == {(None, None)}
    assert hurried[unanswered:] == patient[unanswered:]


def test_rows_stop_waiting_after_the_stated_time_across_a_restart():
    block, shard = blocks.labeled_rows(50, 1), Shard.in_memory({})
    output = run([block[~block.is_source]], shard=shard)
    WaitingRoom(shard, 100).pass_time(59, 60, output)
    assert output.messages["predictions"] == []
    WaitingRoom(shard, 100).pass_time(1, 60, output)
    assert len(output.messages["predictions"]) == (~block.is_source).sum()
    assert "waiting/s0" not in shard.data


def test_a_class_past_the_limit_is_a_dead_letter():
    block = blocks.labeled_rows(MAX_CLASSES + 3, 1)
    block.labels[:] = [*range(MAX_CLASSES), True, 5, "one more"]
    output = run(blocks.pieces(block, [40]))
    assert [letter.offset for letter in output.messages["dead_letters"]] == [100, 102]
    assert len(output.messages["weighted"]) == MAX_CLASSES + 1


def test_a_source_row_from_the_future_does_not_push_out_the_rest():
    block = blocks.labeled_rows(COUNT, 1)
    block.times[np.flatnonzero(block.is_source)[200]] = 7.3e12
    predictions = run([block]).messages["predictions"][-1000:]
    right = [p.label == (block.numbers[p.id, 0] > 1) for p in predictions if p.label != "late"]
    assert np.mean(right) > 0.9
