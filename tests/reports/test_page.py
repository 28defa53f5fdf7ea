"""The report in Chromium. One page holds every case, each on a tab of its own."""

from functools import cache

import numpy as np
import pytest
from playwright.sync_api import expect

from densiflow.reports.report import ClassifyReport, DensityReport, page
from densiflow.schemas.block import dead_letter, objects
from densiflow.schemas.classify_job import Features
from densiflow.schemas.classify_messages import ClassShare, LabelCounts, Measured, MeasuredClass
from densiflow.schemas.messages import Event
from tests.reports.browsing import (
    PHONE,
    axis_range,
    card,
    drag_to_zoom,
    fact,
    hover,
    new_tab,
    open_stream,
)
from tests.reports.made import (
    MARKUP,
    PODS,
    at,
    feature_block,
    filled,
    hosts,
    incident,
    learned,
    orders,
    prediction,
    score,
    scores_of,
    snapshots_of,
    status,
)

RANDOM = np.random.default_rng(0)
RAIN = np.where(RANDOM.random(600) < 0.6, 0, RANDOM.lognormal(-0.5, 1.5, 600).round(1))
STEPPED = np.r_[RANDOM.normal(100, 2, 700), RANDOM.normal(200, 2, 300)]
LABELS = ("<b>x</b>%{y}&lt;", 1, True, "1")


def with_hosts():
    report = filled(DensityReport("Hosts"), hosts())
    for line in range(30):
        report.note("Read", f"line {line} of a long summary")
    return report


def with_shapes():
    long = [
        score("long", 5000.0, None, at(-1)),
        *scores_of(np.sin(np.arange(12_000) / 500), "long"),
    ]
    stepped = scores_of(STEPPED, "stepped") + snapshots_of(STEPPED[700:], "stepped")
    bare = snapshots_of(RAIN, "rain without scores")
    return filled(DensityReport("Shapes"), learned(RAIN, "rain") + bare + stepped + long)


def with_many_streams():
    scores = [score(f"host-{n}", n + turn, time=at(turn)) for turn in range(3) for n in range(1500)]
    return filled(DensityReport("Fleet"), scores)


def with_markup():
    values = RANDOM.normal(size=200)
    messages = learned(values, MARKUP, ["<i>ms</i>"]) + learned(values, "\u2028", ["<i>ms</i>"])
    messages += incident(MARKUP, 5, 9, dimension=MARKUP, summary=MARKUP)
    messages += [score(MARKUP, 9.0, 0.0, at(200), MARKUP), dead_letter(MARKUP, 0, 0, MARKUP, b"")]
    report = filled(DensityReport(MARKUP), messages)
    report.note(MARKUP, MARKUP)
    return report


def with_fraud():
    classes = [MeasuredClass("ok", 9900, 0.996, 0.998), MeasuredClass("fraud", 100, 0.75, 0.6, 0.7)]
    health = {
        "measured": Measured(10_000, 0.994, classes),
        "estimated_target_accuracy": 0.98,
        "accuracy_low": 0.91,
        "accuracy_high": 0.99,
        "uncovered_share": 0.08,
        "class_mix": [ClassShare("ok", 0.988), ClassShare("fraud", 0.012)],
        "labels": LabelCounts(joined=97, too_late=3),
        "warnings": ["The source has one class."],
        "recall": [],
    }
    # The job lost its state between the two drifts, so its count began again.
    drifts = [
        Event(0, "", at(minute), count, "target_shift", features=[name])
        for minute, count, name in ((1, 9000, "older"), (2, 10, "newer"))
    ]
    predictions = [prediction("ok")] * 99 + [prediction("fraud")]
    return filled(ClassifyReport("Fraud"), [status(**health), *drifts, *predictions])


def with_files():
    """Only the last 7% of the target is far from the source."""
    report = filled(ClassifyReport("Files"), [status(), *map(prediction, LABELS * 25)])
    for side, last in (("source", 0), ("target", 1)):
        numbers = np.r_[np.zeros(930), np.full(70, last)][:, None]
        categories = objects([*PODS, "<br>"] * 250)[:, None]
        report.add_rows(side, feature_block(numbers, categories, objects([None] * 1000)))
    report.compare_files(Features(numeric=["<i>price</i>"], categorical=["pod"]), lambda *_: None)
    return report


def with_many_pairs():
    estimates = [0.9] * 44 + [0.5]
    messages = [status(f"shop-{n}", estimated_target_accuracy=x) for n, x in enumerate(estimates)]
    return filled(ClassifyReport("Pairs"), [*messages, prediction("keep", "shop-43")][::-1])


@cache
def html():
    makers = with_hosts, with_shapes, with_many_streams, with_markup, with_fraud, with_files
    others = with_many_pairs(), filled(ClassifyReport("Shop"), orders()), DensityReport("Empty")
    return page(MARKUP, [*(make() for make in makers), *others])


