"""One shard's view of Flink's map state, with a bound on the bytes that wait to be written."""

from typing import Any

# PyFlink bounds its write cache in entries, and sends all of it to the JVM in one message.
UNWRITTEN_BYTES = 8 * 2**20


class BoundedWrites:
    def __init__(self, state: Any) -> None:
        self._state, self._unwritten = state, 0
        self.get, self.remove, self.items = state.get, state.remove, state.items

    def put(self, key: str, value: bytes, /) -> None:
        self._state.put(key, value)
        self._unwritten += len(value)
        if self._unwritten > UNWRITTEN_BYTES:
            self._state.get_internal_state().commit()
            self._unwritten = 0
