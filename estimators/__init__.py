"""The estimators: arrays in, arrays out. No Flink, Kafka or I/O."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from densiflow.estimators.fusion.fusion import Fusion
    from densiflow.estimators.gleam.gleam import Gleam
    from densiflow.estimators.monitor.monitor import Monitor

__all__ = ["Fusion", "Gleam", "Monitor"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that reading a job file does not load numba.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{name.lower()}.{name.lower()}"), name)