def opened(tab, folder, text):
    path = folder / "report.html"
    path.write_text(text, encoding="utf-8")
    tab.context.set_offline(True)
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(path.as_uri())
    expect(tab.locator("#verdict")).not_to_be_empty()
    assert requests == [path.as_uri()]
    return tab


@pytest.fixture(scope="module")
def tab(browser, tmp_path_factory):
    with new_tab(browser) as tab:
        yield opened(tab, tmp_path_factory.mktemp("page"), html())


def show(tab, title):
    button = tab.locator("#tabs").get_by_text(title, exact=True)
    button.click()
    expect(button).to_have_attribute("aria-current", "true")
    expect(tab.locator("#search")).to_have_value("")


def test_the_first_screen_says_what_went_wrong_where_and_when(tab):
    show(tab, "Hosts")
    expect(tab.locator("#verdict")).to_have_text("4 incidents in 4 of 5 streams")
    first, values = tab.locator("#incidents .item").first, card(tab, "Values")
    for words in ("faulty", "Departure", "expected 100", "2026-01-01 10:00 · 15 min"):
        expect(first).to_contain_text(words)
    for part in (first, card(tab, "Timeline"), values):
        expect(part).to_be_in_viewport(ratio=0.5)
    expect(tab.locator("#ranking .item").last.locator(".badge")).to_be_hidden()
    expect(values.locator(".shapelayer path")).to_have_count(1)
    assert values.locator(".chart").evaluate("chart => chart.calcdata[0][0].x") == at(0)
    expect(card(tab, "Daily shape").locator(".js-line")).to_be_attached()
    expect(hover(values, "outliers")).to_contain_text("2026-01-01 10:07:00 UTC")

    first.click()
    expect(values.get_by_role("button", name="Reset zoom")).to_be_visible()
    assert axis_range(values) == ["2026-01-01T08:30:00.000", "2026-01-01T11:45:00.000"]
    values.get_by_role("button", name="Reset zoom").click()
    expect(values.get_by_role("button", name="Reset zoom")).to_be_hidden()
    drag_to_zoom(tab, values)
    values.locator(".nsewdrag").dblclick(force=True)
    expect(values.get_by_role("button", name="Reset zoom")).to_be_hidden()


def test_names_are_whole_in_lists_and_distinct_in_charts_and_the_timeline_opens_them(tab):
    show(tab, "Hosts")
    for name in tab.locator("#ranking .name").all():
        assert name.evaluate("name => name.scrollWidth <= name.clientWidth")
    timeline = card(tab, "Timeline")
    assert len(set(timeline.locator(".ytick").all_text_contents())) == 4
    timeline.locator(".point").last.hover(force=True)
    expect(timeline.locator(".hovertext")).to_contain_text(PODS[2])
    timeline.locator(".point").last.click(force=True)
    expect(tab.locator("#stream")).to_have_text(PODS[2])


def test_figures_are_the_datas_and_no_extreme_is_dropped(tab):
    show(tab, "Shapes")
    open_stream(tab, "stepped")
    expect(fact(tab, "Median", "stream-facts")).to_have_text(f"{np.median(STEPPED):.1f}")
    open_stream(tab, "long")
    expect(fact(tab, "Range", "stream-facts")).to_contain_text("to 5,000")
    expect(hover(card(tab, "Values"), "values")).to_contain_text("5,000")


def test_a_column_of_mostly_zeros_peaks_at_zero(tab):
    show(tab, "Shapes")
    find = "chart => chart.data.find((trace) => trace.meta === 'curve')"
    for stream in ("rain without scores", "rain"):
        open_stream(tab, stream)
        curve = card(tab, "Density").locator(".chart").evaluate(find)
        assert np.interp(0, curve["x"], curve["y"]) > 0.95 * max(curve["y"])
    assert min(curve["x"]) == 0
    expect(fact(tab, "Middle 90%", "stream-facts")).to_contain_text("0 to")


def test_every_stream_is_found_and_opens(tab):
    show(tab, "Fleet")
    tab.locator("#ranking .item").nth(45).press("Enter")
    expect(tab.locator("#stream")).to_have_text("host-45")
    open_stream(tab, "host-1499")
    expect(card(tab, "Values").locator(".point")).to_have_count(3)
    drawn = card(tab, "Values").locator(".chart").evaluate("chart => chart.data[0].y")
    assert drawn == [1499, 1500, 1501]
    tab.get_by_role("searchbox").fill("host-15000")
    expect(tab.locator("#ranking")).to_contain_text("No name matches.")


def test_names_and_reasons_stay_text(tab):
    show(tab, MARKUP)
    for place in ("h1", "#stream", "#notes dt", "#notes dd", "#incidents .name"):
        expect(tab.locator(place)).to_have_text(MARKUP)
    for title in ("Furthest outliers", "Refused records", "This stream's incidents"):
        expect(card(tab, title)).to_contain_text(MARKUP)
    expect(card(tab, "Density").locator(".xtitle")).to_have_text("<i>ms</i>")
    expect(hover(card(tab, "Values"), "outliers")).to_contain_text("id </script><b>b</b><a")
    assert tab.locator("b, i, a").count() == 0


