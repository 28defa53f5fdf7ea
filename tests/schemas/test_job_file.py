import json
import re
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from densiflow.schemas import publish
from densiflow.schemas.errors import UserError
from densiflow.schemas.job_file import load_job, parse_job

ROOT = Path(__file__).parents[2]
DENSITY = (ROOT / "jobs" / "density.yaml").read_text()
CLASSIFY = (ROOT / "jobs" / "classify.yaml").read_text()


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "job.yaml").write_bytes(text.encode(encoding))
        return load_job(tmp_path / "job.yaml")

    return load


def test_the_published_schemas_are_those_of_the_code():
    for name, text in publish.published().items():
        assert (publish.FOLDER / name).read_text() == text, "python -m densiflow.schemas.publish"


def shipped_job_files():
    yaml = YAML(typ="safe")
    for path in [*ROOT.glob("jobs/*.yaml"), *ROOT.glob("deploy/compose/*.yaml")]:
        yield yaml.load(path)
    for kind in ("density", "classify"):
        deployment = yaml.load(ROOT / "deploy" / "kubernetes" / f"{kind}.yaml")
        yield yaml.load(
            deployment["spec"]["podTemplate"]["metadata"]["annotations"]["densiflow/job"]
        )


def test_every_shipped_job_file_loads_and_fits_the_published_schema():
    schema = json.loads((publish.FOLDER / "job.schema.json").read_text())
    documents = list(shipped_job_files())
    assert len(documents) == 6
    for document in documents:
        jsonschema.validate(document, schema)
        assert parse_job(document, ROOT).kind == document["job"]


def test_a_file_as_windows_saves_it_is_the_same_job(load):
    assert load(DENSITY.replace("\n", "\r\n"), "utf-8-sig") == load(DENSITY)


def test_paths_count_from_the_job_file_and_uris_stay(load, tmp_path):
    assert load(DENSITY).state_dir == str(tmp_path / "state")
    assert load(DENSITY.replace("./state", "s3://bucket/x")).state_dir == "s3://bucket/x"


def test_words_and_numbers_mean_what_they_say(load):
    job = load(
        DENSITY.replace("key: host", "key: on")
        + "model: {outlier_rate: 1e-4}\nstart: 2026-03-01T01:00:00+01:00"
    )
    assert (job.input.key, job.model.outlier_rate) == ("on", 0.0001)
    assert job.start_time.timestamp() == 1772323200
    assert load(DENSITY + "start: latest").start_time is None


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "needs the line `job: density`"),
        (DENSITY.replace("value:", "valeu:"), "unknown key 'input.valeu'. Did you mean 'value'?"),
        (DENSITY + "model: {halflife: 5}", "Did you mean 'half_life'?"),
        (DENSITY + "name: again", 'line 8 is not YAML: found duplicate key "name"'),
        (DENSITY + "\tshards: 2", "line 8 is not YAML"),
        (DENSITY.replace("state_dir", "#"), "missing required field `state_dir`"),
        (DENSITY.replace("name: latency", "name: 2026"), "name: Expected `str`, got `int`; put it"),
        (DENSITY.replace("topic: metrics", 'topic: "a;b"'), "input.topic: use only a-z"),
        (DENSITY.replace("scores: scores", "scores: metrics"), "topic 'metrics' is named twice"),
        (DENSITY + "parallelism: 17", "cannot be above `shards` (16)"),
        (DENSITY + "queries: {topic: q}", "needs a topic for `output.answers`"),
        (DENSITY + "start: 2026-03-01", "a time with its zone"),
        (DENSITY + "model: {components: 2}", "`components` cannot be above"),
        (DENSITY.replace("key: host", "format: avro"), "needs a `schema_registry`"),
        (DENSITY + "flink: " + "[" * 5000, "not YAML"),
        (CLASSIFY.replace("slope", "cover_type"), "cannot be a feature too"),
        (
            CLASSIFY.replace("topic: unlabeled", "topic: u, key: k"),
            "for both `source` and `target`",
        ),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_gets_one_line_that_names_it(load, text, words):
    with pytest.raises(UserError, match=re.escape(words)) as raised:
        load(text)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    "password", ["hunter2", "hunter2, password: hunter2", "{hunter2", "'hunter2"]
)
def test_a_password_in_the_file_is_refused_and_not_repeated(load, password):
    sasl = f'9092", sasl: {{mechanism: PLAIN, username: u, password: {password}}}'
    with pytest.raises(UserError) as raised:
        load(DENSITY.replace('9092"', sasl))
    assert "hunter2" not in str(raised.value)
