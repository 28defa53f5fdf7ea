"""What `densiflow density` says in the terminal: the incidents first, then the values."""

import heapq
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from zoneinfo import ZoneInfo

import numpy as np

from densiflow.cli.work.summary import Summary, counted, listed, warn_of_lookalikes
from densiflow.estimators.monitor.results import MonitorScores
from densiflow.estimators.monitor.settings import MonitorSettings
from densiflow.operators.density.scores import score_columns
from densiflow.operators.density.silence import patience
from densiflow.operators.density.step import DensityStep
from densiflow.operators.state.shard import Shard
from densiflow.schemas.block import Block
from densiflow.schemas.density_job import Alerts
from densiflow.schemas.messages import Alert, Score

_SHOWN = 3
_SHOWN_INCIDENTS = 8
# With many streams, more rows than this in warm-up mean that the key names no streams.
_MOSTLY = 0.9
_MANY_STREAMS = 100
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Tally:
    def __init__(
        self, step: DensityStep, shard: Shard, names: list[str], settings: MonitorSettings
    ) -> None:
        self._step, self._shard, self._names, self._settings = step, shard, names, settings
        self._roll = step.streams(shard).roster.roll
        self._loaded_counts = self._roll.counts.copy()
        self._rows = self._warming_up = 0
        self._sum = np.zeros(len(names))
        self._low = np.full(len(names), np.inf)
        self._high = -self._low
        self._outliers: Counter[str] = Counter()
        self._strangest: list[Score] = []
        self._incidents: Counter[str] = Counter()
        self._open: dict[str, Alert] = {}
        self._worst_closed: list[Alert] = []

    def add(self, block: Block, scores: MonitorScores, alerts: list[Alert]) -> None:
        self._rows += len(block)
        self._warming_up += np.count_nonzero(np.isnan(scores.p_value))
        self._sum += block.numbers.sum(axis=0)
        self._low = np.minimum(self._low, block.numbers.min(axis=0))
        self._high = np.maximum(self._high, block.numbers.max(axis=0))
        flagged = np.flatnonzero(scores.outlier)
        self._outliers.update(block.streams[flagged].tolist())
        strangest = flagged[np.argsort(scores.p_value[flagged], kind="stable")[:_SHOWN]]
        found = score_columns(block, scores, self._names)[strangest].messages()
        self._strangest = heapq.nsmallest(_SHOWN, self._strangest + found, attrgetter("p_value"))
        for alert in alerts:
            # One that a loaded model had open shows only by its closing.
            self._incidents[alert.stream] += self._open.pop(alert.incident, None) is None
            if alert.state == "open":
                self._open[alert.incident] = alert
            else:
                self._worst_closed.append(alert)
        self._worst_closed = _worst(self._worst_closed)

    def describe_incidents(self, summary: Summary) -> None:
        total, streams = self._incidents.total(), len(self._incidents)
        headline = f"{total:,}" if total else "none"
        if total and list(self._incidents) != [""]:
            headline += f" in {counted(streams, 'stream')}"
        if self._open:
            headline += f", {len(self._open):,} still open at the end"
        if total > _SHOWN_INCIDENTS:
            headline += f". The worst {_SHOWN_INCIDENTS}; --alerts FILE lists all"
        summary.add("Incidents", headline)
        for alert in _worst([*self._worst_closed, *self._open.values()]):
            where = f" in {alert.stream!r}" if alert.stream else ""
            summary.add("Incidents", f"{self._start(alert)}{where}: {alert.summary}")
        self._describe_stopped(summary)

    def describe_values(self, summary: Summary, each: bool) -> None:
        for j, name in enumerate([] if each else self._names[: 2 * _SHOWN]):
            summary.add(
                "Values",
                f"{name}: {counted(self._rows, 'value')}, mean {self._sum[j] / self._rows:.8g}, "
                f"from {self._low[j]:.8g} to {self._high[j]:.8g}",
            )
        streams = [str(self._roll.names[slot]) for slot in self._slots().tolist()]
        keyed = streams != [""]
        if keyed:
            summary.add("Streams", f"{len(streams):,}: {listed(map(repr, streams), 5)}")
        worst = (self._incidents or self._outliers).most_common(_SHOWN)
        for stream in list(dict.fromkeys([*dict(worst), *streams[:_SHOWN]]))[:_SHOWN]:
            if snapshot := self._step.snapshot(self._shard, stream, last_id=0):
                for along in snapshot.dimensions[:_SHOWN]:
                    modes = listed((f"{mode:.5g}" for mode in along.modes), 6)
                    summary.add("Modes", f"{f'{stream!r}, ' * keyed}{along.name}: {modes}")
        self._describe_outliers(summary, keyed)
        if len(streams) >= _MANY_STREAMS and self._warming_up > _MOSTLY * self._rows:
            summary.add(
                "Warning",
                "nearly every stream has too few values to be scored. If --key names each row, "
                "as an order's id does, leave it out",
            )
        warn_of_lookalikes(summary, "streams", streams)

    def _slots(self) -> np.typing.NDArray[np.intp]:
        """Those of the streams that the file has."""
        before = np.pad(self._loaded_counts, (0, len(self._roll.counts) - len(self._loaded_counts)))
        return np.flatnonzero(self._roll.counts > before)

    def _describe_stopped(self, summary: Summary) -> None:
        """A file is a replay, so these are no alerts."""
        slots = self._slots()
        last = self._roll.times[slots, -1]
        # Not the latest of all, which may be one odd time.
        end = np.median(self._roll.times[slots], axis=1).max(
            initial=0, where=self._roll.timed[slots] > 2
        )
        stopped = slots[end - last > patience(self._roll, slots, Alerts().silence_seconds or 0)]
        names = (
            f"{self._roll.names[slot]!r} at {self._clock(self._roll.times[slot, -1] * 1000)}"
            for slot in stopped.tolist()
        )
        if len(stopped):
            summary.add("Stopped", f"well before the file's end: {listed(names, 5)}")

    def _describe_outliers(self, summary: Summary, keyed: bool) -> None:
        summary.add(
            "Outliers",
            f"{self._outliers.total():,} of {self._rows - self._warming_up:,} scored have a "
            f"p-value below {self._settings.model.outlier_rate:g} "
            f"({self._warming_up:,} more came while warming up)",
        )
        for score in self._strangest:
            where = f" in {score.stream!r}" if keyed else ""
            value = listed((f"{x:.8g}" for x in np.atleast_1d(score.value)), _SHOWN)
            summary.add("Outliers", f"id {score.id}{where}: {value}, p-value {score.p_value:.2g}")

    def _start(self, alert: Alert) -> str:
        return (
            f"value {alert.started_count:,}"
            if alert.started is None
            else self._clock(alert.started)
        )

    def _clock(self, milliseconds: float) -> str:
        time = _EPOCH + timedelta(milliseconds=milliseconds)
        with suppress(OverflowError):  # In the calendar's first and last hours.
            time = time.astimezone(ZoneInfo(self._settings.time_zone))
        return f"{time:%Y-%m-%d %H:%M:%S %Z}"


def _worst(alerts: list[Alert]) -> list[Alert]:
    return heapq.nlargest(_SHOWN_INCIDENTS, alerts, attrgetter("severity"))
