import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from densiflow.schemas import cells
from densiflow.schemas.codecs.codec import Codec
from densiflow.schemas.codecs.envelopes import unwrap
from tests.kit.formats import CONNECT_DECIMAL, change_event, connect_envelope, read_both_ways

DECIMAL = {"type": "bytes", "name": CONNECT_DECIMAL, "parameters": {"scale": "2"}}
ROW = {"shop": "a", "at": "1970-01-01 00:01:00+00:00", "price": {"net": -12.5}}


def read(documents, paths):
    return read_both_ways(Codec(), [json.dumps(one).encode() for one in documents], paths)


def enveloped(schema, value):
    fields = [schema | {"field": "x"}]
    return {"schema": {"type": "struct", "fields": fields}, "payload": {"x": value}}


def test_the_row_comes_out_alone():
    assert unwrap(connect_envelope("a", 60, -1250)) == ROW
    assert unwrap(connect_envelope("a", 60, -1250, as_change=True)) == ROW
    assert unwrap(change_event(ROW)) == ROW
    assert unwrap({"schema": DECIMAL, "payload": "MH4="}) == {"value": 124.14}


def test_paths_through_the_envelope_still_lead_somewhere():
    paths = ["price.net", "after.price.net", "payload.after.price.net", "source.ts_ms", "op"]
    assert read([connect_envelope("a", 60, 150, as_change=True)], paths) == [[1.5] * 3 + [5, "c"]]


@pytest.mark.parametrize(
    ("schema", "sent", "value"),
    [
        (DECIMAL, "1234", -0x289208 / 100),
        (DECIMAL, 12.5, 12.5),
        (DECIMAL, None, None),
        (DECIMAL, "not base64", "not base64"),
        ({"type": "array", "items": DECIMAL}, ["ZA=="], [1]),
        ({"type": "map", "values": DECIMAL}, {"net": "ZA=="}, {"net": 1}),
        ({"name": "io.debezium.data.VariableScaleDecimal"}, {"scale": 1, "value": "GQ=="}, 2.5),
    ],
)
def test_decimals(schema, sent, value):
    assert read([enveloped(schema, sent)], ["x"]) == [[value]]


def test_a_date_is_a_time_as_the_time_and_stays_a_number_as_a_feature():
    payload = json.dumps(enveloped({"name": "io.debezium.time.Date"}, 20_000)).encode()
    fields = Codec().fields([payload, b'{"x": 7}'], {}, None, ["x"])
    assert cells.times(fields("x", as_time=True), "x", {}).tolist() == [20_000 * 86_400_000, 7000]
    assert fields("x") == [20_000, 7]


def test_an_envelope_with_no_row_says_so_and_a_lookalike_is_left_alone():
    documents = [
        change_event(None, "d"),
        {"schema": None, "payload": None},
        {"schema": "public", "payload": {"x": 1}},
        {"schema": {"type": "struct"}, "payload": {"x": 1}, "x": 2},
        change_event(4) | {"before": 3, "x": 3},
    ]
    assert read(documents, ["x"]) == [
        "the record is a change event with no row: a delete",
        "the record is a tombstone: its envelope has no payload",
        [None],
        [2],
        [3],
    ]


WORDS = st.sampled_from(["type", "name", "fields", "field", "items", "parameters", "scale", "x"])
ANYTHING = st.recursive(
    st.none() | st.integers() | WORDS | st.just(CONNECT_DECIMAL) | st.just("ZA=="),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(WORDS, ANYTHING, max_size=3), ANYTHING)
def test_a_broken_schema_costs_no_other_record(schema, value):
    documents = [enveloped(schema, value), {"schema": schema | {"type": "x"}, "payload": value}]
    assert read([*documents, {"x": 1}], ["x"])[-1] == [1]
