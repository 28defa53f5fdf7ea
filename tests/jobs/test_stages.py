"""Both operators inside a user's own PyFlink job."""

import json
import os
import subprocess
import sys
from pathlib import Path


def test_both_stages_answer_every_row_and_decode_each_input_once(tmp_path):
    script = Path(__file__).with_name("own_job.py")
    environment = os.environ | {"FLINK_LOG_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, script], env=environment, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout.splitlines()[-1])
    scores = [message for output, message in result["messages"] if output == "scores"]
    fields = [(score["stream"], score["id"] - 2**53) for score in scores if score["stream"]]
    scores = [score for score in scores if not score["stream"]]
    labels = [message for output, message in result["messages"] if output == "predictions"]
    assert [score["id"] for score in scores] == list(range(1, 3001))
    assert abs(scores[-1]["density"] - 1 / 101) < 0.003
    assert [label["id"] for label in labels] == [n for n in range(1, 3001) if n % 5]
    right = sum(label["label"] is (label["id"] * 37 % 101 > 50) for label in labels)
    assert right / len(labels) > 0.95
    assert sorted(fields) == [
        *(("north/net", n) for n in range(1, 3001) if n != 7 and n % 1000),
        *(("north/tip", n) for n in range(1, 3001) if n not in (7, 8, 9)),
    ]
    letters = [message for output, message in result["messages"] if output == "dead_letters"]
    assert [letter["id"] for letter in letters[1:]] == [2**53 + 8, 2**53 + 9]
    assert letters[0]["id"].startswith("input:0:")
    assert [letter["reason"].split("'")[1] for letter in letters] == ["receipt", "tip", "tip"]
    # A second call of a batcher would see other batches.
    steps = [node["type"] for node in result["plan"]["nodes"]]
    assert sum(step.startswith("PythonCalc") for step in steps) == 4
