"""No stored layout changes without a new version."""

import json
from typing import Annotated

import numpy as np
import pytest
from msgspec import Struct, defstruct
from numpy.typing import NDArray

from densiflow.estimators.stored import Format, Shape
from tests.kit.layouts import RELEASED, UNRELEASED, formats, lines

FORMATS = formats()


@pytest.mark.parametrize("lock", FORMATS)
def test_a_layout_is_as_its_version_was_locked(lock):
    layout, name = lines(FORMATS[lock]), FORMATS[lock][0].name
    if (RELEASED / lock).exists():
        locked = json.loads((RELEASED / lock).read_text())
        assert layout == locked, f"raise the version of {name}, and add an upgrade"
    else:
        assert not [line for line in layout if "IMPLICIT" in line]
        advice = f"run: python -m tests.kit.layouts '{name}'"
        assert (UNRELEASED / lock).exists(), advice
        assert layout == json.loads((UNRELEASED / lock).read_text()), advice


def test_every_released_format_still_has_a_reader_and_no_lock_is_left_over():
    names = {lock.rpartition("-")[0] for lock in FORMATS}
    released = {path.name.rpartition("-")[0] for path in RELEASED.iterdir()}
    assert "gleam" in released
    assert released <= names
    assert {path.name for path in UNRELEASED.glob("*.json")} <= FORMATS.keys()


def test_a_lock_sees_what_is_stored_and_nothing_else():
    def locked(name="Inner", tag="inner", field="rows", dtype=np.float64, width=3, **options):
        rows = Annotated[NDArray[dtype], Shape("rows", width)]
        inner = defstruct(name, [(field, rows)], tag=tag, **options)

        class Outer(Struct):
            parts: list[inner | None]

        return lines([Format("thing", 1, Outer)])

    assert locked(name="Renamed") == locked()
    for change in ({"tag": "other"}, {"field": "other"}, {"dtype": np.float32}, {"width": 4}):
        assert locked(**change) != locked()
    for implicit in ({"tag": True}, {"array_like": True}, {"omit_defaults": True}):
        assert "IMPLICIT" in str(locked(**implicit))
