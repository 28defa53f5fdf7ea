"""Times a report on generated messages: `python -m benchmarks.reports KIND STREAMS [ROWS]`."""

import resource
import sys
import time
from itertools import repeat

import numpy as np

from densiflow.reports.report import ClassifyReport, DensityReport
from densiflow.schemas.messages import Prediction, Score

FEATURE_BLOCK = 100_000


def block(kind, names, start, random):
    p = random.random(FEATURE_BLOCK)
    about = (
        range(start, start + FEATURE_BLOCK),
        names[random.integers(len(names), size=FEATURE_BLOCK)].tolist(),
        range(1_767_225_600_000 + start, 2**62),
    )
    none, ok = repeat(None), repeat("ok")
    if kind == "classify":
        return list(map(Prediction, *about, (p * 7).astype(int).tolist(), p.tolist(), none, ok))
    values = random.normal(size=FEATURE_BLOCK).tolist()
    return list(
        map(Score, *about, values, values, p.tolist(), (p < 0.001).tolist(), none, none, ok)
    )


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main(kind, streams, rows=10_000_000):
    random = np.random.default_rng(0)
    names = np.array([f"host-{n}" for n in range(streams)], object)
    report = (ClassifyReport if kind == "classify" else DensityReport)("bench")
    messages, spent = block(kind, names, 0, random), 0.0
    before = peak_mb()
    for start in range(0, rows, FEATURE_BLOCK):
        del messages
        messages = block(kind, names, start, random)
        started = time.perf_counter()
        report.add(messages)
        spent += time.perf_counter() - started
    started = time.perf_counter()
    page = report.html()
    print(
        f"{kind}, {streams:,} streams: {rows / spent / 1e6:.2f}M rows/s, "
        f"{peak_mb() - before:.0f} MB more at the peak, "
        f"a page of {len(page) / 1e6:.1f} MB in {time.perf_counter() - started:.2f} s"
    )


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
