"""Runs the named suites and prints their results as Markdown."""

import argparse
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.gleam import accuracy, outliers, paper, speed
from benchmarks.gleam.report import Options

SUITES = {
    "paper": paper.accuracy,
    "drift": paper.complexity_and_drift,
    "optimizations": paper.throughput,
    "accuracy": accuracy.against_peers,
    "sizes": accuracy.other_sizes,
    "ablations": accuracy.ablations,
    "series": accuracy.real_series,
    "dimensions": accuracy.several_dimensions,
    "calibration": outliers.calibration,
    "anomalies": outliers.real_anomalies,
    "speed": speed.against_peers,
    "single": speed.one_value_a_call,
    "streams": speed.by_density,
    "calls": speed.per_call,
    "state": speed.state,
}
NEED_DATA = ("series", "anomalies")
RIVER_PYTHON = Path(".venv-river/bin/python")


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.gleam",
        description=__doc__,
        epilog="\n".join(f"{name:15} {suite.__doc__}" for name, suite in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suites", nargs="*", metavar="suite", help="listed below (default: all)")
    parser.add_argument("--data", type=Path, help="a folder with densities.json and series/")
    parser.add_argument("--images", type=Path, help="write plots here, such as docs/images")
    parser.add_argument("--seeds", type=int, default=5, help="samples per density (default: 5)")
    parser.add_argument("--river", type=Path, default=RIVER_PYTHON, help="a Python that has river")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite is called {min(unknown)!r}; choose from {', '.join(SUITES)}")
    river = arguments.river if arguments.river.exists() else None
    if river is None:
        print(f"HalfSpaceTrees is left out: there is no {arguments.river}.")
    options = Options(arguments.data, arguments.images, river, arguments.seeds)
    for name in arguments.suites or SUITES:
        if name in NEED_DATA and options.data is None:
            print(f"\nThe suite {name!r} is left out: it needs --data.")
            continue
        with threadpool_limits(1):
            SUITES[name](options)


if __name__ == "__main__":
    main()
