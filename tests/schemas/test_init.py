"""`init` on topics of each format and each kind of key, against a real broker."""

import json
from functools import partial

import numpy as np
import pytest

from densiflow.jobs.kafka.samples import are_ids
from densiflow.schemas.job_file import load_job
from tests.files.kit import refusal, run, save
from tests.kit.formats import writer


@pytest.fixture
def fill(cluster, broker, unique_name, tmp_path, monkeypatch):
    """Makes a topic of (key, value, headers), and returns the options that name it."""
    monkeypatch.chdir(tmp_path)

    def make(suffix, records):
        cluster.create([topic := unique_name + suffix], 2)
        producer = cluster.producer()
        for key, value, headers in records:
            producer.produce(topic, value, key, headers=headers)
        producer.flush()
        return f"--topic {topic}"

    return make


@pytest.fixture
def init(broker):
    def write(options, command=run):
        return command(f"init {options} --bootstrap-servers {broker.address}")

    return write


def plain(keys, **fields):
    return [(key, json.dumps({"ms": 1.5, "order": key} | fields), []) for key in keys]


def test_the_format_is_told_from_the_records(fill, init, registry):
    topics = {}
    for kind in ("protobuf-header", "json_schema", "json-debezium"):
        write = writer(kind, registry, kind)
        topics[kind] = fill(kind, [("k", *write("a", 60 * n, 150 + n)) for n in range(3)])
        init(f"{topics[kind]} --schema-registry {registry.url} --time at -o {kind}.yaml")
        found = load_job(f"{kind}.yaml").input
        assert (found.format, found.value) == (kind.partition("-")[0], "price.net")
    refuse = partial(init, command=refusal)
    assert "--schema-registry" in refuse(topics["protobuf-header"])
    assert "must all be plain JSON" in refuse(" ".join(topics.values()))


def test_ids_as_keys_give_one_stream_and_many_hosts_do_not(fill, init):
    orders = fill("orders", plain(f"order-{n}" for n in range(300)))
    assert "all records are one stream" in init(orders)
    assert load_job("job.yaml").input.one_stream
    assert "order hardly ever repeats" in init(f"{orders} --key order -o keyed.yaml")
    init(fill("hosts", plain(f"host-{n % 3000}" for n in range(6000))) + " -o hosts.yaml")
    assert not load_job("hosts.yaml").input.one_stream


def test_what_counts_as_ids():
    random = np.random.default_rng(0)
    assert are_ids([list(range(1000))])
    assert are_ids([sorted(random.integers(300, size=1000))])  # A few events for each order.
    assert not are_ids([list(range(20))])
    assert not are_ids([sorted(random.integers(5, size=1000))])  # A backfill, a host at a time.
    assert not are_ids([list(random.integers(1000, size=1000))])
    assert not are_ids([[f"{partition}-{n % 40}" for n in range(80)] for partition in range(9)])


def test_several_topics_keys_and_fields(fill, init, unique_name):
    records = plain("abc", region="eu", service="db", cpu=3)
    topics = f"{fill('eu', records)} {fill('us', records)}"
    init(f"{topics} --key service --key region --each cpu --each ms")
    job = load_job("job.yaml")
    assert job.input.topics == [f"{unique_name}eu", f"{unique_name}us"]
    assert (job.input.key, job.input.each) == (["service", "region"], ["cpu", "ms"])
    assert job.output.alerts == f"{unique_name}eu-alerts"


def test_a_spelling_that_only_files_may_have_is_refused(fill, init):
    said = init(fill("", plain("abc", ms="124 ms")) + " --value ms", refusal)
    assert "A job can use no record" in said
    assert "'124 ms', not a number" in said


def test_the_next_step_feeds_every_file_by_every_key(fill):
    rows = [{"host": "a", "metric": "cpu", "v": 1.5}]
    said = run(f"init {save('a.csv', rows)} {save('b.csv', rows)} --key host --key metric")
    assert "feed a.csv b.csv --topic a --job job.yaml --key host --key metric" in said
