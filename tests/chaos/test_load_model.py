"""A job that starts from a `--save-model` file, from topic to topic."""

from pathlib import Path

import numpy as np

from densiflow.operators.model_file import load_models
from tests.files.kit import run as run_command
from tests.files.kit import save
from tests.kit.cases import interrupt
from tests.kit.classify_case import ClassifyCase
from tests.kit.density_case import DensityCase


def test_each_shard_takes_its_streams_once_even_after_the_file_has_gone(make_case, tmp_path):
    values = np.random.default_rng(1).lognormal(size=1400).tolist()
    rows = [{"host": f"host-{row % 7}", "timing.ms": x} for row, x in enumerate(values)]
    history, file = save(f"{tmp_path}/history.csv", rows), tmp_path / "saved.models"
    run_command(f"density {history} --value timing.ms --key host --no-forecast --save-model {file}")
    monitors = load_models(file)
    case = make_case(DensityCase, load_model=str(file), forecast=False, parallelism=2)
    case.streams = 2
    case.feed(400)
    with case.run() as run:
        case.wait_for_answers(run)
        interrupt(run)
    file.unlink()
    case.change(load_model=None)
    case.streams = 7
    case.feed(1400)
    with case.run() as run:
        case.wait_for_answers(run)
    case.assert_answered_once()
    scores = sorted(case.read("scores"), key=lambda score: int(score["id"].rpartition(":")[2]))
    for stream, monitor in monitors.items():
        own = [score for score in scores if score["stream"] == stream]
        expected = monitor.score_then_learn([score["value"] for score in own]).p_value
        np.testing.assert_allclose([score["p_value"] for score in own], expected, rtol=1e-6)


def test_a_classify_job_labels_before_any_source_row_comes(make_case, tmp_path):
    points = np.random.default_rng(1).normal(size=(900, 2)).tolist()
    rows = [
        {"shop": row % 3, "a": a, "b": b, "kind": int(a > 0)} for row, (a, b) in enumerate(points)
    ]
    history, file = save(f"{tmp_path}/history.csv", rows), Path(tmp_path, "saved.models")
    sides = f"--source {history} --target {history} --label kind --key shop"
    run_command(f"classify {sides} --save-model {file}")
    case = make_case(ClassifyCase, load_model=str(file), features={"numeric": ["a", "b"]})
    for row in range(60):
        record = {"shop": row % 3, "a": 2 - row % 2 * 4, "b": 0}
        case.send("target", record, "predictions", timestamp=case.start_ms + row, partition=0)
    case.rows = 60
    case.finish()
    with case.run() as run:
        case.wait_for_answers(run)
    labels = {
        int(each["id"].rpartition(":")[2]): each["label"] for each in case.read("predictions")
    }
    assert labels == {row: 1 - row % 2 for row in range(60)}
