"""`feed` and `init`, against a real broker."""

import io
import json
import shlex
import time
from pathlib import Path

import fastavro
import pytest

from densiflow.jobs.kafka.samples import as_records
from densiflow.jobs.kafka.topics import Cluster
from densiflow.operators.decode import decoders
from densiflow.schemas.job_file import load_job
from densiflow.schemas.kafka_section import Kafka
from tests.files.kit import as_csv, as_json_lines, messages, metrics, refusal, run, save
from tests.kit.registry import StandInRegistry

ROWS = metrics(300)


@pytest.fixture
def to_topic(broker, unique_name):
    return f"--topic {unique_name} --bootstrap-servers {broker.address}"


@pytest.fixture
def fed(broker, unique_name):
    return lambda: list(Cluster(Kafka(bootstrap_servers=broker.address)).read(unique_name))


def test_keyless_rows_keep_their_order_and_types(to_topic, fed):
    european = as_csv(ROWS, delimiter=";").replace(".", ",")
    start = time.time() * 1000
    assert "300 records" in run(f"feed {save('in', european)} {to_topic} --partitions 3")
    records = fed()
    assert [json.loads(record.value()) for record in records] == ROWS
    assert {(record.partition(), record.key()) for record in records} == {(0, None)}
    timestamps = [record.timestamp()[1] for record in records]
    assert timestamps == sorted(timestamps)
    assert start <= timestamps[0] <= timestamps[-1] <= time.time() * 1000


def test_keys_and_times_come_from_columns(to_topic, fed, cluster, unique_name):
    rows = [*ROWS, ROWS[0] | {"time": "2200-01-01"}, ROWS[0] | {"time": "soon"}]
    said = run(f"feed {save('in.jsonl', rows)} {to_topic} --key host --time time")
    records = fed()
    assert [record.value().decode() for record in records] == as_json_lines(rows).splitlines()[:-1]
    assert [record.key().decode() for record in records] == [row["host"] for row in rows[:-1]]
    assert records[1].timestamp()[1] == 1_704_294_000_000
    assert records[-1].timestamp()[1] <= time.time() * 1000
    assert "1 row dated in the future" in said
    assert "skipped row 302" in said
    assert cluster.topic_setting(unique_name, "retention.ms") == "-1"


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"retention.ms": "86400000"}, "delete rows dated 2024-01-03"),
        ({"cleanup.policy": "compact"}, "compacted"),
    ],
)
def test_a_topic_that_would_delete_rows_gets_none(
    config, cause, to_topic, fed, cluster, unique_name
):
    cluster.create([unique_name], 1, config)
    assert cause in refusal(f"feed {save('in.csv', ROWS)} {to_topic} --time time")
    assert fed() == []


def test_a_record_that_the_broker_refuses_fails_the_command(to_topic, cluster, unique_name):
    cluster.create([unique_name], 1, {"max.message.bytes": "100"})
    assert "Kafka said" in refusal(f"feed {save('in.csv', ROWS[:2])} {to_topic}")


def test_text_among_numbers_is_named_or_kept(to_topic, fed):
    save("in.csv", [ROWS[0] | {"share": "about 1"}, *ROWS[1:]])
    assert "'about 1' in row 1" in run(f"feed in.csv {to_topic}")
    run(f"feed in.csv {to_topic} --text share")
    assert [json.loads(record.value())["share"] for record in fed()[::300]] == [None, "about 1"]


def test_a_job_from_a_file_reads_what_the_file_command_reads(to_topic, fed):
    rows = [
        {"Day": f"{13 + n % 15}.01.2024", "no: yes": "NA", "Total (ms) #": f"{n},5"}
        for n in range(50)
    ]
    save("in.csv", as_csv(rows, delimiter=";"))
    options = "--time day --key 'no: yes' --missing 7,5"
    said = run(f"init in.csv {to_topic} {options}")
    run(said.partition("Next")[2].splitlines()[0].partition("densiflow ")[2])
    (part, *others) = sorted(
        decoders(load_job("job.yaml"))["input"](as_records(fed())).values(),
        key=lambda part: part.block is None,
    )
    run(f"density in.csv --value {shlex.quote('Total (ms) #')} {options} -o o.jsonl")
    block = part.block
    scores = sorted(messages("o.jsonl"), key=lambda score: score["time"])
    assert scores != messages("o.jsonl")
    assert list(zip(block.streams, block.times, block.numbers[:, 0], strict=True)) == [
        (score["stream"], score["time"], score["value"]) for score in scores
    ]
    assert sum(len(each.dead_letters) for each in [part, *others]) == 1


def test_a_classify_job_from_a_topic(to_topic, unique_name):
    run(f"feed {save('in.jsonl', [{'about': row} for row in ROWS])} {to_topic}")
    run(f"init {to_topic} --label about.kind --target-topic new --time about.time -o c.yaml")
    job = load_job("c.yaml")
    assert (job.source.topic, job.target.topic) == (unique_name, "new")
    assert job.features.numeric == ["about.latency", "about.share"]
    assert job.features.categorical == ["about.host"]
    assert job.source.time == job.target.time == "about.time"


@pytest.mark.parametrize("options", ["", "--label kind"])
def test_each_offered_setting_can_be_switched_on(options):
    run(f"init {save('in.csv', ROWS)} {options}")
    _, *lines = Path("job.yaml").read_text().splitlines()
    text = "\n".join(
        line.replace("# ", "", 1) if line.lstrip()[:1] == "#" else line for line in lines
    )
    job = load_job(save("on.yaml", text.replace("  window:", "  # window:")))
    assert job.stop == "end"
    assert {source.key for source in job.inputs.values()} == {"host"}


def test_init_overwrites_nothing():
    save("job.yaml", "mine")
    assert "is not overwritten" in refusal(f"init {save('in.csv', ROWS)}")
    assert Path("job.yaml").read_text() == "mine"


def test_a_job_from_an_avro_topic(to_topic, cluster, unique_name):
    schema = {"type": "record", "name": "Reading", "fields": [{"name": "ms", "type": "double"}]}
    cluster.create([unique_name], 1)
    with StandInRegistry() as registry:
        record = io.BytesIO(b"\0" + registry.add("readings", schema).to_bytes(4))
        record.seek(0, io.SEEK_END)
        fastavro.schemaless_writer(record, schema, {"ms": 1.5})
        producer = cluster.producer()
        producer.produce(unique_name, record.getvalue())
        producer.flush()
        assert "--schema-registry" in refusal(f"init {to_topic}")
        run(f"init {to_topic} --schema-registry {registry.url}")
    job = load_job("job.yaml")
    assert (job.input.format, job.input.value) == ("avro", "ms")
    assert job.schema_registry.url == registry.url
