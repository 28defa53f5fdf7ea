"""Draws docs/images/report.png, the README's picture: `python docs/picture.py [OUT.png]`.

It needs the `dev` extra and Chromium on the PATH.
"""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from playwright.sync_api import sync_playwright

SERVICES = ("checkout", "search", "cart", "login", "catalog", "billing")
HOSTS_PER_SERVICE = 5
STEP_MINUTES = 5
STEPS_A_DAY = 24 * 60 // STEP_MINUTES
DAYS = 8
START = np.datetime64("2026-03-02T00:00", "s")
# The host, the day and hour of its fault, its length in minutes, and the factor on its traffic.
FAULTS = [
    ("checkout-1", 6, 13, 180, 0.25),
    ("search-3", 4, 3, 45, 2.2),
    ("login-2", 7, 9, 15, 1.6),
    ("cart-5", 5, 17, 90, 0.65),
]


def traffic() -> pa.Table:
    """Requests a second on a daily cycle, with a few faults."""
    random = np.random.default_rng(1)
    hosts = [f"{service}-{n + 1}" for service in SERVICES for n in range(HOSTS_PER_SERVICE)]
    steps = np.arange(DAYS * STEPS_A_DAY)
    angle = 2 * np.pi * steps / STEPS_A_DAY
    day = 1 - 0.55 * np.cos(angle - 0.6) - 0.12 * np.cos(2 * angle - 2)
    values = np.outer(day, random.uniform(200, 600, len(hosts)))
    values *= random.lognormal(0, 0.03, values.shape)
    for host, on_day, hour, minutes, factor in FAULTS:
        start = on_day * STEPS_A_DAY + hour * 60 // STEP_MINUTES
        values[start : start + minutes // STEP_MINUTES, hosts.index(host)] *= factor
    times = np.repeat(START + 60 * STEP_MINUTES * steps, len(hosts))
    return pa.table(
        {"time": times, "host": hosts * len(steps), "requests": values.ravel().round(1)}
    )


def report(folder: Path) -> str:
    pq.write_table(traffic(), folder / "traffic.parquet")
    options = "density traffic.parquet --value requests --key host --time time --report r.html"
    command = [sys.executable, "-m", "densiflow.cli.main", *options.split()]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return (folder / "r.html").read_text(encoding="utf-8")


def main(path: Path) -> None:
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        sys.exit("Chromium is not on the PATH. Fix: sudo apt-get install chromium")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet)
        tab = browser.new_page(viewport={"width": 1440, "height": 1100})
        tab.set_content(report(Path(folder)))
        density = tab.locator("#stream-cards > section").nth(1).bounding_box()
        assert density is not None
        height = density["y"] + density["height"] + 8
        shot = tab.screenshot(clip={"x": 0, "y": 0, "width": 1440, "height": height})
    Image.open(io.BytesIO(shot)).quantize(dither=Image.Dither.NONE).save(path, optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("images") / "report.png")
