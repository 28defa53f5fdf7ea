import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from densiflow.schemas.codecs.avro import AvroDecoder
from densiflow.schemas.codecs.json import decode_json
from densiflow.schemas.codecs.registry import Registry
from densiflow.schemas.errors import UserError
from densiflow.schemas.feature_block import FEATURE_BLOCK
from densiflow.schemas.inputs import SchemaRegistry
from densiflow.schemas.mapping import Mapping, numbered_rows, pluck
from tests.kit.registry import StandInRegistry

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
    fill = mapping.value_block if mapping.values else mapping.feature_block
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


def test_brackets_in_text_or_side_by_side_are_not_nesting():
    _, problems = read(EVERYTHING, SOUND | {"note": '\\"' + "[" * 500, "wide": [[1]] * 500})
    assert problems == {}


def test_avro_follows_references_and_takes_no_outage_for_bad_data():
    inner = {"type": "record", "name": "Inner", "fields": [{"name": "b", "type": "long"}]}
    outer = {"type": "record", "name": "Outer", "fields": [{"name": "a", "type": "Inner"}]}
    with StandInRegistry() as registry:
        registry.add("inner", inner)
        number = registry.add(
            "outer", outer, references=[{"name": "Inner", "subject": "inner", "version": 1}]
        )
        record = b"\0" + number.to_bytes(4, "big") + b"\x0e"
        decode, problems = AvroDecoder(Registry(SchemaRegistry(url=registry.url))), {}
        assert decode([record, record + b"more", record[:-1], None], problems)[0] == {"a": {"b": 7}}
        assert list(problems) == [1, 2, 3]
        for url in (registry.url + "/wrong/path", registry.url):
            with pytest.raises(UserError, match="schema registry at"):
                AvroDecoder(Registry(SchemaRegistry(url=url)))([record], {})
            registry.is_down = True
