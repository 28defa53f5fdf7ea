"""Times the file commands on generated data: `python -m benchmarks.files [ROW ...]`."""

import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import psutil
import pyarrow as pa
from pyarrow import csv
from threadpoolctl import threadpool_limits

from densiflow.estimators import Fusion
from densiflow.schemas.mapping import Mapping
from densiflow.tables.blocks import BlockReader
from densiflow.tables.formats import open_table
from densiflow.tables.reading import Reading

DENSITY_ROWS = 10_000_000
CLASSIFY_ROWS = 500_000
FEATURES = 54
STREAMS = 100
_PART_ROWS = 500_000
_START_MS = 1_700_000_000_000


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def run(*arguments: object) -> Cost:
    """The wall time and peak memory of one `densiflow` process, from its start."""
    command = [sys.executable, "-m", "densiflow.cli.main", *map(str, arguments)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        peak = _peak_bytes(process)
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} failed")
    return Cost(time.perf_counter() - start, peak / 2**20)


def _peak_bytes(process: subprocess.Popen[bytes]) -> int:
    """Sampled, since the system's own figure for a child starts from its parent's."""
    watched, peak = psutil.Process(process.pid), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, watched.memory_info().rss)
        time.sleep(0.01)
    return peak


def write_metrics(path: Path, rows: int) -> Path:
    random = np.random.default_rng(0)
    hosts = np.array([f"host-{number}" for number in range(STREAMS)])
    with path.open("wb") as file:
        for start in range(0, rows, _PART_ROWS):
            count = min(_PART_ROWS, rows - start)
            part = {
                "time": (_START_MS + start + np.arange(count)).astype("datetime64[ms]"),
                "host": hosts[random.integers(STREAMS, size=count)],
                "latency": random.lognormal(3, 0.5, count).round(3),
            }
            csv.write_csv(pa.table(part), file, csv.WriteOptions(include_header=start == 0))
    return path


def start_up(folder: Path) -> Iterator[tuple[str, str]]:
    small = write_metrics(folder / "small.csv", 1000)
    source, target, _ = write_classes(folder, 1000)
    out = ("-o", folder / "out.jsonl")
    commands = {
        "--help": ["--help"],
        "density, 1,000 rows": ["density", small, "--value", "latency", *out],
        "classify, 1,000 rows": ["classify", *_sides(source, target), *out],
    }
    for name, arguments in commands.items():
        run(*arguments)  # Compiles, if need be.
        yield name, f"{median(run(*arguments).seconds for _ in range(5)):.2f} s"


def density(folder: Path) -> Iterator[tuple[str, str]]:
    yield from _density(folder, "one stream", "out.jsonl")


def density_keyed(folder: Path) -> Iterator[tuple[str, str]]:
    options = ("--key", "host", "--time", "time")
    yield from _density(folder, f"{STREAMS} streams with ISO times", "out.jsonl", *options)


def density_csv(folder: Path) -> Iterator[tuple[str, str]]:
    yield from _density(folder, "one stream", "out.csv")


def _density(folder: Path, what: str, out: str, *options: str) -> Iterator[tuple[str, str]]:
    for rows in (30_000, DENSITY_ROWS // 10, DENSITY_ROWS):
        path = write_metrics(folder / "metrics.csv", rows)
        cost = run("density", path, "--value", "latency", *options, "-o", folder / out)
        if rows >= DENSITY_ROWS // 10:  # The first run only compiles.
            yield f"density, {rows:,} rows, {what}, to {out}", _rate(rows, cost)


def reading(folder: Path) -> Iterator[tuple[str, str]]:
    """The CPU time to make checked blocks of a value, a key and a time, with no model."""
    mapping = Mapping(values=["latency"], key="host", time="time")
    for rows in (1000, DENSITY_ROWS // 10):
        frame = csv.read_csv(write_metrics(folder / "rows.csv", rows)).to_pandas()
        frame.to_json(folder / "rows.jsonl", orient="records", lines=True, date_format="iso")
        frame.to_parquet(folder / "rows.parquet")
        for name in ("rows.csv", "rows.jsonl", "rows.parquet"):
            seconds = median(_reading_seconds(folder / name, mapping) for _ in range(3))
            yield f"reading {rows:,} rows of {name}", f"{seconds * 1000:,.0f} ms of CPU"


def _reading_seconds(path: Path, mapping: Mapping) -> float:
    start = time.process_time()
    with open_table(path, Reading(), mapping.paths) as table:
        deque(BlockReader(table, mapping), 0)
    return time.process_time() - start


def write_classes(folder: Path, rows: int) -> tuple[Path, Path, tuple[Any, Any, Any]]:
    """A source of one row in ten, biased along the first feature, and an unlabeled target."""
    random = np.random.default_rng(0)
    features = random.normal(size=(rows, FEATURES)).round(4)
    labels = (features[:, 0] + features[:, 1] * features[:, 2] > 0) + 2 * (features[:, 3] > 0)
    is_source = random.random(rows) < 0.2 / (1 + np.exp(2 * features[:, 0]))
    columns = {"time": _START_MS + np.arange(rows), "label": labels}
    table = pa.table(columns | {f"x{j}": features[:, j] for j in range(FEATURES)})
    source, target = folder / "source.csv", folder / "target.csv"
    csv.write_csv(table.filter(is_source), source)
    csv.write_csv(table.filter(~is_source).drop_columns("label"), target)
    return source, target, (features, labels, is_source)


def classify(folder: Path) -> Iterator[tuple[str, str]]:
    orders = {"merged by time": ["--time", "time"], "from a sample": []}
    for rows in (5000, CLASSIFY_ROWS // 10, CLASSIFY_ROWS):
        source, target, arrays = write_classes(folder, rows)
        start = time.perf_counter()
        with threadpool_limits(1):
            Fusion().replay(*arrays, (_START_MS + np.arange(rows)) / 1000)
        library = time.perf_counter() - start
        for order, options in orders.items() if rows >= CLASSIFY_ROWS // 10 else ():
            cost = run("classify", *_sides(source, target), *options, "-o", folder / "o.jsonl")
            share = f"{library / cost.seconds:.0%} of the library's {rows / library:,.0f}"
            yield f"classify, {rows:,} rows of {FEATURES}, {order}", f"{_rate(rows, cost)}; {share}"


def _sides(source: Path, target: Path) -> list[object]:
    return ["--source", source, "--target", target, "--label", "label"]


def _rate(rows: int, cost: Cost) -> str:
    return f"{rows / cost.seconds:,.0f} rows/s, {cost.seconds:.1f} s, {cost.megabytes:.0f} MB"


ROWS: dict[str, Callable[[Path], Iterator[tuple[str, str]]]] = {
    measure.__name__: measure
    for measure in (start_up, reading, density, density_keyed, density_csv, classify)
}


def main() -> None:
    names = sys.argv[1:] or list(ROWS)
    if unknown := set(names) - set(ROWS):
        raise SystemExit(f"Unknown: {', '.join(unknown)}. Choose from {', '.join(ROWS)}.")
    print("| Work | Measured |\n|---|---|")
    for name in names:
        with TemporaryDirectory() as folder:
            for work, figure in ROWS[name](Path(folder)):
                print(f"| {work} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
