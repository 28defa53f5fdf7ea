"""The streams of a `--save-model` file."""

from collections.abc import Iterator

from densiflow.estimators.monitor.monitor import Monitor
from densiflow.estimators.monitor.settings import MonitorSettings
from densiflow.operators.density.step import DensityStep
from densiflow.operators.state.saved_models import Saved


def saved_estimators(saved: Saved) -> Iterator[tuple[str, Monitor]]:
    settings = MonitorSettings.of(**saved.settings)
    step = DensityStep(settings, saved.columns["value"], None, cache_bytes=0, journaled=False)
    streams = step.streams(saved.shard({}))
    streams.convert(streams.released.names)
    for name, slot in streams.roster.slots.items():
        yield name, streams.groups.monitors.monitor(streams.groups.row(slot))
        streams.settle()
