import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from densiflow.estimators import Gleam
from densiflow.estimators.gleam.settings import GleamSettings
from densiflow.tables import delimited
from tests.files.kit import as_csv, messages, metrics, refusal, run, save
from tests.kit.cases import validator

ROWS = metrics(400)


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("", {}),
        ("--estimator paper --base gaussian", {"estimator": "paper", "base": "gaussian"}),
        ("--window 100 --no-learn-outliers", {"window": 100, "learn_outliers": False}),
        ("--bounds 0 null --no-forget", {"bounds": (0, None), "forget": False}),
    ],
)
def test_scores_are_the_librarys(options, settings, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 4000)
    run(f"density {save('in.csv', ROWS)} --value latency -o o.jsonl {options}")
    model = Gleam.from_settings(GleamSettings(**settings).forgetting())
    expected = model.score_then_learn(np.array([row["latency"] for row in ROWS]))
    p_values = np.array([score["p_value"] for score in messages("o.jsonl")], float)
    np.testing.assert_array_equal(p_values, expected.p_value)


def test_outputs_fit_the_schemas_and_the_summary_names_what_matters():
    rows = [*ROWS, ROWS[0] | {"latency": "slow"}, ROWS[0] | {"request": "odd", "latency": 1e6}]
    said = run(
        f"density {save('in.csv', rows)} --value latency --key host --id request -o scores.jsonl "
        "--snapshots snapshots.jsonl --dead-letters dead_letters.jsonl --report r.html"
    )
    for output, count in {"scores": 401, "snapshots": 2, "dead_letters": 1}.items():
        found = messages(f"{output}.jsonl")
        assert len(found) == count
        validator(output).validate(found[-1])
    assert "402 rows, 1 skipped" in said
    assert "row 401: field 'latency' is 'slow', not a number" in said
    assert "id odd in" in said
    assert "402 rows, 1 skipped" in Path("r.html").read_text()


def test_field_paths_reach_into_json():
    rows = [{"timing": {"ms": 1.5}, "items": [{"price": 2}]}, "not an object"]
    run(f"density {save('in.jsonl', rows)} --value timing.ms --value items.0.price -o o.jsonl")
    assert [score["value"] for score in messages("o.jsonl")] == [[1.5, 2]]


@pytest.mark.parametrize("name", ["o.csv", "o.tsv", "o.CSV.gz", "o.parquet"])
def test_tables_hold_the_scores(name):
    command = f"density {save('in.csv', ROWS)} --value latency --value share --time time -o"
    run(f"{command} o.jsonl")
    run(f"{command} {name}")
    if name.endswith("parquet"):
        table = pd.read_parquet(name)
    else:
        table = pd.read_csv(name, sep="\t" if "tsv" in name else ",", float_precision="round_trip")
    scores = pd.DataFrame(messages("o.jsonl"))
    assert table[["value.latency", "value.share"]].values.tolist() == scores["value"].tolist()
    assert table["p_value"].equals(scores["p_value"])
    assert table["id"].equals(scores["id"])
    assert pd.Timestamp(table["time"][0]) == pd.Timestamp(ROWS[0]["time"], tz="UTC")


def test_text_is_never_a_formula_or_a_terminal_code():
    hosts = ["=1+1", "@SUM(A1)", "-2+3", "+cmd", "-5", "\x1b[2Jweb"]
    rows = [{"host": host, "v": -1} for host in hosts]
    said = run(f"density {save('in.jsonl', rows[::-1])} --value v --key host -o o.csv")
    table = pd.read_csv("o.csv")[::-1]
    assert table["stream"].tolist() == [f"'{host}" for host in hosts[:4]] + hosts[4:]
    assert set(table["value"]) == {-1}
    assert "\x1b" not in said


def test_an_output_never_overwrites_an_input():
    save("in.csv", ROWS)
    os.link("in.csv", "same.csv")
    assert "is an input" in refusal("density in.csv --value latency -o same.csv")
    assert "two outputs" in refusal("density in.csv --value latency -o a.csv --snapshots ./a.csv")
    assert Path("in.csv").read_text() == as_csv(ROWS)


def test_a_failed_run_leaves_the_folder_as_it_was(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 4000)
    save("in.csv", as_csv(ROWS) + 'r,t,h,1,1,"open\nr,t,h,1,1,k\n')
    save("o.csv", "earlier")
    assert "quote" in refusal("density in.csv --value latency -o o.csv --snapshots s.parquet")
    assert sorted(os.listdir()) == ["in.csv", "o.csv"]
    assert Path("o.csv").read_text() == "earlier"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o o.xlsx", "must end in"),
        ("-o nowhere/o.csv", "Cannot write nowhere/o.csv"),
        ("--window 3", "--window cannot be '3'"),
        ("--window 100 --half-life 100", "one way to forget"),
        ("--half-life-seconds 60", "--time"),
        ("--components 2", "components"),
        ("--value LATENCY", "named twice"),
        ("--encoding klingon", "not a known encoding"),
        ("--load-model in.csv", "not a saved model file"),
    ],
)
def test_bad_options_get_one_line(options, cause):
    assert cause in refusal(f"density {save('in.csv', ROWS)} --value latency {options}")


def test_pipes_in_and_out_without_flink():
    command = "-X importtime -m densiflow.cli.main density - --value latency -o -"
    piped = gzip.compress(as_csv(ROWS).encode())
    done = subprocess.run([sys.executable, *command.split()], input=piped, capture_output=True)
    assert [json.loads(line)["id"] for line in done.stdout.splitlines()] == list(range(1, 401))
    assert b"standard input: 400 rows" in done.stderr
    assert b"pyflink" not in done.stderr
