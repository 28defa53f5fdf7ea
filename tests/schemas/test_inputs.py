"""Which topics an input names."""

import msgspec
import pytest

from densiflow.schemas.inputs import KeyedInput


def test_a_pattern_matches_whole_names():
    source = KeyedInput(topic_pattern="metrics-(eu|us)")
    names = ["metrics-eu", "metrics-eu-dead", "old-metrics-us"]
    assert list(filter(source.reads, names)) == ["metrics-eu"]


def test_one_key_in_a_list_keeps_the_state_of_that_key_alone():
    assert KeyedInput(topic="t", key=["host"]).fixed_key == "host"


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({}, "exactly one of"),
        ({"topic": "a", "topic_pattern": "a"}, "exactly one of"),
        ({"topic": []}, "length >= 1"),
        ({"topic": ["a;b"]}, "matching regex"),
        ({"topic_pattern": ""}, "length >= 1"),
        ({"topic_pattern": "a("}, "not a regular expression"),
        ({"topic_pattern": "(?P<region>eu)"}, "Java"),
        ({"topic": "a", "key": ["host", "host"]}, "named twice"),
    ],
)
def test_refusals(keys, reason):
    with pytest.raises(msgspec.ValidationError, match=reason):
        msgspec.convert(keys, KeyedInput)
