"""Rows come out by time, and outputs go back to the file's order, in memory and on disk."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from msgspec import Struct, structs

from densiflow.schemas.block import Block, Objects, objects
from densiflow.tables import ordering
from densiflow.tables.ordering import InTimeOrder
from densiflow.tables.writers import Shape, Writer
from tests.files.kit import messages, metrics, run, save


class Labeled(Block, kw_only=True):
    categories: Objects
    unused: Objects


class Result(Struct):
    id: int
    name: str
    value: list[float]


@pytest.fixture(params=[2**20, 3000], ids=["in memory", "on disk"], autouse=True)
def memory(request, monkeypatch):
    monkeypatch.setattr(ordering, "MEMORY_BYTES", request.param)
    monkeypatch.setattr(ordering, "_PIECE_BYTES", 5000)


@pytest.mark.parametrize("shuffled", [False, True])
def test_rows_come_whole_by_time_and_ties_as_they_came(shuffled):
    random = np.random.default_rng(0)
    times = random.integers(20, size=300).astype(float)
    cells = objects([7, "7", "a\nb", None, True])
    whole = Labeled(
        ids=random.choice(cells, 300),
        streams=random.choice(cells[1:3], 300),
        times=times if shuffled else np.sort(times),
        numbers=random.normal(size=(300, 2)),
        categories=random.choice(cells, (300, 3)),
        unused=np.empty((300, 0), object),
    )
    ordered = InTimeOrder(whole[start : start + 40] for start in range(0, 400, 40))
    blocks, places = zip(*ordered, strict=True)
    order = np.argsort(whole.times, kind="stable")
    assert (ordered.rows, ordered.moved) == (300, shuffled)
    assert np.concatenate(places).tolist() == order.tolist()
    found, expected = (structs.astuple(block) for block in (Labeled.join(blocks), whole[order]))
    with np.printoptions(threshold=10**6, floatmode="unique"):
        assert repr(found) == repr(expected)


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
def test_outputs_go_back_to_their_places(suffix):
    file = io.BytesIO()
    writer = Writer(
        file, suffix, Result, Shape(spread={"value": dict.fromkeys("xy", pa.float64())})
    )
    for places in np.split(np.random.default_rng(0).permutation(300), 5):
        rows = [Result(place, f'"n"\n{place}', [0.5, place / 4]) for place in places.tolist()]
        writer.write(rows, places)
    writer.finish()
    writer.close()
    file.seek(0)
    if suffix == ".jsonl":
        frame = pd.read_json(file, lines=True)
        frame["value.y"] = frame["value"].str[1]
    else:
        frame = pd.read_csv(file) if suffix == ".csv" else pd.read_parquet(file)
    assert frame[["id", "name", "value.y"]].to_numpy().tolist() == [
        [place, f'"n"\n{place}', place / 4] for place in range(300)
    ]


def test_ids_that_change_their_type_go_back_too():
    file = io.BytesIO()
    writer = Writer(file, ".csv", Result, Shape())
    writer.write([Result(7, "a", [])], np.array([1]))
    writer.write([Result("x", "b", [])], np.array([0]))
    writer.finish()
    assert file.getvalue().splitlines()[1:] == [b'"x","b","[]"', b'7,"a","[]"']


@pytest.mark.parametrize(
    "command",
    ["density {0} --value latency --key host", "classify --source {0} --target {0} --label kind"],
)
def test_a_file_newest_first_gets_the_results_of_time_order_in_its_own_order(command):
    rows = metrics(200)
    for name, content in (("old", rows), ("new", rows[::-1])):
        options = f"--time time --id request -o {name}.jsonl"
        run(f"{command.format(save(f'{name}.csv', content))} {options}")
    assert [result["id"] for result in messages("old.jsonl")] == [row["request"] for row in rows]
    assert messages("new.jsonl") == messages("old.jsonl")[::-1]
