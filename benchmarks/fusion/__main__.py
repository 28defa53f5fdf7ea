"""Prints Markdown tables. Without --data, only the generated streams run."""

import argparse
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.fusion import (
    ablation,
    accuracy,
    drift,
    estimate,
    mix,
    paper,
    speed,
    stationary,
    streams,
)
from benchmarks.fusion.measure import Options

SUITES = {
    suite.__name__: suite
    for suite in (
        stationary.stationary,
        accuracy.real,
        accuracy.synthetic,
        accuracy.weights,
        accuracy.rare,
        accuracy.late,
        mix.mix,
        mix.tilt,
        estimate.ranges,
        stationary.stability,
        drift.alarms,
        drift.changes,
        speed.speed,
        speed.growth,
        speed.labels,
        paper.table,
        paper.authors,
        paper.sensitivity,
        ablation.ablation,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.fusion",
        description=__doc__,
        epilog="\n".join(f"{name:12} {suite.__doc__}" for name, suite in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="all of them if none is named")
    add("--data", type=Path, help="a folder of NAME.csv.gz files, the label in the last column")
    add("--cache", type=Path, help="a folder that keeps the baselines' answers between runs")
    add("--seeds", type=int, default=3)
    add("--rows", type=int, default=streams.ROWS, help="rows taken from each data set")
    add("--only", action="append", default=[], metavar="STREAM", help="may be repeated")
    add("--no-peers", dest="peers", action="store_false", help="leave out the stream baselines")
    arguments = vars(parser.parse_args())
    suites, options = arguments.pop("suites") or list(SUITES), Options(**arguments)
    if unknown := [name for name in suites if name not in SUITES]:
        parser.error(f"no suite is called {unknown[0]}; there are {', '.join(SUITES)}")
    if options.data and not any(options.data.glob("*.csv.gz")):
        parser.error(f"{options.data} holds no .csv.gz file")
    with threadpool_limits(1):
        for name in suites:
            SUITES[name](options)


if __name__ == "__main__":
    main()
