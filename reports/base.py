"""What the two kinds of report share: notes, refused records, the ranking and the page."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from densiflow.reports.dead_letters import DeadLetters
from densiflow.reports.page import render
from densiflow.reports.streams import Streams
from densiflow.reports.views import (
    Card,
    Fact,
    Item,
    Listing,
    Page,
    Sketch,
    StreamView,
    Verdict,
    stream_title,
    whole,
)
from densiflow.schemas.block import Indexes
from densiflow.schemas.messages import Alert, DeadLetter, Message

DRAWN_STREAMS = 40
# A browser opens a page with this many in a second or two.
LISTED_STREAMS = 250_000
LISTED_LIVE = 200


class Report(ABC):
    """Takes messages block by block, and keeps a bounded summary of them.

    A `live` report keeps and ranks by each stream's latest rows; any other covers them all.
    """

    kind: ClassVar[str]

    def __init__(self, title: str, streams: Streams, live: bool) -> None:
        self.title = title
        self.live = live
        self._streams = streams
        self._notes: dict[str, list[str]] = {}
        self._refused = DeadLetters()
        self._viewed: deque[int] = deque(maxlen=DRAWN_STREAMS)

    def add(self, messages: Sequence[Message]) -> None:
        """Messages of a kind that this report does not draw are passed over."""
        kinds = set(map(type, messages))
        for kind in sorted(kinds, key=str):
            alike: Any = messages if len(kinds) == 1 else [m for m in messages if type(m) is kind]
            if kind is DeadLetter:
                self._refused.add(alike)
            else:
                self._add(kind, alike)

    @property
    def stream_count(self) -> int:
        return len(self._streams)

    def alerts(self) -> list[Alert]:
        """The latest message of each incident that is kept."""
        return []

    def note(self, label: str, text: str) -> None:
        """A line of the summary under the title. Lines with the same label stand together."""
        self._notes.setdefault(label, []).append(text)

    def wanted_streams(self) -> list[str]:
        """The streams that `html` draws in full, the first-ranked first."""
        return [self._streams.names[code] for code in self._ranked()[: self._most_drawn()]]

    def html(self) -> str:
        """One page that needs no network."""
        return render(self.title, [self.contents()])

    def contents(self) -> Page:
        """Lists every stream, draws the first-ranked in full, and sketches the others."""
        drawn, ranked = self.wanted_streams(), self._ranked()
        page = self._page(drawn, ranked, LISTED_STREAMS)
        page.blanks, sketches = self._sketches(ranked[len(drawn) : LISTED_STREAMS])
        for item, sketch in zip(page.ranking.items[len(drawn) :], sketches, strict=True):
            item.sketch = sketch
        return page

    def live_contents(self, stream: str | None = None, search: str = "") -> Page:
        """Lists the streams that match `search`, and draws `stream` or else the first-ranked."""
        chosen = self.wanted_streams()[:1] if stream is None else [stream]
        code = self._streams.codes.get(chosen[0]) if chosen else None
        if code is not None and code not in self._viewed:
            self._viewed.append(code)
        return self._page(chosen, self._matching(search), LISTED_LIVE)

    def _page(self, drawn: list[str], matching: Indexes, most: int) -> Page:
        codes, facts = self._streams.codes, self._facts()
        if self._refused.count:
            facts.append(("Refused records", whole(self._refused.count)))
        return Page(
            title=self.title,
            kind=self.kind,
            verdict=self._verdict(),
            facts=facts,
            notes=[(label, "\n".join(lines)) for label, lines in self._notes.items()],
            stream_count=self.stream_count,
            incidents=self._incident_list(matching, most),
            ranking=Listing(*self._ranking_words(), self._items(matching[:most]), len(matching)),
            overview=self._overview(),
            streams=[self._view(codes[name], len(drawn)) for name in drawn if name in codes],
            footer=self._refused.cards(),
        )

    def _matching(self, search: str) -> Indexes:
        if not (wanted := search.lower()):
            return self._ranked()
        titles = [stream_title(name).lower() for name in self._streams.names]
        found = [code for code in self._ranked().tolist() if wanted in titles[code]]
        # An exact match goes first, or a short name could hide behind many longer ones.
        return np.array(sorted(found, key=lambda code: titles[code] != wanted), np.intp)

    def _in_view(self) -> list[int]:
        """The streams that are being looked at, or soon may be."""
        return [*self._ranked()[:DRAWN_STREAMS].tolist(), *self._viewed]

    def _most_drawn(self) -> int:
        return DRAWN_STREAMS

    def _incident_list(self, codes: Indexes, most: int) -> Listing | None:
        return None

    def _overview(self) -> list[Card]:
        return []

    @abstractmethod
    def _add(self, kind: type[Message], messages: list[Any]) -> None: ...

    @abstractmethod
    def _verdict(self) -> Verdict:
        """The one line that a reader takes away."""

    @abstractmethod
    def _facts(self) -> list[Fact]:
        """Totals over all streams."""

    @abstractmethod
    def _ranked(self) -> Indexes:
        """All codes, the one most worth a look first."""

    @abstractmethod
    def _ranking_words(self) -> tuple[str, str]:
        """The ranking's title, and how to read it."""

    @abstractmethod
    def _items(self, codes: Indexes) -> list[Item]:
        """These streams' lines in the ranking."""

    @abstractmethod
    def _view(self, code: int, drawn: int) -> StreamView:
        """One stream's pictures, on a page that draws `drawn` streams."""

    @abstractmethod
    def _sketches(self, codes: Indexes) -> tuple[list[Card], list[Sketch]]:
        """Blank cards, and for each of these streams what to fill one with."""
