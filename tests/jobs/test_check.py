"""What `densiflow check` and `run` say before Flink starts."""

import re
import signal
import subprocess
import sys

import pytest

from densiflow.cli.check import check as check_command
from densiflow.cli.run import run
from densiflow.jobs import jars, java
from densiflow.jobs.checks import check
from densiflow.jobs.embedded import processes
from densiflow.jobs.embedded.ports import free_port
from densiflow.jobs.kafka.topics import Cluster
from densiflow.schemas.errors import UserError
from densiflow.schemas.kafka_section import Kafka
from tests.kit.cases import listening_addresses
from tests.kit.classify_case import ClassifyCase
from tests.kit.density_case import DensityCase


def refusal(words):
    return pytest.raises(UserError, match=re.escape(words))


def test_a_sound_job_passes_and_nothing_is_created(make_case):
    case, said = make_case(DensityCase), []
    case.feed(50)
    case.flush()
    cluster, faults = check(case.job, said.append)
    assert faults == []
    assert f"ok  {case.name}-in: its last 50 records all fit" in said
    cluster.refresh()
    assert case.job.output.scores not in cluster.partitions


def test_a_misspelt_field_is_refused_with_the_real_one(make_case):
    case = make_case(ClassifyCase)
    case.feed(300)
    case.flush()
    case.change(features={"numeric": ["x0"], "categorical": ["soill"]})
    with refusal("has the field 'soill'. Did you mean 'soil'?"):
        run(case.file)


def test_a_field_of_the_wrong_kind_is_refused_with_a_record(make_case):
    case = make_case(DensityCase)
    for _ in range(30):
        case.send("input", {"timing": {"ms": "slow"}}, None, partition=0)
    case.flush()
    with refusal(f"such as {case.name}-in:0:0, where field 'timing.ms' is 'slow', not a number"):
        run(case.file)


def test_a_topic_that_is_keyed_by_an_id_needs_one_stream(make_case):
    case = make_case(DensityCase)
    for order in range(3000):
        case.send("input", {"timing": {"ms": 1}}, None, key=f"order-{order}")
    case.flush()
    with refusal("`input.one_stream: true`"):
        check_command(case.file)
    case.change(input=case.document["input"] | {"one_stream": True})
    check_command(case.file)


def test_a_pattern_that_matches_no_topic(make_case):
    case = make_case(DensityCase)
    case.change(input={"topic_pattern": "nothing-.*", "value": "x"})
    with refusal("No topic that this user may see matches 'nothing-.*'"):
        run(case.file)


def test_another_flink_and_amazon_s_login_are_refused(make_case):
    with refusal("needs Flink 2.2, and the cluster is Flink 2.20.0"):
        java.require_version("2.20.0", "the cluster")
    case = make_case(DensityCase)
    with refusal("MSK's IAM login is not supported"):
        case.change(kafka=case.document["kafka"] | {"sasl": {"mechanism": "AWS_MSK_IAM"}})


def test_a_missing_topic(make_case):
    case = make_case(DensityCase)
    case.change(input={"topic": f"{case.name}-inn", "value": "x"})
    with refusal(f"Did you mean '{case.name}-in'?"):
        run(case.file)


@pytest.mark.parametrize("setting", [{"max.message.bytes": "1000"}, {"cleanup.policy": "compact"}])
def test_an_output_topic_that_could_wedge_the_job(make_case, setting):
    case = make_case(DensityCase)
    case.cluster.create([case.job.output.scores], 1, setting)
    with refusal(f"Fix: set its {next(iter(setting))}"):
        run(case.file)


def test_a_transaction_timeout_that_the_broker_refuses(make_case):
    case = make_case(DensityCase)
    case.change(kafka=case.document["kafka"] | {"properties": {"transaction.timeout.ms": 10**7}})
    with refusal("transaction.timeout.ms: 900000"):
        run(case.file)


def test_no_broker():
    with refusal("start a local one with `densiflow kafka`"):
        Cluster(Kafka(bootstrap_servers=f"127.0.0.1:{free_port()}"))


def test_no_java_or_an_old_one(monkeypatch, tmp_path):
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with refusal("needs Java 17, and found none. Fix: "):
        jars.find_java()
    (tmp_path / "java").write_text("#!/bin/sh\necho 'openjdk version \"1.8.0_402\"' >&2\n")
    (tmp_path / "java").chmod(0o755)
    with refusal("is Java 8. Fix: "):
        jars.find_java()


def test_a_connector_that_cannot_be_fetched(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("DENSIFLOW_MAVEN_URL", f"http://127.0.0.1:{free_port()}")
    with refusal("Fix: set DENSIFLOW_MAVEN_URL"):
        jars.connector_jars()
    assert not list(tmp_path.rglob("*.jar"))


def test_the_kafka_command_serves_on_loopback_and_stops_its_broker(tmp_path):
    port = free_port()
    command = [sys.executable, "-m", "densiflow.cli.main", "kafka", "--port", str(port)]
    command += ["--data-dir", str(tmp_path / "données de test")]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("Kafka is ready" in line for line in process.stderr)
            family = processes.family(process.pid)
            assert Cluster(Kafka(bootstrap_servers=f"localhost:{port}")).create(["a"], 1) == ["a"]
            assert listening_addresses(process.pid) == ["127.0.0.1", "127.0.0.1"]
            assert "is taken" in subprocess.run(command, capture_output=True, text=True).stderr
        finally:
            process.send_signal(signal.SIGTERM)
    assert not any(map(processes.is_alive, family))
