"""Logins over TLS, the least rights, secrets that stay secret, and Avro."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest

from densiflow.jobs.checks import check
from densiflow.jobs.embedded import processes
from densiflow.jobs.kafka.topics import Cluster
from densiflow.schemas.errors import UserError
from densiflow.schemas.kafka_section import Kafka
from tests.kit.cases import interrupt, validator
from tests.kit.density_case import DensityCase
from tests.kit.registry import StandInRegistry
from tests.kit.secured import MARK, grant, rest_replies, rights_in_the_manual, secured_broker
from tests.kit.waiting import wait_for

READING = {
    "type": "record",
    "name": "Reading",
    "fields": [
        {"name": "it's `ms`; --", "type": "double"},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    ],
}


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with secured_broker(tmp_path_factory.mktemp("secured")) as kafka:
        yield kafka


def test_plain_works_too_and_each_wrong_setting_gets_its_line(secured, monkeypatch):
    def connect(**changes):
        return Cluster(msgspec.convert(secured.scram | changes, Kafka))

    monkeypatch.setenv("PASSWORD", "b")
    login = {"mechanism": "PLAIN", "username": "broker", "password": {"env": "PASSWORD"}}
    assert connect(sasl=login).create(["made"], 1) == ["made"]
    monkeypatch.setenv("PASSWORD", MARK)
    for changes, cause in (
        ({"sasl": secured.scram["sasl"] | {"password": {"env": "PASSWORD"}}}, "refused the login"),
        ({"sasl": login | {"password": {"env": "UNSET"}}}, "$UNSET, which is not set"),
        ({"tls": secured.scram["tls"] | {"ca_file": None}}, "Check `kafka.tls`"),
        ({"sasl": secured.oauth["sasl"] | {"client_secret": {"env": "PASSWORD"}}}, "no token"),
        ({"tls": None}, "whether it needs `kafka.tls`"),
    ):
        with pytest.raises(UserError, match=re.escape(cause)) as raised:
            connect(**changes)
        assert MARK not in str(raised.value)
        assert "\n" not in str(raised.value)


def test_check_names_each_missing_right_and_passes_with_those_in_the_manual(secured, tmp_path):
    case = secured.case(DensityCase, tmp_path, "rights", secured.scram)
    case.feed(50)
    case.flush()
    rights = rights_in_the_manual(case.job)

    def missing():
        try:
            return check(case.job, print)[1]
        except UserError as error:
            return str(error)

    for words in (
        "READ on the topic 'rights-in'",
        "WRITE on the topic 'rights-scores'",
        "READ on the group 'densiflow-rights'",
        "WRITE on the transactional ids that start with 'densiflow:density:rights:'",
    ):
        assert words in missing()
    last = next(r for r in rights if (r.name, r.operation.name) == ("rights-scores", "READ"))
    grant(case.cluster, [right for right in rights if right != last])
    wait_for(lambda: missing().endswith("rights: READ on the topic 'rights-scores'."), missing, 30)
    grant(case.cluster, [last])
    wait_for(lambda: missing() == [], missing, 30)
    assert len(list(Cluster(case.job.kafka).read("rights-in"))) == 50


def test_avro_with_a_token_and_the_least_rights_outlasts_a_registry_outage_and_shows_no_secret(
    secured, tmp_path, monkeypatch
):
    monkeypatch.setenv("DENSIFLOW_LOG_LEVEL", "INFO")
    monkeypatch.setenv("REGISTRY_PASSWORD", MARK)
    with StandInRegistry(login=f"job:{MARK}") as registry:
        case = secured.case(DensityCase, tmp_path, "secure", secured.oauth)
        grant(case.cluster, rights_in_the_manual(case.job))
        case.change(
            input={"topic": "secure-in", "format": "avro", "value": "it's `ms`; --", "time": "at"},
            output=case.document["output"] | {"format": "avro"},
            schema_registry={
                "url": registry.url,
                "username": "job",
                "password": {"env": "REGISTRY_PASSWORD"},
            },
            start="2020-01-01T00:00:00Z",
        )
        case.send("input", b"before the start", None, timestamp=1000, partition=0)
        at = datetime(2024, 5, 6, tzinfo=UTC)

        def send(schema):
            encode = registry.encoder("secure-in-value", schema)
            for value in case.random.normal(size=150).tolist():
                case.send("input", encode({"it's `ms`; --": value, "at": at}), "scores", key="a")
            case.flush()

        send(READING)
        for bad in (b"{}", b"\0\0\0\0\x63\x01", b"\0\0\0\0\x01\x01"):
            case.send("input", bad, "dead_letters")
        case.flush()
        with case.run() as run:
            case.wait_for_answers(run)
            registry.is_down = True
            send(READING | {"doc": "a version that the job has not seen"})
            wait_for(lambda: "schema registry at" in run.said, lambda: run.said)
            registry.is_down = False
            case.wait_for_answers(run)
            wait_for(lambda: run.said.count("Running.") > 1, "the job to run again")
            replies = rest_replies(re.search(r"http://\S+", run.said.partition("page:")[2])[0])
            command_lines = [process.cmdline() for process in processes.family(run.process.pid)]
            interrupt(run)
        scores = [registry.decode(record.value()) for record in case.records("scores")]
        letters = [registry.decode(record.value()) for record in case.records("dead_letters")]
    assert (len(scores), len({score["id"] for score in scores}), len(letters)) == (300, 300, 3)
    assert (scores[-1]["status"], scores[-1]["time"]) == ("ok", at.timestamp() * 1000)
    validator("scores").validate(scores[-1])
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert any(b"sasl.jaas.config = [hidden]" in data for data in written)
    assert "schema registry at" in replies
    key_line = Path(secured.scram["tls"]["key_file"]).read_text().splitlines()[2]
    for data in (*written, replies.encode(), json.dumps(command_lines).encode()):
        assert MARK.encode() not in data
        assert key_line.encode() not in data
