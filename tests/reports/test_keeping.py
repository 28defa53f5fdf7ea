"""What the reports keep is bounded, and does not depend on how the messages were cut."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from densiflow.reports.density.outline import Outline
from densiflow.reports.history import History
from densiflow.reports.sample import Sample, sampling_keys, taken
from densiflow.reports.streams import Streams
from densiflow.schemas.messages import Event


def fill(sample, streams, names, keys):
    rows = streams.count(names)
    sample.add(rows.codes, np.array(keys, float), lambda kept: {"ordinal": rows.ordinals[kept]})


@given(
    st.lists(st.tuples(st.sampled_from("abcde"), st.integers(0, 20)), min_size=1, max_size=200),
    st.sets(st.integers(1, 199)),
)
def test_a_sample_holds_the_lowest_keys_wherever_blocks_are_cut(rows, cuts):
    streams = Streams()
    sample = Sample(streams, budget=12, fewest=3, most=8)
    for start, stop in pairwise([0, *sorted(c for c in cuts if c < len(rows)), len(rows)]):
        names, keys = zip(*rows[start:stop], strict=True)
        fill(sample, streams, list(names), keys)
    for name, code in streams.codes.items():
        keys = [key for stream, key in rows if stream == name]
        lowest = sorted(range(len(keys)), key=keys.__getitem__)[: sample.allowance]
        assert sample.of(code)["ordinal"].tolist() == [row + 1 for row in lowest]
        assert streams["rows"][code] == len(keys)


@pytest.mark.parametrize("stream_count", [1, 50, 2000])
def test_a_sample_stays_within_its_budget_when_every_row_is_wanted(stream_count):
    streams = Streams()
    sample = Sample(streams, budget=1000, fewest=2, most=100)
    names = [str(row % stream_count) for row in range(2000)]
    for block in range(50):
        fill(sample, streams, names, -np.arange(2000) - 2000 * block)
        held = sum(len(chunk["key"]) for chunk in sample._chunks)
        assert held <= 1.5 * max(1000, 2 * stream_count) + 100


def outlined(rows, cuts):
    streams = Streams(*Outline.TOTALS)
    outline = Outline(streams, budget=12, most=8, favoured=list)
    for start, stop in pairwise([0, *sorted(c for c in cuts if c < len(rows)), len(rows)]):
        names, values = zip(*rows[start:stop], strict=True)
        counted, matrix = streams.count(list(names)), np.array(values, float)[:, None]
        columns = {"ordinal": counted.ordinals, "value": matrix}
        outline.add(counted, matrix, partial(taken, columns))
    kept = {name: outline.of(code) for name, code in streams.codes.items()}
    return {name: taken(r, outline.shaping(r, outline.buckets)) for name, r in kept.items()}


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 20)), min_size=1, max_size=200),
    st.sets(st.integers(1, 199)),
)
def test_an_outline_holds_the_extremes_wherever_blocks_are_cut(rows, cuts):
    whole = outlined(rows, [])
    for name, kept in outlined(rows, cuts).items():
        values = [value for stream, value in rows if stream == name]
        assert (kept["value"].min(), kept["value"].max()) == (min(values), max(values))
        assert kept["ordinal"].tolist() == whole[name]["ordinal"].tolist()
        assert len(kept["ordinal"]) <= 3 * 8


def test_the_random_sample_covers_the_stream_and_every_phase_of_a_cycle():
    chosen = np.argsort(sampling_keys(np.arange(1.0, 240_001), latest=False))[:4800]
    for bins in (chosen % 24, chosen // 10_000):
        assert np.abs(np.bincount(bins) - 200).max() < 55


def event(count, **evidence):
    return Event(count, "", None, count, "retrain", evidence)


@given(st.integers(1, 300), st.integers(2, 16))
def test_a_history_keeps_the_first_the_last_and_an_even_spread(total, most):
    history = History(Event, most, budget=10**9, latest=False)
    for count in range(total):
        history.add(0, event(count))
    counts = [kept.count for kept in history.of(0)]
    assert (counts[0], counts[-1]) == (0, total - 1)
    assert min(total, most // 2) <= len(counts) <= most
    assert len(set(np.diff(counts[:-1]))) <= 1


def test_a_live_history_keeps_the_latest_and_a_repeat_replaces_its_twin():
    history = History(Event, 3, budget=10**9, latest=True)
    for count in range(10):
        history.add(0, event(count))
    history.add(0, event(9, final=1.0))
    assert history.of(0) == [event(7), event(8), event(9, final=1.0)]


def test_past_its_budget_a_history_keeps_the_newest_of_the_streams_last_heard():
    history = History(Event, 16, budget=20_000, latest=False)
    for code in range(500):
        for count in range(5):
            history.add(code, event(count))
            assert history.bytes <= 20_000
    assert (history.of(0), history.of(499)) == ([], [event(4)])
