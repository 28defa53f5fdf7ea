"""Savepoints and checkpoints of the first release, installed from this repository's history."""

import io
import subprocess
import sys
import sysconfig
import tarfile
import venv
from pathlib import Path
from unittest.mock import patch

import msgspec
import pytest

from tests.kit.cases import interrupt, wait_until_running
from tests.kit.classify_case import ClassifyCase
from tests.kit.density_case import DensityCase
from tests.kit.waiting import wait_for

RELEASE = "9449c90"
ROOT = Path(__file__).parents[2]
FOLDERS = ("cli", "estimators", "jobs", "operators", "reports", "schemas")
STOPS = ("savepoint", "checkpoint")


def install_release(folder):
    """An environment with the release's code and this one's libraries. Returns its Python."""
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    if not (packages / "densiflow").exists():
        venv.create(folder, symlinks=True)
        libraries = (path for path in sys.path if path.endswith("site-packages"))
        (packages / "libraries.pth").write_text("\n".join(libraries))
        archive = subprocess.check_output(["git", "archive", RELEASE, *FOLDERS], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(packages / "densiflow", filter="data")
    python = str(folder / "bin" / "python")
    probe = "from densiflow.operators import functions, shard; print(functions.__file__)"
    assert subprocess.check_output([python, "-c", probe], text=True).startswith(str(packages))
    return python


@pytest.fixture(scope="session")
def released_run(pytestconfig):
    python = install_release(pytestconfig.cache.mkdir(f"release-{RELEASE}"))

    def start(case):
        with patch.object(sys, "executable", python):
            return case.run()

    return start


def stop(run, leaving):
    if leaving == "savepoint":
        interrupt(run)
    run.kill()


def assert_as_undisturbed(case, output, *fields):
    """In these fields, whichever release wrote the message."""

    def by_id(messages):
        return {message["id"]: [message[field] for field in fields] for message in messages}

    found = by_id(case.read(output))
    wanted = by_id(msgspec.json.decode(msgspec.json.encode(case.undisturbed().messages[output])))
    assert found.keys() == wanted.keys()
    assert [(key, found[key], wanted[key]) for key in found if found[key] != wanted[key]][:1] == []


@pytest.mark.parametrize(
    ("leaving", "forecast"), [*((leaving, False) for leaving in STOPS), ("savepoint", True)]
)
def test_a_density_job_resumes(make_case, released_run, leaving, forecast):
    case = make_case(DensityCase, expire_after_seconds=3600)
    case.feed(3500)
    with released_run(case) as run:
        case.wait_for_answers(run)
        case.feed(70)  # Too few for any model to be saved again: these are in the journals.
        case.wait_for_answers(run)
        stop(run, leaving)
    case.change(forecast=forecast)
    case.feed(7000)
    with case.run() as run:
        case.wait_for_answers(run)
        assert "Resuming from" in run.said
    case.assert_answered_once()
    assert (
        sum(score["status"] == "warming_up" for score in case.read("scores")) == 30 * case.streams
    )
    if not forecast:
        assert_as_undisturbed(case, "scores", "stream", "value", "density", "p_value", "outlier")


@pytest.mark.parametrize(
    ("leaving", "estimator"), [*((leaving, "paper") for leaving in STOPS), ("savepoint", "default")]
)
def test_a_classify_job_resumes(make_case, released_run, leaving, estimator):
    case = make_case(ClassifyCase, model={"estimator": estimator})
    case.feed(4000)
    # These wait for their pair's first model, since its labels come only after the upgrade.
    for row in range(20):
        record = {f"x{j}": row / 10 - 1 for j in range(case.width)} | {"shop": case.pairs}
        case.send(
            "target", record, "predictions", timestamp=case.start_ms + 4000 * case.step_ms - 8
        )
    case.feed(200)
    with released_run(case) as run:
        case.flush()
        wait_until_running(run)
        wait_for(lambda: case.count("predictions") > 3400, lambda: run.said)
        answered = case.count("predictions")
        case.feed(60)  # For the journals.
        case.feed(300, partition=0)  # The other partition's watermark holds these back.
        case.flush()
        wait_for(lambda: case.count("predictions") > answered, lambda: run.said)
        stop(run, leaving)
    assert case.expected["predictions"] - case.count("predictions") > 200
    case.pairs += 1
    case.feed(6000)
    case.finish()
    with case.run() as run:
        case.wait_for_answers(run)
        assert "Resuming from" in run.said
    case.assert_answered_once()
    assert {prediction["status"] for prediction in case.read("predictions")} == {"ok"}
    if estimator == "paper":
        assert_as_undisturbed(case, "predictions", "stream", "label", "confidence")
