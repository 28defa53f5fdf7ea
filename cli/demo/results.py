"""The demo's output beside its truth."""

from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich import box
from rich.table import Table

from densiflow.cli.demo.streams import DRIFT_ROW, HOSTS, ROWS, Orders, Storefront
from densiflow.schemas.errors import UserError
from densiflow.schemas.messages import Alert, Event, Prediction, Score, Snapshot

# Rows that a model may take to learn, at the start and after the drift.
_SETTLING_ROWS = 4000


def density_table(
    scores: list[Score], snapshots: list[Snapshot], planted: dict[str, NDArray[np.int64]]
) -> Table:
    headers = "stream", "true modes", "modes found", "curve overlap", "planted found", "false flags"
    table = Table(*headers, title="density", title_justify="left", box=box.SIMPLE_HEAD)
    for name, host in HOSTS.items():
        last = max((s for s in snapshots if s.stream == name), key=lambda s: s.count).dimensions[0]
        x = np.linspace(last.x[0], last.x[-1], 20_000)
        overlap = np.trapezoid(np.minimum(np.interp(x, last.x, last.density), host.pdf(x)), x)
        own = [score for score in scores if score.stream == name]
        flagged, truth = {score.id for score in own if score.outlier}, set(planted[name].tolist())
        table.add_row(
            name,
            _numbers(host.modes),
            _numbers(last.modes),
            f"{overlap:.1%}",
            f"{len(flagged & truth)} of {len(truth)}",
            f"{len(flagged - truth) / len(own):.2%}",
        )
    return table


def alerts_table(alerts: list[Alert], storefront: Storefront) -> Table:
    title = f"alerts on {storefront.name}, which is slow at noon and quick at night"
    table = Table(
        "", "the truth", "the job says", title=title, title_justify="left", box=box.SIMPLE_HEAD
    )
    own = [alert for alert in alerts if alert.stream == storefront.name]
    start, end = storefront.incident
    during = [a.incident for a in own if a.state == "open" and start <= (a.time or 0) < end]
    found: dict[str, Alert] = {alert.state: alert for alert in own if alert.incident in during[:1]}
    for state, what, time in (("open", "as slow as at noon", start), ("closed", "over", end)):
        alert = found.get(state)
        said = f"{_clock(alert.time or 0)} {alert.summary}" if alert else "not found"
        table.add_row(what, _clock(time), said)
    others = sum(alert.state == "open" for alert in own) - len(during[:1])
    table.add_row(f"other incidents in {storefront.days} days", "0", str(others))
    return table


def classify_table(predictions: list[Prediction], events: list[Event], orders: Orders) -> Table:
    table = Table(
        "", "the truth", "the job says", title="classify", title_justify="left", box=box.SIMPLE_HEAD
    )
    for period, start, stop in (("before", 0, DRIFT_ROW), ("after", DRIFT_ROW, ROWS)):
        rows = range(start + _SETTLING_ROWS, stop)
        right = [p.label == orders.labels[int(p.id)] for p in predictions if p.id in rows]
        healths = [event.health for event in events if event.health and event.id in rows]
        estimate = np.mean([health.estimated_target_accuracy or 0 for health in healths])
        table.add_row(
            f"accuracy {period} the drift",
            f"{np.mean(right):.1%} right",
            f"about {estimate:.1%}, without labels",
        )
    drifts = [event.count for event in events if event.kind == "label_drift"]
    found = ", ".join(f"row {row:,}" for row in sorted(drifts)) or "not found"
    table.add_row("the labels' meaning changes", f"row {DRIFT_ROW:,}", found)
    shifts = sum(event.kind in ("source_shift", "target_shift") for event in events)
    table.add_row("shifts in the features", "0", str(shifts))
    return table


def delivery(held: dict[str, list[Any]], expected: dict[str, int]) -> str:
    for name, count in expected.items():
        distinct = {(getattr(message, "stream", None), message.id) for message in held[name]}
        if not len(held[name]) == len(distinct) == count:
            raise UserError(
                f"Expected {count:,} {name}, and the topic holds {len(held[name]):,}, "
                f"for {len(distinct):,} records."
            )
    counts = (f"{count:,} {name.replace('_', ' ')}" for name, count in expected.items())
    return f"Every record was answered once: {', '.join(counts)}."


def _clock(milliseconds: int) -> str:
    return f"{datetime.fromtimestamp(milliseconds / 1000, UTC):%H:%M}"


def _numbers(values: list[float]) -> str:
    return ", ".join(f"{value:.1f}" for value in values)
