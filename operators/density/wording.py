"""An alert in a sentence, for whoever is paged."""

from densiflow.schemas.density_messages import Alert

_ENDINGS = {
    "recovered": "Recovered",
    "new_normal": "Accepted as the new normal",
    "expired": "No longer watched",
}
_UNITS = (("d", 86_400), ("h", 3600), ("min", 60))


def summary(alert: Alert, names: list[str], is_rate: bool) -> str:
    seen = _what_was_seen(alert, names, "/s" * is_rate)
    if alert.ending is None:
        return seen[0].upper() + seen[1:]
    if alert.kind == "silence":
        return f"{_ENDINGS[alert.ending]}: {seen}"
    return f"{_ENDINGS[alert.ending]} after {_length(alert)}: {seen}"


def _length(alert: Alert) -> str:
    """From the incident's start to this alert."""
    if alert.time is None or alert.started is None:
        values = alert.count - alert.started_count + 1
        return f"{values:,} value{'s' * (values != 1)}"
    return _duration(max(alert.time - alert.started, 0) / 1000)


def _duration(seconds: float) -> str:
    for unit, size in _UNITS:
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{round(seconds, 1):g} s"


def _what_was_seen(alert: Alert, names: list[str], unit: str) -> str:
    def number(point: float | list[float]) -> str:
        if isinstance(point, list):
            point = point[names.index(alert.dimension or names[0])]
        return f"{point:,.0f}{unit}" if 1e4 <= abs(point) < 1e15 else f"{point:.4g}{unit}"

    if alert.kind == "silence":
        return f"no value for {_length(alert)}"
    where = f" in {alert.dimension}" if alert.dimension else ""
    moves = ", ".join(
        f"p{moved.q * 100:g} from {number(moved.expected)} to {number(moved.value)}"
        for moved in alert.quantiles
    )
    if alert.kind == "distribution":
        return f"changed distribution{where}{': ' * bool(moves)}{moves}"
    if alert.value is None or alert.expected is None:
        return alert.kind
    if alert.kind == "frozen":
        return f"frozen{where} at {number(alert.value)}"
    if alert.kind == "spike":
        move = "dip" if alert.side == "low" else "spike"
    else:
        move = "fall" if alert.side == "low" else "rise"
    return f"{move}{where} to {number(alert.value)}, where {number(alert.expected)} was expected"
