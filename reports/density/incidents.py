"""Incidents: what a report keeps of alerts, and how it words them."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from densiflow.reports.streams import Streams
from densiflow.reports.views import Item, Tone, counted, duration, moment, number, whole
from densiflow.schemas.messages import Alert

TOTALS = ("incidents", "open", "severity", "open_severity", "alerted")
MOST_INCIDENTS = 20_000
_KINDS = {
    "spike": "Spike",
    "departure": "Departure",
    "distribution": "Changed distribution",
    "frozen": "Frozen",
    "silence": "Silence",
}
_SIDED_KINDS = {
    ("spike", "low"): "Drop",
    ("departure", "low"): "Fall",
    ("departure", "high"): "Rise",
}
_ENDINGS = {"new_normal": "accepted as the new normal", "expired": "the stream was forgotten"}


@dataclass(frozen=True, slots=True)
class Incident:
    code: int
    alert: Alert
    """Its latest message."""

    @property
    def is_open(self) -> bool:
        return self.alert.state == "open"

    @property
    def kind(self) -> str:
        return _SIDED_KINDS.get((self.alert.kind, self.alert.side or ""), _KINDS[self.alert.kind])

    @property
    def severity(self) -> str:
        return severity_words(self.alert.severity)

    @property
    def when(self) -> str:
        alert = self.alert
        if alert.started is None or not (start := moment(alert.started)):
            return f"value {whole(alert.started_count)}"
        return start.removesuffix(":00")

    @property
    def lasted(self) -> str:
        alert = self.alert
        if self.is_open:
            return "still open"
        if alert.started is None or alert.time is None or alert.time - alert.started < 1000:
            return counted(max(alert.count - alert.started_count, 0) + 1, "value")
        return duration((alert.time - alert.started) / 1000)

    @property
    def what(self) -> str:
        alert = self.alert
        seen = [self._against_expected(), _ENDINGS.get(alert.ending or "", "")]
        return ": ".join(filter(None, [self.kind, "; ".join(filter(None, seen))]))

    def _against_expected(self) -> str:
        alert = self.alert
        if alert.quantiles:
            ends = {moved.q: moved for moved in (alert.quantiles[0], alert.quantiles[-1])}
            return ", ".join(
                f"p{100 * moved.q:g} from {number(moved.expected, 4)} to {number(moved.value, 4)}"
                for moved in ends.values()
            )
        if alert.value is None:
            return "no values came" * (alert.kind == "silence")
        words = number(alert.value, 4)
        if alert.expected is not None:
            digits = 4 if words != number(alert.expected, 4) else 12
            words = f"{number(alert.value, digits)}, expected {number(alert.expected, digits)}"
        return words + f", mostly in {alert.dimension}" * bool(alert.dimension)

    def item(self, live: bool) -> Item:
        alert = self.alert
        tone: Tone = "bad" if self.is_open or not live else "warning"
        badge = "open · " * self.is_open + self.severity
        lines = [self.what, f"{self.when} · {self.lasted}"]
        return Item(alert.stream, badge, tone, lines, alert.incident)


def severity_words(severity: float) -> str:
    return f"{severity:.1f}" if severity < 100 else number(severity, 3)


class Incidents:
    """Counts all, and keeps the worst; or if `live`, the open ones and then the latest."""

    def __init__(self, streams: Streams, live: bool) -> None:
        self._streams, self._live = streams, live
        self._kept: dict[tuple[int, str], Incident] = {}
        self._open: defaultdict[int, dict[str, float]] = defaultdict(dict)
        self._ranked: list[Incident] | None = None

    def add(self, alerts: list[Alert]) -> None:
        """An alert may come twice, and an incident's first may be older than what was read."""
        self._ranked = None
        for alert in alerts:
            code = self._streams.code(alert.stream)
            known = self._kept.get((code, alert.incident))
            if not known or known.is_open:
                self._count(code, alert)
                if known and not alert.quantiles:
                    alert = replace(alert, quantiles=known.alert.quantiles)
                self._kept[code, alert.incident] = Incident(code, alert)
        if len(self._kept) > 2 * MOST_INCIDENTS:
            self._kept = {(i.code, i.alert.incident): i for i in self.ranked()}

    def ranked(self) -> list[Incident]:
        if self._ranked is None:
            self._ranked = sorted(self._kept.values(), key=self._rank)[:MOST_INCIDENTS]
        return self._ranked

    def _rank(self, incident: Incident) -> tuple[float, ...]:
        alert = incident.alert
        if self._live and not incident.is_open:
            return 1, -(alert.time or 0), incident.code
        return 0, -alert.severity, incident.code, alert.started_count

    def _count(self, code: int, alert: Alert) -> None:
        streams, still_open = self._streams, self._open[code]
        streams["incidents"][code] += alert.incident not in still_open
        if alert.state == "open":
            still_open[alert.incident] = alert.severity
        else:
            still_open.pop(alert.incident, None)
        streams["open"][code] = len(still_open)
        streams["open_severity"][code] = max(still_open.values(), default=0)
        streams["severity"][code] = np.fmax(streams["severity"][code], alert.severity)
        streams["alerted"][code] = max(streams["alerted"][code], alert.time or 0)
        if not still_open:
            del self._open[code]
