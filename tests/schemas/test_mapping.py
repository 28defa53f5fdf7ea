import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from densiflow.estimators.stored import Format
from densiflow.schemas.codecs.json import decode_json
from densiflow.schemas.feature_block import FeatureBlock
from densiflow.schemas.mapping import Mapping, numbered_rows, pluck

FEATURE_BLOCK = Format("test", 1, FeatureBlock)
EVERYTHING = Mapping(numeric=["a"], categorical=["b"], label="c", key="d", time="e", id="a.b")
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
names = st.sampled_from("abcde")
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(names, inner), max_leaves=4
)
SOUND = {"a": 1, "b": "x", "c": 1, "d": "k", "e": 1.7e9, "a.b": 7}
records = st.dictionaries(names, values, max_size=2).map(lambda changes: SOUND | changes)


def read(mapping, *documents):
    problems = {}
    decoded = decode_json([json.dumps(document).encode() for document in documents], problems)
    start = numbered_rows(np.arange(len(documents)))
    fill = mapping.value_block if mapping.is_density else mapping.feature_block
    return fill(start, lambda path: pluck(decoded, path), problems), problems


@given(st.lists(records, min_size=1, max_size=6))
def test_a_record_reads_the_same_alone_as_among_others(documents):
    block, problems = read(EVERYTHING, *documents)
    alone = [read(EVERYTHING, document) for document in documents]
    assert problems == {row: found[0] for row, (_, found) in enumerate(alone) if found}
    kept = [FEATURE_BLOCK.pack(row) for row, _ in alone if len(row)]
    assert [FEATURE_BLOCK.pack(block[row : row + 1]) for row in range(len(block))] == kept


@pytest.mark.parametrize(
    "time",
    [
        1772323200,
        1772323200000,
        1772323200000000,
        1772323200000000000,
        "1772323200.0",
        "2026-03-01",
        "20260301",
        "2026-03-01 00:00:00",
        "2026-03-01T00:00:00.000000000Z",
        "2026-03-01T02:00:00+02:00",
    ],
)
def test_times_in_each_usual_spelling(time):
    block, _ = read(Mapping(values=["a"], time="e"), {"a": 1, "e": time})
    assert block.time_list() == [1772323200000]


@pytest.mark.parametrize(
    ("document", "found"),
    [
        ({"a": {"b": 1}}, 1),
        ({"a.b": 2}, 2),
        ({"a": {"b": 1}, "a.b": 2}, 1),
        ({"a": "text"}, None),
        ({"a": None}, None),
    ],
)
def test_paths(document, found):
    assert pluck([document], "a.b") == [found]
    assert pluck([{"list": [0, document]}], "list.1.a.b") == [found]


def test_features_may_be_missing_and_labels_keep_their_type():
    mapping = Mapping(numeric=["a"], categorical=["b"], label="c")
    cells = [(math.nan, 7, True), (None, 7.0, 1), ("", "7", "1"), ("2.5", None, 2.0), (True, "", 3)]
    block, problems = read(mapping, *(dict(zip("abc", row, strict=True)) for row in cells))
    assert problems == {}
    np.testing.assert_equal(block.numbers[:, 0], [math.nan, math.nan, math.nan, 2.5, 1])
    assert block.categories[:, 0].tolist() == ["7", "7", "7", None, None]
    assert json.dumps(block.labels.tolist()) == '[true, 1, "1", 2, 3]'


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"a": "1,5"}, "field 'a' is '1,5', not a number"),
        ({"a": math.inf}, "field 'a' is inf, not a finite number"),
        ({"b": "x" * 257}, "field 'b' is over 256 characters"),
        ({"c": None}, "field 'c' is missing"),
        ({"c": 0.5}, "field 'c' is 0.5, neither text nor"),
        ({"d": [1]}, "field 'd' is [1], not text or a number"),
        ({"e": "01/02/2026"}, "field 'e' is '01/02/2026', not an ISO time"),
    ],
)
def test_a_refusal_names_the_field(change, reason):
    block, problems = read(EVERYTHING, SOUND, SOUND | change)
    assert len(block) == 1
    assert problems[1].startswith(reason)


def test_each_field_is_a_stream_and_a_bad_or_missing_one_costs_only_itself():
    block, problems = read(
        Mapping(each=["a", "b"], key="d", id="c"),
        {"d": "x", "c": 0, "a": 1, "b": 2},
        {"d": "y", "c": 1, "b": "3"},
        {"d": "x", "c": 2, "a": "high", "b": 4},
        {"d": "x", "c": 3, "a": None, "b": math.nan},
        {"d": "x", "a": 5, "b": 6},
        {"d": "x", "c": 5, "a": True, "b": math.inf},
    )
    assert list(zip(block.ids, block.streams, block.numbers[:, 0], strict=True)) == [
        (0, "x/a", 1),
        (0, "x/b", 2),
        (1, "y/b", 3),
        (2, "x/b", 4),
    ]
    assert problems == {
        2: "field 'a' is 'high', not a number",
        3: "it has no value in any of ['a', 'b']",
        4: "field 'c' is missing or null",
        5: "field 'a' is True, not a number; field 'b' is inf, not a finite number",
    }


@given(st.lists(st.tuples(*[st.text("a/\\", max_size=3)] * 2), min_size=1, max_size=20))
def test_no_two_streams_share_a_name(keys):
    documents = [{"c": c, "d": d, "a": 1, "/a": 2} for c, d in keys]
    joined, _ = read(Mapping(values=["a"], key=["c", "d"]), *documents)
    assert len(set(joined.streams)) == len(set(keys))
    for key, count in ((["c", "d"], len(set(keys))), ("c", len(dict(keys))), (None, 1)):
        block, _ = read(Mapping(each=["a", "/a"], key=key), *documents)
        assert len(set(block.streams)) == 2 * count
    assert block.streams[:2].tolist() == ["a", "/a"]


def test_brackets_in_text_or_side_by_side_are_not_nesting():
    _, problems = read(EVERYTHING, SOUND | {"note": '\\"' + "[" * 500, "wide": [[1]] * 500})
    assert problems == {}
