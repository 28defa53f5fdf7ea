"""A shard's open incidents, and the alerts that open and close them."""

import hashlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from densiflow.estimators.monitor import results
from densiflow.estimators.stored import Format
from densiflow.operators.density.wording import summary
from densiflow.operators.output import Output
from densiflow.operators.state.shard import Shard
from densiflow.schemas.density_messages import Alert, MovedQuantile


class Moment(NamedTuple):
    """The record that decides an alert, or with `id` None the time at which the job does."""

    id: str | int | None
    stream: str
    time: int | None
    values: int
    """How many the stream has had."""


class Incident(Struct):
    id: str
    kind: results.Kind
    started: int | None
    started_count: int
    severity: float


class Open(Struct):
    """By stream."""

    of_values: dict[str, Incident] = {}
    silences: dict[str, Incident] = {}
    forecasts: bool = True
    """Whether the monitors that opened them did."""


OPEN = Format("density incidents", 1, Open)


class Incidents:
    """`names` are those of the dimensions. `send` stores what has changed."""

    def __init__(self, shard: Shard, names: list[str]) -> None:
        self._shard, self._names = shard, names
        self.open = shard.read("incidents", OPEN, Open)
        self._unsent: list[Alert] = []

    def __len__(self) -> int:
        return len(self.open.of_values) + len(self.open.silences)

    def adapt(self, forecasts: bool, moment: Callable[[str], Moment]) -> None:
        """A monitor that starts or stops forecasting drops its incident, and never closes it."""
        if forecasts != self.open.forecasts:
            for stream, incident in self.open.of_values.items():
                self._add(moment(stream), incident, "expired")
            self.open.of_values, self.open.forecasts = {}, forecasts

    def relay(self, now: Moment, found: results.Alert, is_rate: Any) -> None:
        """A monitor's alert. An incident that was not opened here is not closed here either.

        `is_rate` says for each dimension whether it is a counter.
        """
        if found.state == "open":
            started = milliseconds(found.started)
            since = now.values - found.length + 1
            incident = Incident(_id(now, found.kind), found.kind, started, since, found.severity)
            self.open.of_values[now.stream] = incident
        elif now.stream in self.open.of_values:
            incident = self.open.of_values.pop(now.stream)
            incident.severity = found.severity
        else:
            return
        self._add(
            now,
            incident,
            found.ending,
            bool(np.atleast_1d(is_rate)[found.dimension or 0]),
            value=found.value,
            expected=found.expected,
            low=found.low,
            high=found.high,
            side=found.side,
            dimension=None if found.dimension is None else self._names[found.dimension],
            quantiles=[MovedQuantile(m.q, m.value, m.expected) for m in found.quantiles],
        )

    def open_silence(self, now: Moment, last_value: int | None) -> None:
        if now.stream not in self.open.silences:
            incident = Incident(_id(now, "silence"), "silence", last_value, now.values, 1.0)
            self.open.silences[now.stream] = incident
            self._add(now, incident, None)

    def close_silence(self, now: Moment, ending: str, severity: float) -> None:
        incident = self.open.silences.pop(now.stream)
        incident.severity = max(incident.severity, severity)
        self._add(now, incident, ending)

    def expire(self, now: Moment) -> None:
        """Closes whatever is open for a stream from which no more is expected."""
        for incidents in (self.open.of_values, self.open.silences):
            if incident := incidents.pop(now.stream, None):
                self._add(now, incident, "expired")

    def send(self, output: Output) -> None:
        """An alert's key is its stream, so that an incident's two messages keep their order."""
        if alerts := self._unsent:
            self._shard.data.put("incidents", OPEN.pack(self.open))
            output.extend("alerts", (alert.stream.encode() for alert in alerts), alerts)
            output.counts["alerts"] += sum(alert.state == "open" for alert in alerts)
            self._unsent = []

    def _add(
        self, now: Moment, incident: Incident, ending: Any, is_rate: bool = False, **seen: Any
    ) -> None:
        alert = Alert(
            id=now.id,
            stream=now.stream,
            time=now.time,
            state="closed" if ending else "open",
            kind=incident.kind,
            incident=incident.id,
            started=incident.started,
            severity=incident.severity,
            ending=ending,
            count=now.values,
            started_count=incident.started_count,
            value=seen.pop("value", None),
            expected=seen.pop("expected", None),
            **seen,
        )
        alert.summary = summary(alert, self._names, is_rate)
        self._unsent.append(alert)


def milliseconds(seconds: float | None) -> int | None:
    return None if seconds is None or math.isnan(seconds) else round(seconds * 1000)


def _id(opening: Moment, kind: str) -> str:
    """Not from the record's id, so that a file and a topic agree. The time of a silence is left
    out, since a restart may open it again at another."""
    about = opening.stream, kind, opening.values, None if opening.id is None else opening.time
    return hashlib.blake2b(repr(about).encode(), digest_size=10).hexdigest()
