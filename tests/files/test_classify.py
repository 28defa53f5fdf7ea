import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from densiflow.estimators import Fusion
from densiflow.estimators.fusion.settings import FusionSettings
from densiflow.tables import delimited
from tests.files.kit import messages, metrics, refusal, run, save
from tests.kit.cases import validator

SOURCE, TARGET = metrics(600), metrics(200, seed=1)


def classify(source, target, options=""):
    sides = f"--source {save('source.csv', source)} --target {save('target.csv', target)}"
    said = run(f"classify {sides} --label kind -o predictions.jsonl {options}")
    return messages("predictions.jsonl"), said


def without(rows, column):
    return [{name: cell for name, cell in row.items() if name != column} for row in rows]


@pytest.mark.parametrize("estimator", ["default", "paper"])
def test_with_times_the_rows_are_merged_as_the_job_merges_them(estimator, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 4000)
    times = iter(np.random.default_rng(0).integers(1_700_000_000, 1_700_000_200, 800).tolist())
    source, target = ([row | {"time": next(times)} for row in rows] for rows in (SOURCE, TARGET))
    predictions, _ = classify(source, target, f"--time time --estimator {estimator}")

    rows = pd.DataFrame(source + target).sort_values("time", kind="stable")
    is_source = rows.index < len(source)
    settings = FusionSettings(estimator=estimator)
    model = Fusion.from_settings(settings, ["latency", "share"], ["host"])
    replay = model.replay(rows, rows["kind"].tolist(), is_source, rows["time"].to_numpy())
    assert [p["id"] for p in predictions] == (rows.index[~is_source] - len(source) + 1).tolist()
    waited = replay.labels.count(None)
    confidences = replay.probabilities[waited:].max(axis=1).tolist()
    assert [p["confidence"] for p in predictions[waited:]] == confidences
    assert {p["status"] for p in predictions} == {"ok"}


def test_a_sorted_source_does_as_well_as_a_shuffled_one(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 4000)
    shuffled, said = classify(SOURCE, TARGET, "--source-window 100")
    by_label = sorted(SOURCE, key=lambda row: row["kind"])
    assert classify(by_label, TARGET, "--source-window 100")[0] == shuffled
    assert "a seeded sample of 300" in said
    assert classify(SOURCE, TARGET, "--source-window 100 --seed 1")[0] != shuffled


def test_true_labels_are_measured_and_never_learned():
    predictions, said = classify(SOURCE, TARGET)
    right = np.mean([p["label"] == row["kind"] for p, row in zip(predictions, TARGET, strict=True)])
    assert right > 0.9
    assert f"{right:.2%} on 200 rows" in said
    assert re.search(r"9\d\.\d\d% without weights|100.00% without", said)
    majority = pd.DataFrame(SOURCE)["kind"].mode()[0]
    share = np.mean([row["kind"] == majority for row in TARGET])
    assert f"{share:.2%} by the source's majority class" in said
    unlabeled, said = classify(SOURCE, without(TARGET, "kind"))
    assert unlabeled == predictions
    assert "Accuracy" not in said


def test_features_are_found_and_can_be_chosen():
    source = [row | {"n": n, "userId": n * 7, "extra": 1} for n, row in enumerate(SOURCE)]
    target = [row | {"n": 0, "userId": 0} for row in TARGET]
    _, said = classify(source, target)
    assert "2 numeric: latency, share" in said
    assert "1 categorical: host" in said
    for left_out in ("request (an id", "time (a time)", "n (a row", "userId (an id)", "extra (not"):
        assert left_out in said
    _, said = classify(source, target, "--ignore share --categorical N")
    assert "1 numeric: latency" in said
    assert "2 categorical: host, n" in said
    assert "categorical" not in classify(source, target, "--feature share")[1]


@pytest.mark.parametrize("labels", [(0, 1), (False, True), ("007", "None")])
def test_labels_keep_their_type(labels):
    source = [row | {"kind": labels[row["kind"] == "slow"]} for row in SOURCE]
    predictions, _ = classify(source, TARGET, "--weighted w.parquet")
    assert {repr(prediction["label"]) for prediction in predictions} == set(map(repr, labels))
    weighted = pd.read_parquet("w.parquet")
    assert weighted["label"].tolist() == [row["kind"] for row in source]
    assert weighted["features.latency"].tolist() == [row["latency"] for row in source]


def test_even_a_tiny_source_labels_every_row():
    target = [TARGET[0] | {"share": "about 1"}, TARGET[1] | {"host": "new"}, *TARGET[2:40]]
    predictions, said = classify(SOURCE[:8], target)
    assert [(p["id"], p["status"]) for p in predictions] == [(n + 1, "ok") for n in range(40)]
    assert "1 cell of 'share', as 'about 1' in row 1" in said


def test_each_pair_has_its_own_model():
    def flipped(row):
        other = {"fast": "slow", "slow": "fast"}[row["kind"]]
        return row | {"kind": other} if row["host"] == "Zürich" else row

    target = [*map(flipped, TARGET), TARGET[0] | {"host": "unknown"}]
    predictions, said = classify(list(map(flipped, SOURCE)), target, "--key host")
    assert (
        np.mean([p["label"] == r["kind"] for p, r in zip(predictions, target, strict=True)]) > 0.9
    )
    assert predictions[-1]["status"] == "warming_up"
    assert "1 more have no source rows" in said


def test_outputs_fit_the_schemas_and_slips_are_named():
    source = [*SOURCE, SOURCE[0] | {"kind": "NA"}, SOURCE[0] | {"kind": "Fast"}]
    outputs = "--events events.jsonl --weighted weighted.jsonl --dead-letters dead_letters.jsonl"
    _, said = classify(source, TARGET, f"--time time {outputs} --report r.html")
    for output in ("predictions", "events", "weighted", "dead_letters"):
        validator(output).validate(messages(f"{output}.jsonl")[-1])
    assert "row 601: field 'kind' is missing" in said
    assert "look alike" in said
    assert "without weights" in Path("r.html").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "--label COL"),
        ("--label latency", "limit is 100 classes"),
        ("--label kind --numeric kind", "two uses"),
        ("--label kind --ignore host --ignore share --ignore latency", "no column to learn from"),
    ],
)
def test_bad_options_get_one_line(options, cause):
    save("in.csv", SOURCE)
    assert cause in refusal(f"classify --source in.csv --target in.csv {options}")
