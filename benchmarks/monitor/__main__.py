"""Runs the named suites and prints their results as Markdown."""

import argparse
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.monitor import ablations, quality, speed

SUITES = {
    "incidents": quality.incidents,
    "sensitivity": quality.sensitivity,
    "healthy": quality.healthy,
    "likelihood": quality.likelihood,
    "ablations": ablations.ablations,
    "speed": speed.speed,
}
NEED_NO_DATA = ("healthy", "speed")


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.monitor",
        description=__doc__,
        epilog="\n".join(f"{name:13} {suite.__doc__}" for name, suite in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suites", nargs="*", metavar="suite", help="listed below (default: all)")
    parser.add_argument(
        "--data", type=Path, help="a folder with incidents/{nab,microsoft,aiops}.parquet"
    )
    parser.add_argument(
        "--forest", type=Path, help="run AWS's forest too, and keep its results here"
    )
    parser.add_argument("--river", type=Path, help="a Python that has river, for HalfSpaceTrees")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no suite is called {min(unknown)!r}; choose from {', '.join(SUITES)}")
    for name in options.suites or SUITES:
        if options.data is None and name not in NEED_NO_DATA:
            print(f"\nThe suite {name!r} is left out: it needs --data.")
            continue
        with threadpool_limits(1):
            SUITES[name](options)


if __name__ == "__main__":
    main()
