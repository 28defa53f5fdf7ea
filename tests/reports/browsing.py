"""Chromium, and what a user does with a page in it."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
LAPTOP = {"viewport": {"width": 1366, "height": 768}}
PHONE = {"viewport": {"width": 390, "height": 780}, "has_touch": True, "is_mobile": True}
# Only ends a hung test: it is no speed target.
PATIENCE_MS = 90_000


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.fail("Chromium is not on the PATH. Fix: sudo apt-get install chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@contextmanager
def new_tab(browser, device=LAPTOP):
    """A page far from UTC. A script's error or a breach of the page's policy fails the test."""
    context = browser.new_context(timezone_id="Pacific/Auckland", **device)
    context.set_default_timeout(PATIENCE_MS)
    tab, faults = context.new_page(), []
    tab.on("pageerror", lambda error: faults.append(str(error)))
    tab.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    try:
        yield tab
    finally:
        context.close()
    assert faults == []


def card(tab, title):
    heading = tab.locator(f'h3:text-is("{title}")')
    return tab.locator("main > * > .card, #stream-cards > .card").filter(has=heading)


def fact(tab, label, where="facts"):
    return tab.locator(f"#{where} div", has=tab.get_by_text(label, exact=True)).locator("dd")


def open_stream(tab, name):
    tab.locator("#search").fill(name)
    tab.locator("#ranking").get_by_text(name, exact=True).click()
    expect(tab.locator("#stream")).to_have_text(name)


def drag_to_zoom(tab, section, start=0.3, stop=0.6):
    section.scroll_into_view_if_needed()
    box = section.locator(".nsewdrag").bounding_box()
    height = box["y"] + box["height"] / 2
    tab.mouse.move(box["x"] + start * box["width"], height)
    tab.mouse.down()
    tab.mouse.move(box["x"] + stop * box["width"], height, steps=2)
    tab.mouse.up()
    expect(section.get_by_role("button", name="Reset zoom")).to_be_visible()


def axis_range(section, axis="xaxis"):
    return section.locator(".chart").evaluate(f"chart => chart.layout.{axis}.range")


def hover(section, meta, point=0):
    """The label of a point of the trace that `meta` names."""
    curve = f"chart.data.findIndex((trace) => trace.meta === '{meta}')"
    where = f"{{curveNumber: {curve}, pointNumber: {point}}}"
    section.locator(".chart").evaluate(f"chart => Plotly.Fx.hover(chart, [{where}])")
    return section.locator(".hovertext")
