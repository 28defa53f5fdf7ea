import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from densiflow.operators.classify import ordering
from densiflow.operators.classify.ordering import NEVER, OrderBuffer
from densiflow.operators.classify.patience import Patience
from densiflow.operators.state.shard import Shard
from tests.kit import blocks


def rows_at(times, first_offset=0):
    block = blocks.labeled_rows(len(times), 1, seed=first_offset)
    block.ids += first_offset
    offsets = block.ids.astype(np.int64)
    block.places = np.column_stack([np.array(times, np.int64), offsets % 2, offsets])
    return block


def order_keys(block):
    return list(zip(block.places[:, 0], ~block.is_source, *block.places.T[1:], strict=True))


@given(st.lists(st.lists(st.integers(0, 30), min_size=1), min_size=1), st.lists(st.integers(0, 30)))
def test_rows_come_out_once_and_in_order_however_they_are_released(batches, watermarks):
    shard, held, released = Shard.in_memory({}), [], []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ordering, "CHUNK_ROWS", 3)
        patch.setattr(ordering, "CHUNKS_AT_ONCE", 2)
        for times in batches:
            block = rows_at(times, len(held))
            held += order_keys(block)
            OrderBuffer(shard, 10**6).hold(block)
        for watermark in [*sorted(watermarks), 30]:
            for block in OrderBuffer(shard, 10**6).release(watermark):
                released += order_keys(block)
            assert released == sorted(key for key in held if key[0] <= watermark)
    assert list(shard.data) == ["chunks"]


def test_the_cap_releases_the_oldest_rows():
    buffer = OrderBuffer(Shard.in_memory({}), 2500)
    buffer.hold(rows_at(range(5000)))
    released = [time for block in buffer.release(NEVER) for time in block.places[:, 0]]
    assert released == list(range(3000))
    assert len(buffer) == 2000


def ticks(patience, watermarks, newest):
    return [patience.tick(1, watermark, newest) for watermark in watermarks]


def test_silence_releases_the_newest_timestamp_and_no_more():
    assert ticks(Patience(2), [99, 99, 99], 5000) == [99, 99, 100]


def test_a_backlog_is_waited_for_and_a_trailing_clock_is_not():
    day = 86_400_000
    backlog, live = range(0, 100 * 60_000, 60_000), range(0, 100 * 1000, 1000)
    assert ticks(Patience(2), backlog, day) == list(backlog)
    assert ticks(Patience(2), live, day).index(day) == 16


def test_rows_held_over_a_restart_go_even_if_no_watermark_comes():
    assert ticks(Patience(2), [NEVER] * 20, 5000).index(5000) == 16
