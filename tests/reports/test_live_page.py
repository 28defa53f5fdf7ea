"""The live page in Chromium, against a server whose report and status the tests set."""

from threading import Event

import numpy as np
import pytest
from playwright.sync_api import expect

from densiflow.reports.live.follow import Status, Update
from densiflow.reports.live.server import serving
from densiflow.reports.report import ClassifyReport, DensityReport
from tests.reports.browsing import axis_range, card, drag_to_zoom, fact, new_tab, open_stream
from tests.reports.made import (
    MARKUP,
    at,
    filled,
    hosts,
    incident,
    orders,
    score,
    snapshots_of,
)

LIVE = Status("Live", "good", [], [("Job's lag", "0 records")])


class Watch:
    def __init__(self):
        self.answering = Event()
        self.restart()

    def restart(self):
        self.report = filled(DensityReport("hosts", live=True), hosts())
        self.status = LIVE
        self.answering.set()

    def update(self, stream, search):
        self.answering.wait()
        return Update(self.status, self.report.live_contents(stream, search))


@pytest.fixture(scope="module")
def served(browser):
    watch = Watch()
    with serving("hosts", watch.update, "127.0.0.1", 0, []) as server, new_tab(browser) as tab:
        tab.clock.install()
        tab.goto(server.url)
        yield watch, tab


@pytest.fixture
def watch(served):
    served[0].restart()
    return served[0]


@pytest.fixture
def tab(served, watch):
    tab = served[1]
    tab.evaluate("() => { location.hash = ''; }")
    tick(tab)
    expect(tab.locator("#stream")).not_to_be_empty()
    expect(tab.get_by_role("status")).to_have_text("Live")
    return tab


def tick(tab):
    tab.clock.fast_forward(2000)


def test_the_zoom_outlasts_new_cards_a_spike_and_a_reload(watch, tab):
    open_stream(tab, "calm")
    values, density = card(tab, "Values"), card(tab, "Density")
    for section in (density, values):
        drag_to_zoom(tab, section)
    before = axis_range(values), axis_range(values, "yaxis"), axis_range(density)

    spike = score("calm", 1e6, 0.0, at(1440), expected=100.0)
    snapshots = snapshots_of(np.linspace(60, 140, 2000), "calm")
    watch.report.add(
        [spike, *snapshots, *incident("calm", 1440), *incident("worse", 0, None, 99.0)]
    )
    tick(tab)
    expect(card(tab, "Latest outliers")).to_contain_text("1,000,000")
    expect(tab.locator("#verdict")).to_contain_text("2 open incidents")
    assert (axis_range(values), axis_range(values, "yaxis"), axis_range(density)) == before

    tab.reload()
    expect(tab.locator("#stream")).to_have_text("calm")
    expect(tab.get_by_role("searchbox")).to_have_value("calm")
    assert axis_range(values) == before[0]


def test_pause_holds_the_figures_through_a_search_and_a_choice(watch, tab):
    open_stream(tab, "faulty")
    tab.get_by_role("button", name="Pause").click()
    expect(tab.get_by_role("status")).to_have_text("Paused")
    watch.report.add([score("faulty", time=at(1440)), *incident("faulty", 1440)])
    open_stream(tab, "calm")
    expect(tab.locator("#stream-note")).to_contain_text("after the pause")
    open_stream(tab, "faulty")
    tick(tab)
    expect(fact(tab, "Values read", "stream-facts")).to_have_text("1,440")
    expect(fact(tab, "Values read")).to_have_text("7,200")
    expect(tab.locator("#verdict")).to_have_text("No open incidents")
    tab.get_by_role("button", name="Resume").click()
    expect(fact(tab, "Values read", "stream-facts")).to_have_text("1,441")


def test_any_of_many_streams_is_found(watch, tab):
    watch.report.add([score(f"host-{n}") for n in range(2000)] + [score(MARKUP)])
    for name in ("host-1999", MARKUP):
        open_stream(tab, name)
    assert tab.locator("b, a").count() == 0


def test_a_tab_left_open_takes_on_the_next_job(watch, tab):
    open_stream(tab, "calm")
    watch.report = filled(ClassifyReport("orders", live=True), orders())
    tick(tab)
    expect(tab).to_have_title("orders · Densiflow")
    expect(tab.locator("h1")).to_have_text("orders")
    expect(card(tab, "Accuracy")).to_be_visible()
    assert "calm" not in tab.url

    drag_to_zoom(tab, card(tab, "Accuracy"))
    assert axis_range(card(tab, "Drift timeline")) == axis_range(card(tab, "Accuracy"))


def test_a_fault_or_a_watch_that_hangs_takes_the_green_off_the_page(watch, tab):
    expect(tab.locator("#headline")).to_have_attribute("data-tone", "good")
    watch.status = Status(
        "Job stopped", "bad", ["It reads no input."], [("Job's lag", "9 records")]
    )
    tick(tab)
    expect(tab.get_by_role("status")).to_have_text("Job stopped")
    expect(tab.get_by_role("alert")).to_have_text("It reads no input.")
    expect(fact(tab, "Job's lag")).to_have_text("9 records")
    expect(tab.locator('[data-tone="good"]')).to_have_count(0)

    watch.answering.clear()
    with tab.expect_request("**/page.json*"):
        tick(tab)
    tab.clock.fast_forward(10_000)
    expect(tab.get_by_role("status")).to_have_text("No answer from watch")
    watch.answering.set()