def test_with_a_rare_class_the_page_leads_with_precision_and_recall(tab):
    show(tab, "Fraud")
    expect(tab.locator("#verdict")).to_have_text("Class fraud: recall 60%, precision 75%")
    figures = {
        "Average precision": "0.700",
        "Accuracy on 10,000 true labels": "99.4%",
        "Estimated accuracy, latest rows": "98.0% (91 to 99%)",
        "Target not covered": "8.0%",
    }
    for label, text in figures.items():
        expect(fact(tab, label, "stream-facts")).to_have_text(text)
    cells = ["fraud", "1", "1.0%", "1.2%", "100", "75.0%", "60.0%", "0.700"]
    expect(card(tab, "Classes").locator("tr").last.locator("td")).to_have_text(cells)
    expect(card(tab, "Labels by id")).to_contain_text("3came too late")
    expect(card(tab, "Reasons for doubt")).to_contain_text("one class")
    expect(card(tab, "Latest drifts").locator("tr").nth(1)).to_contain_text("newer")


def test_on_files_source_against_target_describes_the_files_and_all_stays_text(tab):
    show(tab, "Files")
    compared = card(tab, "Source against target")
    expect(compared).to_contain_text("all 1,000 source rows and all 1,000 target rows")
    expect(compared.locator("h3")).to_have_text(["Source against target", "<i>price</i>", "pod"])
    last_bins = "chart => chart.data.map((side) => side.y.at(-1))"
    assert compared.locator(".chart").first.evaluate(last_bins) == [0, 0.07, 0]
    ticks = compared.locator(".chart").last.locator(".xtick").all_text_contents()
    assert (len(set(ticks)), "<br>" in ticks) == (4, True)
    names = ['"<b>x</b>%{y}&lt;"', "1", "true", '"1"']
    expect(card(tab, "Predictions over time").locator(".legend span")).to_have_text(names)
    assert tab.locator("b, i, a").count() == 0


def test_the_worst_of_many_pairs_is_first_and_the_last_opens(tab):
    show(tab, "Pairs")
    expect(tab.locator("#stream")).to_have_text("shop-44")
    expect(tab.locator("#ranking .badge")).to_have_text(["50.0%"] + ["90.0%"] * 44)
    tab.locator("#ranking .item").last.click()
    expect(tab.locator("#stream-note")).to_contain_text("90.0% · estimated")


def test_a_single_pair_has_its_pictures_and_no_list(tab):
    show(tab, "Shop")
    for title in ("Source against target", "Weights", "Accuracy", "Drift timeline"):
        expect(card(tab, title).locator(".trace path").first).to_be_attached()
    expect(tab.locator("nav")).to_be_hidden()


def test_an_empty_report_says_so(tab):
    show(tab, "Empty")
    expect(tab.locator("#verdict")).to_have_text("No records to show")


def swipe(tab, start, stop):
    session = tab.context.new_cdp_session(tab)
    for step, (x, y) in enumerate(np.linspace(start, stop, 6).tolist()):
        touch = {"type": "touchMove" if step else "touchStart", "touchPoints": [{"x": x, "y": y}]}
        session.send("Input.dispatchTouchEvent", touch)
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_on_a_phone_incidents_come_first_nothing_is_cut_off_and_a_swipe_scrolls(browser, tmp_path):
    with new_tab(browser, PHONE) as tab:
        opened(tab, tmp_path, page("t", [with_hosts(), with_fraud()]))
        expect(tab.locator("#incidents .item").first).to_be_in_viewport(ratio=1)
        expect(tab.locator("#summary")).not_to_be_in_viewport()
        values = card(tab, "Values")
        values.evaluate("card => card.scrollIntoView({block: 'center'})")
        tools, legend = (values.locator(part).bounding_box() for part in (".tools", ".legend"))
        assert tools["y"] >= legend["y"] + legend["height"] or tools["x"] >= legend["width"]
        expect(tab.locator(".modebar")).to_have_count(0)

        values.get_by_role("button", name="Zoom", exact=True).tap()
        middle = values.locator(".nsewdrag").bounding_box()["y"] + 100
        swipe(tab, (150, middle), (300, middle))
        values.get_by_role("button", name="Reset zoom").tap()
        top, middle = tab.evaluate("() => scrollY"), values.bounding_box()["y"] + 200
        swipe(tab, (200, middle), (170, middle - 150))
        tab.wait_for_function(f"() => scrollY > {top + 50}")
        expect(values.get_by_role("button", name="Reset zoom")).to_be_hidden()

        cut_off = "cells => cells.filter((cell) => cell.getBoundingClientRect().right > 390).length"
        for title in ("Fraud", "Hosts"):
            show(tab, title)
            assert tab.locator("td, dd, .chart svg").evaluate_all(cut_off) == 0
            assert tab.evaluate("() => document.documentElement.scrollWidth") == 390
