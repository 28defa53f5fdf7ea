"""Reading only the named fields gives what reading whole documents does."""

import json

from hypothesis import example, given, settings
from hypothesis import strategies as st

from densiflow.schemas.codecs.json_fields import JsonReader
from densiflow.schemas.mapping import pluck
from tests.kit.malformed import GOOD, KINDS

NAMES = st.sampled_from(["timing", "ms", "0", "timing.ms", "é", 'a"b', "", "schema", "payload"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=70),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=4),
    max_leaves=8,
)
PAYLOADS = st.one_of(
    st.builds(json.dumps, st.dictionaries(NAMES, VALUES), ensure_ascii=st.booleans()).map(
        str.encode
    ),
    st.sampled_from([GOOD, *(payload for payload, _ in KINDS)]),
)
PATHS = st.lists(st.lists(NAMES, min_size=1, max_size=3).map(".".join), min_size=1, max_size=3)


@settings(max_examples=200)
@given(st.lists(PAYLOADS, max_size=6), PATHS)
@example([GOOD, *(payload for payload, _ in KINDS), GOOD], ["timing.ms"])
@example([b'{"timing":{"ms":null},"timing.ms":1}', b'{"timing":[2]}'], ["timing.ms", "timing.0"])
def test_each_record_reads_as_it_would_alone_and_whole(payloads, paths):
    problems = {}
    column = JsonReader().fields(payloads, paths, problems)
    for row, payload in enumerate(payloads):
        alone = {}
        documents = JsonReader().documents([payload], paths, alone)
        assert problems.get(row) == alone.get(0)
        for path in paths:
            assert repr(column(path)[row]) == repr(pluck(documents, path)[0])
