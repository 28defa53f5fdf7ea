"""What the page draws, as plain data, and the wording of numbers in it.

Every string here is text, which the page never reads as markup. `charts` guards its own.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec import Struct

from densiflow.schemas.density_messages import Point
from densiflow.schemas.limits import LATEST_MS

Figure = dict[str, Any]
Fact = tuple[str, str]

# The year 1, before which neither Python nor the charts can show a time.
EARLIEST_MS = -62_135_596_800_000


class Table(Struct):
    columns: list[str]
    rows: list[list[str]]
    figures: list[int] = []
    """The columns that hold numbers."""


class Card(Struct):
    title: str
    reading: str
    """One plain line on how to read it."""
    figure: Figure | None = None
    table: Table | None = None
    wide: bool = False


class StreamView(Struct):
    stream: str
    title: str
    facts: list[Fact]
    cards: list[Card]


class RankedStream(Struct):
    stream: str
    rank: int
    cells: list[str]
    """The first is the stream's name as it is shown."""
    bar: float
    """How much it stands out, from 0 to 1."""
    alarming: bool


class Ranking(Struct):
    title: str
    reading: str
    columns: list[str]
    rows: list[RankedStream]
    matches: int
    total: int


class Page(Struct):
    title: str
    kind: str
    facts: list[Fact]
    notes: list[Fact]
    ranking: Ranking
    streams: list[StreamView]
    cards: list[Card]
    """Those about all streams."""


def stream_title(name: str) -> str:
    return name or "(no key)"


def whole(count: float) -> str:
    return f"{count:,.0f}"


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


def moment(time: float | None, timespec: str = "seconds") -> str:
    """In UTC. Empty if it is unknown."""
    if time is None or not EARLIEST_MS <= time <= LATEST_MS:
        return ""
    when = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=time)
    return when.isoformat(" ", timespec).removesuffix("+00:00")


def table(columns: list[str], rows: list[list[str]], figures: set[str]) -> Table:
    """Leaves out the columns that are empty. `figures` names those that hold numbers."""
    used = [j for j in range(len(columns)) if any(row[j] for row in rows)]
    return Table(
        [columns[j] for j in used],
        [[row[j] for j in used] for row in rows],
        [place for place, j in enumerate(used) if columns[j] in figures],
    )
