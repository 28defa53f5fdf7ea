import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from densiflow.operators.classify import ordering
from densiflow.operators.classify.ordering import NEVER, OrderBuffer
from densiflow.operators.classify.pages import PageCache, Pages
from densiflow.operators.classify.watermark_timeout import WatermarkTimeout
from densiflow.operators.state.shard import Shard
from densiflow.schemas.block import objects
from tests.kit import blocks
from tests.kit.classify_case import CountingStore, fresh_pages, placed


def rows_at(times, first_offset=0):
    block = placed(blocks.labeled_rows(len(times), 1, seed=first_offset))
    block.offsets += first_offset
    block.timestamps, block.partitions = np.array(times, np.int64), block.offsets % 2
    block.topics = objects(["us", "eu", "asia"])[block.offsets % 3]
    return block


def order_keys(block):
    columns = block.timestamps, ~block.is_source, block.topics, block.partitions, block.offsets
    return list(zip(*columns, strict=True))


@settings(max_examples=40)
@given(st.lists(st.lists(st.integers(0, 30), min_size=1), min_size=1), st.lists(st.integers(0, 30)))
def test_rows_come_out_once_and_in_order_however_they_are_released(batches, watermarks):
    pages, held, released = fresh_pages(0), [], []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ordering, "CHUNK_ROWS", 3)
        patch.setattr(ordering, "CHUNKS_AT_ONCE", 3)
        patch.setattr(ordering, "MOST_OVERLAPPING", 1)
        for times in batches:
            block = rows_at(times, len(held))
            held += order_keys(block)
            OrderBuffer(pages, 10**6).hold(block)
        for watermark in [*sorted(watermarks), 30]:
            for block in OrderBuffer(pages, 10**6).release(watermark):
                released += order_keys(block)
            assert released == sorted(key for key in held if key[0] <= watermark)
    assert list(pages.shard.data) == ["chunks"]


@pytest.mark.parametrize("watermarks", [1, 100])
def test_a_merge_reads_each_row_a_few_times_however_many_blocks_overlap(watermarks, monkeypatch):
    monkeypatch.setattr(ordering, "CHUNK_ROWS", 40)
    store, count = CountingStore(), 8000
    buffer = OrderBuffer(Pages(Shard(store, CountingStore(), {}), PageCache(0)), count)
    for block in blocks.pieces(
        rows_at(np.random.default_rng(0).permutation(count)), range(40, count, 40)
    ):
        buffer.hold(block)
    times = np.linspace(0, count, watermarks + 1)[1:]
    released = [block.timestamps for time in times for block in buffer.release(time)]
    assert np.concatenate(released).tolist() == list(range(count))
    assert store.reads < 10 * count / 40


def test_the_cap_releases_the_oldest_rows():
    buffer = OrderBuffer(fresh_pages(), 2500)
    buffer.hold(rows_at(range(5000)))
    released = [time for block in buffer.release(NEVER) for time in block.timestamps]
    assert released == list(range(3000))
    assert len(buffer) == 2000


def test_all_shards_share_one_bounded_cache():
    block = rows_at(range(1000))
    cache, stores = PageCache(2.5 * block.nbytes), [CountingStore() for _ in range(4)]
    buffers = [OrderBuffer(Pages(Shard(store, {}, {}), cache), 10**6) for store in stores]
    for buffer, store in zip(buffers, stores, strict=True):
        buffer.hold(block)
        store.reads = 0
    for buffer in reversed(buffers):
        assert sum(map(len, buffer.release(1000))) == 1000
    assert [store.reads for store in stores] == [1, 1, 0, 0]


def ticks(timeout, watermarks, newest):
    return [timeout.tick(1, watermark, newest) for watermark in watermarks]


def test_silence_releases_the_newest_timestamp_and_no_more():
    assert ticks(WatermarkTimeout(2), [99, 99, 99], 5000) == [99, 99, 100]


def test_a_backlog_is_waited_for_and_a_trailing_clock_is_not():
    day = 86_400_000
    backlog, live = range(0, 100 * 60_000, 60_000), range(0, 100 * 1000, 1000)
    assert ticks(WatermarkTimeout(2), backlog, day) == list(backlog)
    assert ticks(WatermarkTimeout(2), live, day).index(day) == 16


def test_rows_held_over_a_restart_go_even_if_no_watermark_comes():
    assert ticks(WatermarkTimeout(2), [NEVER] * 20, 5000).index(5000) == 16
