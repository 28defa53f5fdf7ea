"""Reads a job file, and says what is wrong with it."""

import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec.inspect import StructType, Type, UnionType, type_info
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from densiflow.schemas.classify_job import ClassifyJob
from densiflow.schemas.density_job import DensityJob
from densiflow.schemas.errors import UserError, suggest
from densiflow.schemas.job import Job
from densiflow.schemas.sections import read_text

JOBS: dict[str, type[Job]] = {"density": DensityJob, "classify": ClassifyJob}
MAX_JOB_FILE_CHARACTERS = 1_000_000
MAX_DEPTH = 20
_PATH_KEYS = {"state_dir", "load_model", "file", "ca_file", "cert_file", "key_file"}


class _TimesAsText(SafeConstructor):
    pass


_TimesAsText.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def load_job(path: str | Path) -> Job:
    """The job in a YAML file. Its relative paths count from the file's folder."""
    text = read_text(path)
    try:
        return parse_job(_parse_yaml(text), Path(path).resolve().parent)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def parse_job(document: Any, folder: Path) -> Job:
    kind = document.get("job") if isinstance(document, dict) else None
    if not isinstance(kind, str) or kind not in JOBS:
        raise UserError("a job file needs the line `job: density` or `job: classify`.")
    settings = {key: value for key, value in document.items() if key != "job"}
    settings = _check_keys(settings, type_info(JOBS[kind]), "", folder)
    try:
        return msgspec.convert(settings, JOBS[kind], strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        place = place.rstrip("`")
        if place.endswith(("password", "client_secret")):
            problem = "write {env: NAME} or {file: PATH}, never the password itself"
        elif re.match(r"Expected `str.*got `(int|float|bool)`", problem):
            problem += "; put it in quotes"
        elif "regex '^[A-Z" in problem:
            rule = "100, starting with a letter or digit" if place == "name" else "249"
            problem = f"use only a-z, A-Z, 0-9, '.', '_' and '-': at most {rule}"
        raise UserError(f"{place}: {problem}." if place else f"{problem}.") from None


def _parse_yaml(text: str) -> Any:
    if len(text) > MAX_JOB_FILE_CHARACTERS:
        raise UserError("this is over 1 MB, too large for a job file.")
    # YAML 1.2: a field named `on` stays text, and a repeated key is an error.
    parser = YAML(typ="safe", pure=True)
    parser.max_depth = MAX_DEPTH
    parser.Constructor = _TimesAsText
    try:
        return parser.load(text)
    except MarkedYAMLError as error:
        # The parser's own message quotes values, which may be secret.
        problem = str(error.problem).partition(" with value")[0]
        raise UserError(f"line {error.problem_mark.line + 1} is not YAML: {problem}.") from None
    except YAMLError:
        raise UserError("this is not YAML text.") from None


def _check_keys(value: Any, expected: Type, place: str, folder: Path) -> Any:
    """Refuses unknown keys at any depth, and returns `value` with its paths made absolute."""
    options = expected.types if isinstance(expected, UnionType) else (expected,)
    section = next((option for option in options if isinstance(option, StructType)), None)
    if section is None or not isinstance(value, dict):
        return value
    fields = {field.name: field.type for field in section.fields}
    checked = {}
    for key, item in value.items():
        if key not in fields:
            raise UserError(f"unknown key '{place}{key}'. {suggest(str(key), fields)}")
        if key in _PATH_KEYS and isinstance(item, str) and not re.match(r"\w[\w+.-]+:/", item):
            item = str((folder / Path(item).expanduser()).absolute())
        checked[key] = _check_keys(item, fields[key], f"{place}{key}.", folder)
    return checked
