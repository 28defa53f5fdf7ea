"""A file command's models between runs: the state that a job would keep in one shard."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec import Struct

from densiflow.estimators.stored import Format, StateError
from densiflow.operators.state.shard import Shard
from densiflow.operators.state.store import MemoryStore
from densiflow.schemas.errors import UserError

# For the models in use. The others stay in the store, in their compact form.
CACHE_BYTES = 512 * 2**20


class Saved(Struct):
    job: str
    settings: dict[str, Any] = {}
    columns: dict[str, list[str]] = {}
    """The names that the models know their values or features by."""
    data: dict[str, bytes] = {}
    seen: dict[str, bytes] = {}

    def shard(self, fixed: dict[str, Any]) -> Shard:
        """Refuses settings that do not fit the models."""
        return Shard(MemoryStore(self.data), MemoryStore(self.seen), fixed)

    def packed(self, shard: Shard) -> bytes:
        """The file, with this shard's models."""
        data, seen = dict(shard.data.items()), dict(shard.seen.items())
        return MODELS.pack(Saved(self.job, self.settings, self.columns, data, seen))


MODELS = Format("model file", 1, Saved)


def load(path: Path | None, job: str) -> Saved:
    """With no path, there are no models yet."""
    if path is None:
        return Saved(job)
    try:
        with path.open("rb") as file, opening(path):
            start = file.read(len(MODELS.name))
            saved = MODELS.unpack(start + file.read() if start == MODELS.name.encode() else b"")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if saved.job != job:
        raise UserError(f"{path} was saved by `densiflow {saved.job}`, not `densiflow {job}`.")
    return saved


@contextmanager
def opening(path: Path | None) -> Iterator[None]:
    """Each model is unpacked only when its stream's first row comes."""
    try:
        yield
    except StateError as error:
        raise UserError(f"Cannot load {path}: {error}.") from None
