"""How good the alerts and the densities are."""

from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from benchmarks.gleam.report import FIRST_SEED, table
from benchmarks.monitor import labeled, peers
from benchmarks.monitor.labeled import SETS, Series
from benchmarks.monitor.streams import HEALTHY, minutes
from densiflow.estimators import Gleam, Monitor
from densiflow.estimators.gleam.numerics import Indices
from densiflow.estimators.gleam.settings import DEFAULT_HALF_LIFE
from densiflow.estimators.monitor.results import Alert

Groups = dict[str, list[Series]]
HEADER = ["NAB score", *(f"F1: {name}" for name in SETS), "Mean F1"]
STREAMS, LENGTH = 10, 100_000
# A series is continuous if this share of its values are distinct. No one value gains or loses more
# than this many nats.
CONTINUOUS, MOST_NATS = 0.3, 30


def groups_in(options: Namespace) -> Groups:
    return {name: labeled.load(options.data, name) for name in SETS}


def opening_rows(alerts: Sequence[Alert]) -> Indices:
    return np.array([alert.row for alert in alerts if alert.state == "open"], np.int64)


def figures(groups: Groups, opened: dict[str, list[Indices]]) -> list[str]:
    f1 = [labeled.tally(groups[name], opened[name]).f1 for name in SETS]
    score = labeled.nab_score(groups["nab"], opened["nab"])
    return [f"{score:.1f}", *(f"{value:.2f}" for value in (*f1, np.mean(f1)))]


def scored(groups: Groups, detector: Callable[[Series], Indices]) -> list[str]:
    return figures(groups, {name: list(map(detector, group)) for name, group in groups.items()})


def _monitor(series: Series, **settings: int) -> Indices:
    return opening_rows(Monitor(**settings).score_then_learn(series.values, series.times).alerts)


def incidents(options: Namespace) -> None:
    """Incident F1 and NAB's score with the defaults, beside the peers."""
    groups = groups_in(options)

    def rows() -> Iterator[list[str]]:
        yield ["Monitor", *scored(groups, _monitor)]
        flags = {name: list(map(peers.gleam_flags, group)) for name, group in groups.items()}
        yield ["Gleam's flags", *figures(groups, flags)]
        yield ["Gleam's flags, merged", *figures(groups, _merged(flags))]
        yield [
            "A new extreme, merged",
            *scored(groups, lambda s: peers.merged(peers.new_extremes(s))),
        ]
        if options.forest:
            flags = {name: peers.forest_flags(name, groups[name], options.forest) for name in SETS}
            yield ["ThresholdedRandomCutForest, merged", *figures(groups, _merged(flags))]

    table("Labeled incidents", ["Detector", *HEADER], rows())


def _merged(flags: dict[str, list[Indices]]) -> dict[str, list[Indices]]:
    return {name: list(map(peers.merged, rows)) for name, rows in flags.items()}


def sensitivity(options: Namespace) -> None:
    """The same at other values of false_alarm_every."""
    groups, settings = groups_in(options), (1000, 3000, 10_000, 30_000, 100_000, 1_000_000)
    rows = ([n, *scored(groups, partial(_monitor, false_alarm_every=n))] for n in settings)
    table("Sensitivity", ["false_alarm_every", *HEADER], rows)


def healthy(_: Namespace) -> None:
    """Flags and false alerts on generated streams with no incident, from their first value."""

    def row(name: str) -> list[object]:
        flags = usual = sensitive = 0
        for seed in range(FIRST_SEED, FIRST_SEED + STREAMS):
            x, times = HEALTHY[name](np.random.default_rng(seed), LENGTH), minutes(LENGTH)
            scores = Monitor().score_then_learn(x, times)
            flags += int(scores.outlier.sum())
            usual += len(opening_rows(scores.alerts))
            alerts = Monitor(false_alarm_every=10_000).score_then_learn(x, times).alerts
            sensitive += len(opening_rows(alerts))
        return [name, f"{1000 * flags / (STREAMS * LENGTH):.2f}", usual, sensitive]

    header = ["Stream", "Flags per 1,000", "Alerts (10 allowed)", "At 10,000 (100 allowed)"]
    table(f"{STREAMS} healthy streams of {LENGTH:,} values", header, map(row, HEALTHY))


def likelihood(options: Namespace) -> None:
    """The gain in log-likelihood over Gleam, on continuous series."""

    def gain(series: Series) -> float:
        own = Monitor().score_then_learn(series.values, series.times).density
        plain = Gleam(half_life=DEFAULT_HALF_LIFE).score_then_learn(series.values).density
        gains = (np.log(own) - np.log(plain))[series.first_scored :]
        return float(np.nanmean(np.clip(gains, -MOST_NATS, MOST_NATS)))

    def row(name: str, group: list[Series]) -> list[object]:
        gains = [gain(s) for s in group if len(np.unique(s.values)) > CONTINUOUS * len(s.values)]
        return [
            name,
            len(gains),
            f"{np.median(gains):.2f}",
            f"{min(gains):.2f}",
            sum(g < -0.1 for g in gains),
        ]

    header = ["Set", "Series", "Median", "Worst", "Series that lose over 0.1"]
    table("Nats a value over Gleam", header, (row(*item) for item in groups_in(options).items()))
