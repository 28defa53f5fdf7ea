"""The density job under `densiflow run`, on a real broker and real Flink."""

import base64
import json
import re

import pytest
import requests

from densiflow.jobs.embedded.ports import free_port
from tests.kit.cases import YEAR_2200_MS, listening_addresses
from tests.kit.density_case import DensityCase
from tests.kit.malformed import GOOD, KINDS
from tests.kit.waiting import wait_for


def send_awkward_records(case):
    for payload, _ in KINDS:
        case.send("input", payload, "dead_letters", key="bad", partition=0)
    case.send("input", b"x" * 900_000, "dead_letters", key="bad", partition=0)
    case.send("input", GOOD, "dead_letters", key="k" * 900_000, partition=0)
    case.send("input", GOOD, "scores", partition=0)
    case.send("input", b'{"timing":{"ms":"12.5"}}', "scores", key=b"\xff\x00", partition=0)
    case.send("input", GOOD, "scores", key="host-1", timestamp=YEAR_2200_MS)
    case.send("input", GOOD, "scores", key="host-1", timestamp=2**62)
    case.flush()
    topic = case.job.input.topic
    for codec in ("zstd", "lz4", "snappy", "gzip"):
        producer = case.cluster.producer(**{"compression.type": codec})
        producer.produce(topic, GOOD + b" " * 500, codec)
        producer.flush()
        case.expected["scores"] += 1
    aborting = case.cluster.producer(**{"transactional.id": topic})
    aborting.init_transactions()
    aborting.begin_transaction()
    aborting.produce(topic, GOOD, "aborted")
    aborting.flush()
    aborting.abort_transaction()


def check_awkward_records(case):
    letters = sorted(case.read("dead_letters"), key=lambda letter: letter["offset"])
    for letter, (payload, reason) in zip(letters, KINDS, strict=False):
        assert reason in letter["reason"]
        assert letter["id"] == f"{case.job.input.topic}:0:{letter['offset']}"
        assert letter["payload"] == (
            None if payload is None else base64.b64encode(payload).decode()
        )
    large, long_key = letters[len(KINDS) :]
    assert (large["length"], len(base64.b64decode(large["payload"]))) == (900_000, 64 * 1024)
    assert "key is over the limit" in long_key["reason"]
    keys = {json.loads(score.value())["stream"]: score.key() for score in case.records("scores")}
    assert (keys[""], keys["host-3"], keys["\\xff\x00"]) == (None, b"host-3", b"\xff\x00")


def metric(port, name):
    page = requests.get(f"http://127.0.0.1:{port}").text
    pattern = rf"^flink_taskmanager_job_task_operator_{name}\{{.*\}} (\S+)$"
    return sum(map(float, re.findall(pattern, page, re.MULTILINE)))


def test_answers_every_record_once_through_a_kill_with_an_alert_open_and_a_rescale(make_case):
    port = free_port()
    case = make_case(DensityCase, partitions=3, metrics_port=port)
    case.feed(5000)
    send_awkward_records(case)
    case.feed(5000)
    case.flush()
    with case.run() as run:
        case.wait_for_answers(run)
        wait_for(lambda: metric(port, "densiflow_records") == case.expected["scores"], "metrics")
        assert metric(port, "densiflow_dead_letters") == case.expected["dead_letters"]
        assert metric(port, "densiflow_live_streams") == len(
            {s["stream"] for s in case.read("scores")}
        )
        assert metric(port, "densiflow_outliers") == sum(
            bool(s["outlier"]) for s in case.read("scores")
        )
        assert metric(port, "densiflow_warming_up") == sum(
            s["status"] == "warming_up" for s in case.read("scores")
        )
        assert metric(port, "densiflow_open_alerts") == metric(port, "densiflow_alerts") == 1
        assert len(listening_addresses(run.process.pid)) > 10
        assert set(listening_addresses(run.process.pid)) <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
        case.feed(20_000)
        case.flush()
        wait_for(lambda: metric(port, "densiflow_records") > 10_100, "work in flight")
    check_awkward_records(case)

    case.feed(3000)
    case.change(
        output=case.document["output"] | case.topics("answers"),
        parallelism=2,
        queries={"topic": f"{case.name}-queries"},
    )
    with case.run() as run:
        case.wait_for_answers(run)
        assert "/chk-" in run.said
        check_queries(case, run)
    case.assert_as_undisturbed("scores", "snapshots", "alerts")
    case.assert_valid()
    opened, closed = (alert for alert in case.read("alerts") if alert["stream"] == "host-1")
    assert (opened["incident"], closed["ending"]) == (closed["incident"], "recovered")
    assert "aborted" not in {score["stream"] for score in case.read("scores")}


def check_queries(case, run):
    questions = {"pdf": [1], "cdf": [1], "quantile": [0.5], "interval": [[0.5, 2]]}
    questions["expected_at"] = [case.read("scores")[-1]["time"]]
    case.send("queries", {"id": "known", "stream": "host-0", **questions}, "answers")
    case.send("queries", {"id": "young", "stream": "zstd", **questions}, "answers")
    case.send("queries", {"id": "unknown", "stream": "nobody"}, "answers")
    case.send("queries", {"stream": "host-0", "quantile": [2]}, "dead_letters")
    case.wait_for_answers(run)
    answers = {answer["id"]: answer for answer in case.read("answers")}
    assert (answers["young"]["status"], answers["young"]["pdf"]) == ("warming_up", None)
    assert answers["unknown"]["status"] == "unknown_stream"
    # host-0 is a standard lognormal.
    for name, truth in {"pdf": 0.399, "cdf": 0.5, "quantile": 1, "interval": 0.512}.items():
        assert answers["known"][name] == [pytest.approx(truth, abs=0.06)]
    (then,) = answers["known"]["expected_at"]
    assert then["low"] < 0.2 < then["expected"] < 5 < then["high"]
