"""The manual's examples work, and its links lead somewhere."""

import doctest
import json
import re
from pathlib import Path

import msgspec
import pytest
from ruamel.yaml import YAML

from densiflow.schemas.job_file import parse_job
from densiflow.schemas.messages import OUTPUTS, Query

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def test_the_python_page_runs():
    failed, tried = doctest.testfile(str(ROOT / "docs" / "python.md"), module_relative=False)
    assert (failed, tried > 5) == (0, True)


def test_the_stages_example_is_from_the_job_that_the_tests_run():
    job = (ROOT / "tests" / "jobs" / "own_job.py").read_text()
    for line in examples(ROOT / "docs" / "python.md", "python")[-1].splitlines():
        assert line.strip() in job


def test_every_job_file_loads():
    documents = [YAML(typ="safe").load(text) for page in PAGES for text in examples(page, "yaml")]
    jobs = [parse_job(document, ROOT) for document in documents if "job" in document]
    assert {job.kind for job in jobs} == {"density", "classify"}


@pytest.mark.parametrize("kind", OUTPUTS.values())
def test_the_manual_shows_each_message_with_all_its_fields(kind):
    shown = [json.loads(text) for page in PAGES for text in examples(page, "json")]
    whole = [message for message in shown if tuple(message) == kind.__struct_fields__]
    assert whole
    msgspec.convert(whole, list[kind])


def test_the_manual_s_query_is_one():
    shown = [json.loads(text) for page in PAGES for text in examples(page, "json")]
    queries = [message for message in shown if "quantile" in message and "status" not in message]
    assert msgspec.convert(queries, list[Query])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
