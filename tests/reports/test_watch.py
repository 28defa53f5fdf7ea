"""`densiflow watch`, on a real broker."""

import time
from contextlib import closing
from functools import partial
from http.client import HTTPConnection

import msgspec
import pytest
import requests
from confluent_kafka.admin import AdminClient, NewPartitions

from densiflow.reports.live import follow, progress, tail
from densiflow.reports.live.server import serving
from densiflow.schemas.block import dead_letter
from densiflow.schemas.errors import UserError
from densiflow.schemas.messages import Prediction
from tests.kit.registry import StandInRegistry
from tests.kit.waiting import wait_for
from tests.reports.made import incident, orders, score
from tests.reports.topics import Topics, polled_until


@pytest.fixture
def make_topics(broker, tmp_path, unique_name, monkeypatch):
    monkeypatch.setattr(follow, "LOOK_SECONDS", 0.1)
    return partial(Topics, {"bootstrap_servers": broker.address}, tmp_path, unique_name)


def has_streams(count):
    return lambda update: update.page.stream_count == count


def in_state(name):
    return lambda update: update.status.name == name


def served_until(url, condition):
    def update():
        found = requests.get(f"{url}page.json").json()
        return found if condition(found["status"], dict(found["page"]["facts"])) else None

    return wait_for(update, "the live page", 60)


def test_a_classify_job_is_watched_in_avro_from_before_its_topics_exist(make_topics):
    rows = sum(type(message) is Prediction for message in orders())
    with StandInRegistry() as registry:
        topics = make_topics("classify", "predictions", "events", registry=registry)
        with topics.watched() as (url, _):
            update = served_until(url, lambda status, _: status["name"] == "Waiting for the job")
            assert topics.job.output.predictions in update["status"]["warnings"][0]
            topics.write([*orders(), dead_letter("source", 0, 0, "no label", b"\xff")])
            served_until(url, lambda _, facts: facts["Rows labeled"] == f"{rows:,}")
            served_until(url, lambda _, facts: {"Drifts", "Refused records"} <= facts.keys())
            served_until(
                url, lambda status, _: (status["name"], status["warnings"]) == ("Live", [])
            )


def test_a_job_of_alerts_alone_shows_its_lag_and_its_last_messages_real_age(
    make_topics, monkeypatch
):
    topics = make_topics("density", "alerts")
    topics.write(incident("a", 0), timestamp=int(1000 * (time.time() - 3 * 3600)))
    topics.feed(50)
    topics.commit(20)
    monkeypatch.setattr(progress, "PATIENT_SECONDS", 1)
    monkeypatch.setattr(progress, "PATIENT_CHECKPOINTS", 0)
    with topics.follower() as follower:
        polled_until(follower, has_streams(1))
        update = polled_until(follower, in_state("Job stopped"))
        assert update.status.facts == [("Job's lag", "60 records"), ("Last message", "3 h ago")]
        assert update.page.verdict.words == "1 open incident"
        topics.commit(50)
        assert polled_until(follower, in_state("Live")).status.facts[0][1] == "0 records"
        monkeypatch.setattr(follow, "STUCK_SECONDS", 0)
        assert follower.update(None, "").status.name == "Watch stuck"


def test_a_partition_that_is_added_is_read(make_topics, broker):
    topics = make_topics("density", "scores")
    topics.write([score("old")])
    with topics.follower() as follower:
        assert "Alerts are off" in polled_until(follower, has_streams(1)).page.verdict.words
        admin = AdminClient({"bootstrap.servers": broker.address})
        (added,) = admin.create_partitions([NewPartitions(topics.job.output.scores, 2)]).values()
        added.result()
        polled_until(follower, lambda _: f"{topics.job.output.scores}:1" in follower._look.starts)
        topics.write([score("new")], partition=1)
        assert polled_until(follower, has_streams(2)).page.ranking.items[1].stream == "new"


def test_past_its_most_streams_a_watch_keeps_only_the_incidents(make_topics, monkeypatch):
    monkeypatch.setattr(follow, "MOST_STREAMS", 5)
    topics = make_topics("density", "alerts", "scores")
    topics.write([*incident("down", 0), *(score(f"pod-{n}") for n in range(5))])
    with topics.follower() as follower:
        page = polled_until(follower, lambda update: update.page.notes).page
    assert (page.stream_count, page.verdict.words) == (1, "1 open incident")


def test_no_message_is_lost_in_an_outage_of_the_registry(make_topics, monkeypatch):
    monkeypatch.setattr(tail, "RETRY_SECONDS", 0)
    with StandInRegistry() as registry:
        topics = make_topics("density", "alerts", registry=registry)
        topics.write(incident("held", 0))
        registry.is_down = True
        with topics.follower() as follower:
            polled_until(follower, in_state("Registry down"))
            registry.is_down = False
            assert polled_until(follower, has_streams(1)).page.streams[0].stream == "held"


def test_only_the_end_of_a_long_topic_is_read_and_strangers_are_counted(make_topics, monkeypatch):
    monkeypatch.setitem(tail.BACKLOG, "scores", 200)
    topics = make_topics("density", "scores")
    topics.write([score("old")] * 600 + [score("new")] * 196)
    good = msgspec.json.encode(score("new"))
    topics.send([(topics.job.output.scores, value) for value in (b"{", None, b'{"id":1}', good)])
    with topics.follower() as follower:
        update = polled_until(follower, lambda update: "3 messages" in str(update.status.warnings))
    assert [item.lines for item in update.page.ranking.items] == [["0 outliers · 197 values"]]


def test_a_watch_that_falls_behind_skips_ahead_and_says_so(make_topics, monkeypatch):
    monkeypatch.setitem(tail.BACKLOG, "scores", 200)
    monkeypatch.setattr(tail, "CATCH_UP_SECONDS", 0)
    topics = make_topics("density", "scores")
    topics.write([score("flood")])
    with topics.follower() as follower:
        polled_until(follower, has_streams(1))
        topics.write([score("flood")] * 5000 + [score("last")])
        update = polled_until(follower, has_streams(2))
    read = int(dict(update.page.facts)["Values read"].replace(",", ""))
    assert f"Skipped to keep up: {5002 - read:,} messages" in update.status.warnings[0]


@pytest.fixture
def server():
    with serving("t", lambda *_: {}, "127.0.0.1", 0, ["Dash.test"]) as running:
        yield running


def status(server, path, host):
    with closing(HTTPConnection(*server.server_address)) as connection:
        connection.request("GET", path, headers={"Host": host})
        return connection.getresponse().status


def test_the_server_answers_only_to_its_own_names(server):
    for path in ("/", "/page.json?stream=none"):
        for host in ("localhost:1", "127.0.0.1:8050", "[::1]:8050", "dash.test"):
            assert status(server, path, host) == 200
        for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test:80", "", "["):
            assert status(server, path, host) == 403
    assert status(server, "/page.py", "localhost") == 404
    assert server.on_loopback


def test_a_port_in_use_names_the_fix(server):
    with pytest.raises(UserError, match="Fix: give another --port"):
        serving("t", server.updates, *server.server_address, []).__enter__()
