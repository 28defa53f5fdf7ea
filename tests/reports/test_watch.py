"""The live page, from topics on a real broker to Chromium."""

import json
import re
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import msgspec
import pytest
from playwright.sync_api import expect

from densiflow.operators.decode import codec
from densiflow.operators.encode import Encoder
from densiflow.operators.output import Output
from densiflow.reports.live import follow
from densiflow.reports.live.server import serving
from densiflow.reports.report import DensityReport
from densiflow.schemas.block import dead_letter
from densiflow.schemas.errors import UserError
from densiflow.schemas.job_file import load_job
from tests.kit.registry import StandInRegistry
from tests.kit.waiting import wait_for
from tests.reports.made import MARKUP, START_MS, orders, score, three_hosts

INPUTS = {
    "density": {"input": {"topic": "values", "value": "ms"}},
    "classify": {
        "source": {"topic": "source", "label": "kind"},
        "target": {"topic": "target"},
        "features": {"numeric": ["price"]},
    },
}


class Sinks:
    """A job file, and its output topics written as the job writes them."""

    def __init__(self, cluster, folder, name):
        self.cluster, self.name, self.file = cluster, name, folder / "job.yaml"

    def describe(self, kind, *outputs, registry=None):
        output = {name: f"{self.name}-{name}" for name in (*outputs, "dead_letters")}
        job = {"job": kind, "name": self.name, "state_dir": "state", "output": output}
        job["kafka"] = {"bootstrap_servers": self.cluster.kafka.bootstrap_servers}
        if registry:
            job["schema_registry"], output["format"] = {"url": registry.url}, "avro"
        self.file.write_text(json.dumps(job | INPUTS[kind]))
        self.job = load_job(self.file)

    def write(self, output=None, **messages):
        output = output or Output()
        for name, some in messages.items():
            output.extend(name, [None] * len(some), some)
        encoder = Encoder(self.job)
        encoder.open()
        self.send((topic, value) for topic, pairs in encoder(output) for _, value in pairs)

    def send(self, records):
        self.cluster.create(self.job.output.topics.values(), 1)
        producer = self.cluster.producer()
        for topic, value in records:
            producer.produce(topic, value)
        assert producer.flush(60) == 0

    def follower(self):
        return closing(follow.Follower(self.job, codec(self.job, self.job.output.format)))

    @contextmanager
    def watched(self):
        command = [sys.executable, "-m", "densiflow.cli.main", "watch", self.file, "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                said = process.stderr.readline()
                url = re.search(r"http://127\.0\.0\.1:\d+/", said)
                assert url, said
                yield url[0]
            finally:
                process.send_signal(signal.SIGTERM)
            assert (process.wait(60), process.stderr.read()) == (0, "")


@pytest.fixture
def sinks(cluster, tmp_path, unique_name):
    return Sinks(cluster, tmp_path, unique_name)


def polled_until(follower, condition):
    def page():
        for _ in range(3):
            follower.poll()
        shown = follower.page(None, "")
        return shown if shown.streams and condition(shown) else None

    return wait_for(page, "the live page", 60)


def tile(tab, where, label):
    return tab.locator(f"#{where} div", has=tab.get_by_text(label, exact=True)).locator("dd")


def test_the_page_follows_ten_thousand_streams_and_keeps_what_the_user_chose(sinks, tab):
    sinks.describe("density", "scores", "snapshots")
    with sinks.watched() as url:
        tab.goto(url)
        expect(tab.locator("#notes")).to_contain_text(f"the topic {sinks.name}-scores")
        sinks.write(three_hosts())
        sinks.write(scores=[score(f"host-{n}") for n in range(10_000)] + [score(MARKUP)])
        expect(tile(tab, "facts", "Streams")).to_have_text("10,004")
        expect(tab.locator("nav tbody tr")).to_have_count(100)
        expect(tab.locator("nav tbody tr").first).to_contain_text("faulty")

        for search, name in (("host-9999", "host-9999"), ("<b>", MARKUP), ("calm", "calm")):
            tab.get_by_role("searchbox").fill(search)
            tab.get_by_role("cell", name=name, exact=True).click()
            expect(tab.locator("#stream")).to_have_text(name)
        expect(tab.locator("main h3").first).to_have_text("Density")
        series = tab.locator(".chart").nth(2)
        series.scroll_into_view_if_needed()
        box = series.bounding_box()
        tab.mouse.move(box["x"] + 300, box["y"] + 60)
        tab.mouse.down()
        tab.mouse.move(box["x"] + 500, box["y"] + 160, steps=3)
        tab.mouse.up()
        zoom = "chart => [chart.layout.xaxis.autorange, chart.layout.xaxis.range]"
        zoomed = wait_for(lambda: (z := series.evaluate(zoom))[0] is False and z, "the zoom", 60)

        late = [score("calm", 20.0, time=START_MS + 10**9)] + [score("worse", 0.0, 0.0)] * 50
        sinks.write(scores=late, dead_letters=[dead_letter("values", 0, 0, MARKUP, b"\xff")])
        expect(tile(tab, "stream-facts", "Values")).to_have_text("1,501")
        expect(tab.locator("#cards")).to_contain_text(MARKUP)
        expect(tab.locator("#stream")).to_have_text("calm")
        expect(tab.get_by_role("searchbox")).to_have_value("calm")
        assert series.evaluate(zoom) == zoomed

        tab.get_by_role("button", name="Pause").click()
        expect(tab.get_by_role("status")).to_have_text("Paused")
        tab.get_by_role("button", name="Resume").click()
        expect(tab.get_by_role("status")).to_have_text("Live")
    expect(tab.get_by_role("status")).to_contain_text("No answer")


def test_a_classify_job_is_watched_in_avro(sinks, tab):
    with StandInRegistry() as registry:
        sinks.describe("classify", "predictions", "events", registry=registry)
        sinks.write(orders())
        sinks.write(dead_letters=[dead_letter("source", 0, 0, "no label", b"\xff")])
        with sinks.watched() as url:
            tab.goto(url)
            rows = len(orders().messages["predictions"])
            expect(tile(tab, "stream-facts", "Rows labeled")).to_have_text(f"{rows:,}")
            expect(tile(tab, "facts", "Refused records")).to_have_text("1")
            for title in ("Source against target", "Accuracy", "Drift timeline", "Class mix"):
                expect(tab.get_by_role("heading", name=title)).to_be_visible()


def test_a_watch_outlives_an_outage_of_the_registry(sinks):
    with StandInRegistry() as registry:
        sinks.describe("density", "scores", registry=registry)
        sinks.write(scores=[score("lost")])
        registry.is_down = True
        with sinks.follower() as follower:
            wait_for(
                lambda: follower.poll() or "Unreadable" in dict(follower.page(None, "").notes),
                "the outage to show",
            )
            registry.is_down = False
            sinks.write(scores=[score("later")])
            assert polled_until(follower, bool).streams[0].stream == "later"


def test_only_the_end_of_a_long_topic_is_read_and_strangers_are_counted(sinks, monkeypatch):
    monkeypatch.setitem(follow.BACKLOG, "scores", 1000)
    sinks.describe("density", "scores")
    sinks.write(scores=[score("old")] * 3000 + [score("new")] * 996)
    good = msgspec.json.encode(score("new"))
    sinks.send((sinks.job.output.scores, value) for value in (b"{", None, b'{"id":1}', good))
    with sinks.follower() as follower:
        page = polled_until(follower, lambda page: ("Values", "997") in page.streams[0].facts)
    assert [row.stream for row in page.ranking.rows] == ["new"]
    assert dict(page.notes)["Unreadable"].startswith("3 of")
    assert page.streams[0].cards[0].title == "Histogram"


def test_a_watch_that_falls_behind_skips_ahead_and_says_so(sinks, monkeypatch):
    monkeypatch.setitem(follow.BACKLOG, "scores", 200)
    monkeypatch.setattr(follow, "CATCH_UP_SECONDS", 0)
    sinks.describe("density", "scores")
    sinks.write(scores=[score("flood")])
    with sinks.follower() as follower:
        sinks.write(scores=[score("flood")] * 20_000 + [score("last")])
        page = polled_until(follower, lambda page: page.ranking.total == 2)
    read = int(dict(page.facts)["Values"].replace(",", ""))
    assert dict(page.notes)["Skipped to keep up"].startswith(f"{20_002 - read:,} messages")


@pytest.fixture
def server():
    with serving("t", DensityReport("t").live_contents, "127.0.0.1", 0, ["Dash.test"]) as running:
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
        serving("t", server.pages, *server.server_address, []).__enter__()
