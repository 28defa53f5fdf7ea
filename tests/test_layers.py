"""A folder imports only from the folders below it, and Flink and Kafka stay where they belong."""

import ast
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ["cli", "reports", "jobs", "tables", "operators", "schemas", "estimators"]
ALLOWED_IN = {
    "pyflink": ("jobs/", "operators/flink/"),
    "confluent_kafka": ("cli/", "reports/", "jobs/", "schemas/codecs/"),
    "benchmarks": (),
    "tests": (),
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_follow_the_layers(layer):
    paths = list((ROOT / layer).rglob("*.py"))
    assert paths
    for path in paths:
        name = path.relative_to(ROOT).as_posix()
        for package, *inside in imports(path):
            if package == "densiflow":
                assert inside[0] in LAYERS[LAYERS.index(layer) :], f"{name} imports {inside[0]}"
            assert name.startswith(ALLOWED_IN.get(package, "")), f"{name} imports {package}"


def test_every_room_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    rooms = {path.parent for layer in LAYERS for path in (ROOT / layer).rglob("*.py")}
    assert set(listed) == {".".join(("densiflow", *room.relative_to(ROOT).parts)) for room in rooms}
