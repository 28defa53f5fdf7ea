"""Each pair's classifier in managed state, with its journal."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from densiflow.estimators.fusion.fusion import Fusion
from densiflow.estimators.fusion.results import Replay
from densiflow.estimators.fusion.rows import Rows
from densiflow.estimators.fusion.settings import FusionSettings
from densiflow.estimators.stored import Format
from densiflow.operators.classify import version1
from densiflow.operators.clock import in_future, now_ms
from densiflow.operators.state.models import Kept, Models
from densiflow.operators.state.shard import Shard
from densiflow.schemas.block import Objects
from densiflow.schemas.classify_job import Features
from densiflow.schemas.feature_block import PlacedBlock, Role

_LENGTH_BYTES = 4


class ModelInput(Struct):
    """All that a classifier sees of some rows, and so all that its journal needs."""

    times: NDArray[np.float64]
    numbers: NDArray[np.float64]
    categories: Objects
    labels: Objects
    retracted: NDArray[np.bool_]

    @classmethod
    def of(cls, rows: PlacedBlock) -> "ModelInput":
        times = np.where(in_future(rows.times), now_ms(), rows.times)
        return cls(times, rows.numbers, rows.categories, rows.labels, rows.roles == Role.RETRACTION)

    def __getitem__(self, rows: slice) -> "ModelInput":
        return ModelInput(*(column[rows] for column in structs.astuple(self)))

    def runs(self) -> Iterator[slice]:
        """In each, either all rows are retracted or none is."""
        changes = np.flatnonzero(np.diff(self.retracted)) + 1
        edges = [0, *changes.tolist(), len(self.times)]
        return (slice(start, stop) for start, stop in pairwise(edges) if stop > start)

    def give_to(self, model: Fusion) -> Replay | None:
        """For one run. Retracted rows have no answers."""
        features, labels = Rows(self.numbers, self.categories), self.labels.tolist()
        if self.retracted[0]:
            model.retract(features, labels)
            return None
        seconds = None if np.isnan(self.times).any() else self.times / 1000
        return model.replay(features, labels, [label is not None for label in labels], seconds)


# The first release journaled whole blocks, under this name.
JOURNAL_ENTRY = Format("block", 2, ModelInput, (version1.journal_entry,))


class Classifiers(Models[Fusion]):
    """A page of the journal holds entries, each after its length in bytes."""

    def __init__(self, settings: FusionSettings, features: Features, cache_bytes: float) -> None:
        super().__init__(settings, cache_bytes)
        self._features = features

    def record_rows(self, shard: Shard, kept: Kept[Fusion], rows: ModelInput) -> None:
        """Replaying more than the model's own size would cost more than saving it."""
        room = kept.saved_bytes - kept.journal_bytes
        data = JOURNAL_ENTRY.pack(rows) if rows.numbers.nbytes < room else None
        entry = len(data).to_bytes(_LENGTH_BYTES) + data if data and len(data) < room else None
        self.record(shard, kept, entry)

    def _new(self) -> Fusion:
        features = self._features
        return Fusion.from_settings(
            self.settings, numeric=features.numeric, categorical=features.categorical
        )

    def _open(self, saved: bytes, journal: list[bytes]) -> Fusion:
        model = Fusion.from_bytes(saved)
        for page in journal:
            while page:
                end = _LENGTH_BYTES + int.from_bytes(page[:_LENGTH_BYTES])
                rows = JOURNAL_ENTRY.unpack(page[_LENGTH_BYTES:end])
                for run in rows.runs():
                    rows[run].give_to(model)
                page = page[end:]
        return model
