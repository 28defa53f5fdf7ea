"""Draws docs/images/report.png, the README's picture: `python docs/picture.py [OUT.png]`.

It needs the `dev` extra and Chromium on the PATH.
"""

import io
import shutil
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

from densiflow.estimators.gleam.settings import GleamSettings
from densiflow.operators.density.step import DensityStep
from densiflow.operators.output import Output
from densiflow.operators.state.shard import Shard
from densiflow.reports.report import DensityReport
from densiflow.schemas.block import Block, objects

SERVICES = ("checkout", "search", "cart", "login", "catalog", "reviews", "shipping", "billing")
HOSTS = [f"{service}-{n}" for service in SERVICES for n in (1, 2)]
MINUTES = 6000
START_MS = 1_772_409_600_000


def latencies() -> Block:
    """Cache hits and misses. On the first host the misses slow down, and there is one stall."""
    random = np.random.default_rng(1)
    shape = MINUTES, len(HOSTS)
    misses = np.full(shape, 75.0)
    misses[:, 0] += 45 * np.clip(np.linspace(-1, 2, MINUTES), 0, 1)
    values = np.where(random.random(shape) < 0.55, 35, misses) * random.lognormal(0, 0.11, shape)
    values[1150:1162, 0] = random.uniform(130, 185, 12)
    times = np.repeat(START_MS + 60_000.0 * np.arange(MINUTES), len(HOSTS))
    return Block(
        objects(range(values.size)), objects(HOSTS * MINUTES), times, values.reshape(-1, 1)
    )


def report() -> str:
    output, page = Output(), DensityReport("Request latency by host")
    step = DensityStep(GleamSettings(window=1500), ["latency_ms"], 600, np.inf)
    step.process(Shard.in_memory({}), latencies(), output)
    for messages in output.messages.values():
        page.add(messages)
    return page.html()


def main(path: Path) -> None:
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        sys.exit("Chromium is not on the PATH. Fix: sudo apt-get install chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        tab = browser.new_page(viewport={"width": 1440, "height": 900})
        tab.set_content(report())
        series = tab.locator("main section").nth(2).bounding_box()
        assert series is not None
        height = series["y"] + series["height"] + 10
        clip = {"x": 0, "y": 0, "width": 1440, "height": height}
        shot = tab.screenshot(full_page=True, clip=clip)
    Image.open(io.BytesIO(shot)).quantize(dither=Image.Dither.NONE).save(path, optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("images") / "report.png")
