import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from densiflow.cli.work import classify_run
from densiflow.estimators import Fusion
from densiflow.estimators.fusion.settings import FusionSettings
from densiflow.tables import delimited
from tests.files.kit import messages, metrics, refusal, run, save
from tests.kit.cases import validator
from tests.kit.classify_case import payments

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
    assert [p["id"] for p in predictions] == list(range(1, len(target) + 1))
    predictions = [predictions[row] for row in rows.index[~is_source] - len(source)]
    waited = replay.labels.count(None)
    confidences = replay.probabilities[waited:].max(axis=1).tolist()
    assert [p["confidence"] for p in predictions[waited:]] == confidences
    assert {p["status"] for p in predictions} == {"ok"}


def test_neither_files_order_changes_an_answer(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 4000)
    monkeypatch.setattr(classify_run, "TARGET_SAMPLE_ROWS", 150)
    source, options = SOURCE + SOURCE[:50], "--id request --review-share 0.1 --no-compare"
    shuffled, said = classify(source, TARGET, options)
    by_label = sorted(source, key=lambda row: row["kind"])
    assert classify(by_label, TARGET[::-1], options)[0][::-1] == shuffled
    assert "650 rows, at once" in said
    assert classify(source, TARGET, f"{options} --seed 1")[0] != shuffled


def test_the_summary_of_a_sample_counts_the_sample(monkeypatch):
    monkeypatch.setattr(classify_run, "SOURCE_CELLS", 0)
    _, said = classify(SOURCE * 2, TARGET, "--no-compare --memory-rows 1000")
    counts = re.search(
        r"sample of 1,000 rows of 1,200, at once: '\w+' \((\d+)\), '\w+' \((\d+)", said
    )
    assert int(counts[1]) + int(counts[2]) == 1000


def test_a_rare_class_is_measured_and_has_a_column():
    def rare(rows):
        return [
            row | {"kind": "slow" if row["latency"] > 2100 - 400 * row["share"] else "=ok"}
            for row in rows
        ]

    sides = f"--source {save('s.csv', rare(SOURCE[:150]))} --target {save('t.csv', rare(TARGET))}"
    said = run(f"classify {sides} --label kind --threshold 0.2 --no-compare -o out.parquet")
    found, truth = pd.read_parquet("out.parquet"), pd.DataFrame(rare(TARGET))["kind"] == "slow"
    assert np.allclose(found["probability.slow"] + found["probability.=ok"], 1)
    flagged = found["label"] == "slow"
    assert flagged.equals(found["probability.slow"] >= 0.2)
    precision = average_precision_score(truth, found["probability.slow"].astype(np.float32))
    assert (
        f"precision {truth[flagged].mean():.1%}, recall {flagged[truth].mean():.1%}, "
        f"average precision {precision:.3f}"
    ) in said


def test_a_source_of_one_class_is_said_plainly():
    _, said = classify([row for row in SOURCE if row["kind"] == "slow"], without(TARGET, "kind"))
    assert "every label so far is the same" in said
    assert "--otherwise" in said
    assert "accurate" not in said


def test_labels_by_id_give_the_results_of_the_same_labels_joined_beforehand():
    features, is_fraud, days, label_days = payments(600, 200, fraud_share=0.2)
    times, label_times = ((1.7e9 + 86400 * d).astype(int).tolist() for d in (days, label_days))
    target = [
        {"txn": f"t{n}", "at": times[n], "a": x[0], "b": x[1]} for n, x in enumerate(features)
    ]
    labels = [
        {"txn": f"t{n}", "known": label_times[n], "fraud": fraud}
        for n, fraud in enumerate(is_fraud.tolist())
    ]
    extra = [labels[0], labels[1] | {"known": 1.8e9}, labels[2] | {"txn": "unknown"}]
    extra[1]["fraud"] = not labels[1]["fraud"]
    files = f"--target {save('t.csv', target)} --labels {save('l.jsonl', labels + extra)}"
    options = "--id txn --label fraud --time at --label-time known --dead-letters dead.jsonl"
    said = run(f"classify {files} {options} -o out.jsonl")

    order = np.argsort([*times, *label_times], kind="stable")
    model = Fusion.from_settings(FusionSettings(), ["a", "b"])
    rows = order % len(target)
    replay = model.replay(features[rows, :2], is_fraud[rows], order >= 600, np.array(times)[rows])
    assert [p["label"] for p in messages("out.jsonl")] == replay.labels
    right = [a == b for a, b in zip(replay.labels, is_fraud, strict=True) if a is not None]
    assert f"{np.mean(right):.2%} on {len(right)} rows" in said
    assert "600 joined to their records (0 came first), 1 repeated, 1 too late, 1 for no" in said
    assert sorted(letter["offset"] for letter in messages("dead.jsonl")) == [602, 603]

    save("l.jsonl", [label | {"fraud": 1} for label in labels if label["fraud"]])
    said = run(f"classify {files} {options} --otherwise 0 -o out.jsonl")
    assert {p["label"] for p in messages("out.jsonl")} == {None, 0, 1}
    closed = np.array(times) <= max(times[-1], *np.array(label_times)[is_fraud]) - 30 * 86400
    answered = np.array([p["status"] == "ok" for p in messages("out.jsonl")])
    assert f"on {(closed & answered).sum()} rows" in said
    assert "whole numbers" in refusal(f"classify {files} {options} --otherwise fine")


def test_every_pair_of_several_keys_is_measured():
    def keyed(rows):
        return [row | {"till": n % 11} for n, row in enumerate(rows)]

    options = "--key host --key till --no-compare --events events.jsonl"
    predictions, _ = classify(keyed(SOURCE), keyed(TARGET), options)
    assert [p["stream"] for p in predictions] == [f"{r['host']}/{r['till']}" for r in keyed(TARGET)]
    right = pd.Series([p["label"] == r["kind"] for p, r in zip(predictions, TARGET, strict=True)])
    statuses = [event for event in messages("events.jsonl") if event["kind"] == "status"]
    assert len(statuses) == 22
    assert {s["stream"]: s["health"]["measured"]["accuracy"] for s in statuses} == pytest.approx(
        right.groupby([p["stream"] for p in predictions]).mean().to_dict()
    )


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
    assert "1 more are `warming_up`: they have no source rows" in said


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
        ("--label kind --labels in.csv --time time", "--labels needs --id"),
        ("--label kind --otherwise fast", "--otherwise needs --labels"),
        ("--label kind --labels in.csv --id request --time time --label-time x", "--label-time"),
        ("--label kind --numeric kind", "two uses"),
        ("--label kind --ignore host --ignore share --ignore latency", "no column to learn from"),
    ],
)
def test_bad_options_get_one_line(options, cause):
    save("in.csv", SOURCE)
    assert cause in refusal(f"classify --source in.csv --target in.csv {options}")
