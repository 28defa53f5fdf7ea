"""What a file command says in a terminal: progress while it runs, and a summary at its end."""

import re
import reprlib
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TextIO, TypeVar

from densiflow.schemas.errors import UserError
from densiflow.schemas.messages import DeadLetter
from densiflow.tables.table import Table, fold

T = TypeVar("T")

_SHOWN_REASONS = 8
_SHOWN_ROWS = 5
_QUOTED_VALUE = re.compile(r"(?<= is )[^m].*, (?=not|beyond|neither)|(?<=JSON).*|(?<=label ).*")


class Summary:
    """Lines of a label and a text."""

    def __init__(self) -> None:
        self.lines: list[tuple[str, str]] = []

    def add(self, label: str, text: str) -> None:
        self.lines.append((label, text))

    def show(self, stream: TextIO | None = None) -> None:
        stream = stream or sys.stdout
        width = max(len(label) for label, _ in self.lines)
        earlier = None
        for label, text in self.lines:
            line = f"{'' if label == earlier else label:{width}}  {_printable(text)}\n"
            encoding = stream.encoding or "utf-8"
            stream.write(line.encode(encoding, "backslashreplace").decode(encoding))
            earlier = label


class Skipped:
    """One file's refused rows, by the kind of reason."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.used = 0
        self._counts: Counter[str] = Counter()
        self._firsts: defaultdict[str, list[DeadLetter]] = defaultdict(list)

    def __len__(self) -> int:
        return self._counts.total()

    def add(self, letters: list[DeadLetter], used: int) -> None:
        self.used += used
        for letter in letters:
            kind = _QUOTED_VALUE.sub("", letter.reason)
            self._counts[kind] += 1
            if len(self._firsts[kind]) < _SHOWN_ROWS:
                self._firsts[kind].append(letter)

    def require_rows(self) -> None:
        if not self.used:
            reasons = "; ".join(list(self._reasons())[:2]) or "it has no data rows"
            raise UserError(f"No row of {self._table.name} can be used: {reasons}.")

    def describe(self, summary: Summary, label: str) -> None:
        skipped = f", {len(self):,} skipped" if self else ""
        summary.add(label, f"{self._table.name}: {counted(self._table.rows, 'row')}{skipped}")
        for text in self._reasons():
            summary.add(label, f"skipped {text}")
        for name, batches in list(self._table.strays.items())[:_SHOWN_REASONS]:
            first = batches[min(batches)]
            cells = counted(sum(strays.rows for strays in batches.values()), "cell")
            example = f"{reprlib.repr(first.first_text)} in row {first.first_row}"
            summary.add(label, f"not a number, so missing: {cells} of {name!r}, as {example}")
        for part, name in list(self._table.lacking)[:_SHOWN_REASONS]:
            summary.add(label, f"{part} has no column {name!r}, which is read as missing there")
        spelled = self._table.spelled
        for name, scales in list(spelled.converted.items())[:_SHOWN_REASONS]:
            how = "".join(
                f"; 1 {unit} is {scale:,.16g}" for unit, scale in scales.items() if scale != 1
            )
            summary.add(label, f"{name!r} is in {spelled.units[name] or 'plain numbers'}{how}")
        for remark, count in self._table.remarks.items():
            summary.add(label, f"{remark}: {count:,}")

    def _reasons(self) -> Iterator[str]:
        for kind, count in self._counts.most_common(_SHOWN_REASONS):
            firsts = self._firsts[kind]
            rows = ", ".join(str(letter.offset) for letter in firsts)
            if count > len(firsts):
                rows += f" and {count - len(firsts):,} more"
            if len(self._table.files) > 1 and firsts[0].topic not in firsts[0].reason:
                rows += f", first in {firsts[0].topic}"
            yield f"row{'s' * (count > 1)} {rows}: {firsts[0].reason}"
        if len(self._counts) > _SHOWN_REASONS:
            yield "more rows for other reasons, which --dead-letters FILE lists"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[Any], most: int = 8) -> str:
    texts = list(map(str, items))
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def warn_of_lookalikes(summary: Summary, what: str, names: Iterable[Any]) -> None:
    """Such as 'Fire' and 'fire.', which may be a slip and are kept apart."""
    alike = defaultdict(list)
    for name in names:
        alike[fold(str(name)).rstrip(".")].append(name)
    groups = [" and ".join(map(repr, group)) for group in alike.values() if len(group) > 1]
    if groups:
        summary.add("Warning", f"these {what} look alike, but are kept apart: {listed(groups, 3)}")


def with_progress(items: Iterable[T], title: str, share_done: Callable[[], float]) -> Iterator[T]:
    """Shows a bar as the items pass, if there is a terminal to show it on."""
    if not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(escape(_printable(title)), total=1)
        for item in items:
            yield item
            progress.update(task, completed=share_done())


def _printable(text: str) -> str:
    """A file's text must not move the cursor or colour the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)
