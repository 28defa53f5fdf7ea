"""What the page draws, as plain data, and the wording of numbers in it.

Every string here is text, which the page never reads as markup. `charts` guards its own.
"""

from datetime import UTC, datetime, timedelta
from math import log10
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from densiflow.schemas.density_messages import Point
from densiflow.schemas.limits import LATEST_MS

Figure = dict[str, Any]
Fact = tuple[str, str]
Tone = Literal["plain", "good", "warning", "bad"]

# The year 1, before which neither Python nor the charts can show a time.
EARLIEST_MS = -62_135_596_800_000


class Table(Struct):
    columns: list[str]
    rows: list[list[str]]
    figures: list[int] = []
    """The columns that hold numbers."""


class Key(NamedTuple):
    """An entry of a legend."""

    name: str
    colour: str


class Card(Struct):
    """A card keeps its place on a live page for as long as it keeps its title."""

    title: str
    reading: str = ""
    """One plain line on how to read it."""
    figure: Figure | None = None
    table: Table | None = None
    legend: list[Key] = []
    parts: "list[Card]" = []
    wide: bool = False
    tone: Tone = "plain"


class StreamView(Struct):
    stream: str
    facts: list[Fact]
    cards: list[Card]
    windows: list[tuple[str, str, list[float]]] = []
    """For each incident, its id, and the name and range of the zoom that shows it."""


class Sketch(Struct, array_like=True, omit_defaults=True, gc=False):
    """A stream that is not drawn in full: what to fill one of the page's `blanks` with."""

    blank: int
    rows: list[list[str]] = []
    traces: list[tuple[list[Any], list[Any]]] = []
    spans: list[list[float]] = []


class Item(Struct, array_like=True, gc=False):
    """A line of a list, which opens its stream."""

    stream: str
    badge: str
    tone: Tone
    lines: list[str]
    incident: str | None = None
    sketch: Sketch | None = None


class Listing(Struct):
    title: str
    reading: str
    items: list[Item]
    matches: int
    """How many there are to list, of which `items` may be only the first."""


class Verdict(NamedTuple):
    words: str
    tone: Tone


class Page(Struct):
    title: str
    kind: str
    verdict: Verdict
    facts: list[Fact]
    notes: list[Fact]
    stream_count: int
    incidents: Listing | None
    ranking: Listing
    overview: list[Card]
    """About all streams, above the chosen one."""
    streams: list[StreamView]
    footer: list[Card]
    blanks: list[Card] = []


def stream_title(name: str) -> str:
    return name or "(no key)"


def whole(count: float) -> str:
    return f"{count:,.0f}"


def counted(count: float, noun: str) -> str:
    return f"{whole(count)} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    if 0 < share < 0.01:
        return f"{share:.2%}" if share >= 0.0001 else "<0.01%"
    return f"{share:.1%}"


def part(count: float, total: float) -> str:
    return f"{whole(count)} ({percent(count / total)})" if count and total else whole(count)


def number(value: Point, digits: int = 6) -> str:
    if isinstance(value, list):
        return ", ".join([number(v, digits) for v in value[:6]] + ["…"] * (len(value) > 6))
    return whole(value) if 10**digits <= abs(value) < 1e15 else f"{value:,.{digits}g}"


def told_apart(values: list[float], spread: float | None = None) -> list[str]:
    """With three digits, or as many more as a difference of `spread` needs."""
    spread = spread or max(values) - min(values)
    largest = max(map(abs, values))
    if not (spread and largest):
        return [number(value) for value in values]
    digits = 3 + int(min(max(log10(largest) - log10(spread), 0), 12))
    return [number(value, digits) for value in values]


def moment(time: float | None, timespec: str = "seconds") -> str:
    """In UTC. Empty if it is unknown."""
    if time is None or not EARLIEST_MS <= time <= LATEST_MS:
        return ""
    when = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=time)
    return when.isoformat(" ", timespec).removesuffix("+00:00")


def duration(seconds: float) -> str:
    """In the largest unit of which there are at least two."""
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{number(round(seconds / size, 1 if seconds < 10 * size else 0))} {unit}"
    return f"{seconds:.0f} s"


def table(columns: list[str], rows: list[list[str]], figures: set[str]) -> Table:
    """Leaves out the columns that are empty. `figures` names those that hold numbers."""
    used = [j for j in range(len(columns)) if any(row[j] for row in rows)]
    return Table(
        [columns[j] for j in used],
        [[row[j] for j in used] for row in rows],
        [place for place, j in enumerate(used) if columns[j] in figures],
    )
