"""The estimators in a `--save-model` file."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from densiflow.estimators.fusion.fusion import Fusion
from densiflow.estimators.monitor.monitor import Monitor
from densiflow.operators.classify import saved as classify
from densiflow.operators.density import saved as density
from densiflow.operators.state.saved_models import MODELS, Saved


def load_models(path: str | PathLike[str]) -> dict[str, Monitor | Fusion]:
    """Each stream's estimator, as it was when the command ended. Other bytes raise `StateError`."""
    return dict(estimators(MODELS.unpack(Path(path).read_bytes())))


def estimators(saved: Saved) -> Iterator[tuple[str, Monitor | Fusion]]:
    return (density if saved.job == "density" else classify).saved_estimators(saved)  # type: ignore[no-any-return]


def from_bytes(job: str, data: bytes) -> Monitor | Fusion:
    return Monitor.from_bytes(data) if job == "density" else Fusion.from_bytes(data)
