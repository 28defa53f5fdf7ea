"""Target rows that came before their pair's first model."""

from msgspec import Struct

from densiflow.estimators.stored import Format
from densiflow.operators.classify import version1
from densiflow.operators.classify.predictions import ClassifyOutput
from densiflow.operators.state.shard import Shard
from densiflow.schemas.feature_block import PLACED_BLOCK, PlacedBlock


class Waits(Struct):
    since: dict[str, float] = {}
    """For each pair with waiting rows, the room's clock when the first of them came."""


WAITS = Format("waits", 1, Waits)
CLOCK = Format("waits clock", 2, float, (version1.waiting_clock,), headerless=True)


class WaitingRoom:
    """Holds up to `most_rows` per pair. Its clock runs only while the job does."""

    def __init__(self, shard: Shard, most_rows: int) -> None:
        self._store = shard.data
        self._most_rows = most_rows
        self._waits = shard.read("waits", WAITS, Waits)
        self._clock = shard.read("waits clock", CLOCK, float)
        self._changed = False

    def __bool__(self) -> bool:
        return bool(self._waits.since)

    def add(self, rows: PlacedBlock, output: ClassifyOutput) -> None:
        """Adds one pair's rows. Those past the limit, the oldest, are answered `warming_up`."""
        if not len(rows):
            return
        stream = rows.streams[0]
        if earlier := self._read(stream):
            rows = PlacedBlock.join([earlier, rows])
        excess = max(0, len(rows) - self._most_rows)
        output.add_warming_up(rows[:excess])
        if excess == len(rows):
            self.take(stream)
            return
        self._store.put(f"waiting/{stream}", PLACED_BLOCK.pack(rows[excess:]))
        if stream not in self._waits.since:
            self._waits.since[stream] = self._clock
            self._changed = True

    def take(self, stream: str) -> PlacedBlock | None:
        if rows := self._read(stream):
            self._store.remove(f"waiting/{stream}")
            del self._waits.since[stream]
            self._changed = True
        return rows

    def pass_time(self, seconds: float, longest: float, output: ClassifyOutput) -> None:
        """Answers `warming_up` for each pair whose first row has now waited `longest`."""
        if not self:
            return
        self._clock += seconds
        self._store.put("waits clock", CLOCK.pack(self._clock))
        for stream, since in list(self._waits.since.items()):
            if self._clock - since >= longest and (rows := self.take(stream)):
                output.add_warming_up(rows)
        self.save()

    def save(self) -> None:
        """Call once after all calls of `add` and `take`, so that many pairs cost one write."""
        if self._changed:
            self._store.put("waits", WAITS.pack(self._waits))
            self._changed = False

    def _read(self, stream: str) -> PlacedBlock | None:
        data = self._store.get(f"waiting/{stream}") if stream in self._waits.since else None
        return PLACED_BLOCK.unpack(data) if data else None
