"""What a step gives back."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any


class Output:
    """Messages by the name of their output, each with the Kafka key that it keeps."""

    def __init__(self) -> None:
        self.messages: defaultdict[str, list[Any]] = defaultdict(list)
        self.keys: defaultdict[str, list[bytes | None]] = defaultdict(list)
        self.counts: Counter[str] = Counter()
        """Additions to the job's counters."""

    def add(self, name: str, key: bytes | None, message: Any) -> None:
        self.extend(name, (key,), (message,))

    def extend(self, name: str, keys: Iterable[bytes | None], messages: Iterable[Any]) -> None:
        self.keys[name] += keys
        self.messages[name] += messages
