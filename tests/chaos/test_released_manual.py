"""What the first release's manual shows still works, but for what needs a broker."""

import doctest
import json
import re
import subprocess
from pathlib import Path

import msgspec
import numpy as np
import pytest
import typer
from ruamel.yaml import YAML

from densiflow.cli.main import app
from densiflow.schemas import publish
from densiflow.schemas.job_file import parse_job
from densiflow.schemas.messages import DeadLetter, Score, Snapshot
from tests.chaos.test_released_state import RELEASE, ROOT
from tests.files.kit import run, save

NAMES = "files fusion gleam job-file messages operating python reports".split()  # noqa: SIM905
ON_FILES = re.compile(r"^densiflow ((?:density|classify|init \w+\.csv) [^#\n]*)", re.MULTILINE)


def released(path):
    return subprocess.check_output(["git", "show", f"{RELEASE}:{path}"], cwd=ROOT, text=True)


PAGES = {name: released(f"docs/{name}.md") for name in NAMES} | {"README": released("README.md")}
MANUAL = "\n".join(PAGES.values())


def examples(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["fusion", "gleam", "python"])
def test_its_python_gives_what_it_shows(name):
    test = doctest.DocTestParser().get_doctest(PAGES[name], {}, name, name, 0)
    failed, tried = doctest.DocTestRunner().run(test)
    assert (failed, tried > 5) == (0, True)


@pytest.mark.parametrize("command", sorted(set(ON_FILES.findall(MANUAL))))
def test_its_commands_on_files_run(command):
    values = np.random.default_rng(0).normal(100, 10, 400).round(2).tolist()
    rows = [
        {"time": 1_767_225_600 + 60 * row, "host": "ab"[row % 2], "latency_ms": value}
        for row, value in enumerate(values)
    ]
    save("metrics.csv", rows)
    save("labeled.csv", [{"x": x, "kind": "slow" if x > 100 else "fast"} for x in values])
    save("new.csv", [{"x": x} for x in values])
    run(command)
    made = re.findall(r"(?:-o|--report) (\S+)", command) or ["job.yaml"]
    assert all(Path(name).stat().st_size for name in made)


def test_its_options_exist():
    commands = typer.main.get_command(app).commands.values()
    options = [option for command in commands for option in command.params]
    known = {name for option in options for name in (*option.opts, *option.secondary_opts)}
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", MANUAL)) - known == {"--help"}


def test_its_job_files_load(monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", "secret")
    documents = [YAML(typ="safe").load(text) for text in examples(MANUAL, "yaml")]
    assert len([parse_job(document, Path.cwd()) for document in documents]) == 3


@pytest.mark.parametrize(
    "name", ["job", "score", "snapshot", "query", "answer", "prediction", "event", "dead_letter"]
)
def test_every_key_and_field_is_still_there(name):
    def fields(text):
        structs = json.loads(text)["$defs"].values()
        return {field for struct in structs for field in struct.get("properties", ())}

    now = fields((publish.FOLDER / f"{name}.schema.json").read_text())
    assert fields(released(f"schemas/{name}.schema.json")) - now == set()


def test_its_messages_make_its_report():
    shown = [json.loads(text) for text in examples(MANUAL, "json")]
    kinds = {"p_value": Score, "dimensions": Snapshot, "reason": DeadLetter}
    blocks = [
        [msgspec.convert(next(message for message in shown if field in message), kind)]
        for field, kind in kinds.items()
    ]
    (code,) = examples(PAGES["reports"], "python")
    exec(code, {"blocks": blocks})
    assert "the March export" in Path("report.html").read_text()
