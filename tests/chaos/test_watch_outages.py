"""The live page on a broker that needs SCRAM over TLS, and through each kind of outage."""

import json
import signal

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)
from playwright.sync_api import expect

from densiflow.jobs.kafka.broker import Broker
from tests.kit.registry import StandInRegistry
from tests.kit.secured import MARK, grant, secured_broker
from tests.reports.browsing import chromium, fact, new_tab
from tests.reports.made import hosts, incident
from tests.reports.topics import Topics


@pytest.fixture
def tab():
    with chromium() as browser, new_tab(browser) as tab:
        yield tab


def rights_to_watch(job):
    rights = [(ResourceType.TOPIC, name, AclOperation.READ) for name in job.output.topics.values()]
    rights += [(ResourceType.TOPIC, name, AclOperation.DESCRIBE) for name in job.input.topics]
    rights.append((ResourceType.GROUP, f"densiflow-{job.name}", AclOperation.DESCRIBE))
    literal, allow = ResourcePatternType.LITERAL, AclPermissionType.ALLOW
    return [
        AclBinding(kind, name, literal, "User:job", "*", operation, allow)
        for kind, name, operation in rights
    ]


def test_a_job_is_watched_in_avro_over_tls_and_sasl_with_the_manuals_rights(tab, tmp_path):
    with secured_broker(tmp_path) as secured, StandInRegistry() as registry:
        outputs = "alerts", "scores", "snapshots"
        topics = Topics(secured.admin, tmp_path, "secured", "density", *outputs, registry=registry)
        topics.write(hosts())
        topics.feed(10)
        topics.commit(4)
        grant(topics.cluster, rights_to_watch(topics.job))
        job = json.loads(topics.file.read_text())
        topics.file.write_text(json.dumps(job | {"kafka": secured.scram}))
        with topics.watched() as (url, _):
            tab.goto(url)
            expect(fact(tab, "Values read")).to_have_text("7,200")
            expect(fact(tab, "Closed")).to_have_text("4")
            expect(fact(tab, "Job's lag")).to_have_text("12 records")
            assert MARK not in tab.request.get(f"{url}page.json").text()


def test_each_outage_has_its_own_state_and_the_page_recovers(tab, tmp_path):
    state = tab.get_by_role("status")
    with Broker(tmp_path / "kafka") as broker:
        topics = Topics({"bootstrap_servers": broker.address}, tmp_path, "job", "density", "alerts")
        topics.write(incident("before", 0))
        with topics.watched() as (url, watch):
            tab.goto(url)
            expect(state).to_have_text("Live")

            broker.stop()
            expect(state).to_have_text("Kafka down")
            expect(fact(tab, "Job's lag")).to_have_text("unknown")
            broker.start()
            topics.write(incident("after", 5))
            expect(tab.locator("#verdict")).to_have_text("2 open incidents in 2 streams")
            expect(state).to_have_text("Live")

            topics.feed(100)
            expect(state).to_have_text("Job stopped")
            expect(fact(tab, "Job's lag")).to_have_text("200 records")
            topics.commit(100)
            expect(state).to_have_text("Live")

            watch.send_signal(signal.SIGSTOP)
            expect(state).to_have_text("No answer from watch")
            watch.send_signal(signal.SIGCONT)
            expect(state).to_have_text("Live")
