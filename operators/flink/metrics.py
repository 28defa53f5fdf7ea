"""The jobs' own metrics, which Flink's reporters publish under `densiflow`."""

from typing import Any

from densiflow.operators.output import Output

COUNTERS = (
    "records",
    "dead_letters",
    "outliers",
    "drift_events",
    "retrains",
    "retrain_microseconds",
)


class Metrics:
    def __init__(self, operator_group: Any) -> None:
        group = operator_group.add_group("densiflow")
        self._counters = {name: group.counter(name) for name in COUNTERS}
        self._streams = 0
        self._effective_sample_size = 0
        group.gauge("live_streams", lambda: self._streams)
        group.gauge("effective_sample_size", lambda: self._effective_sample_size)

    def add(self, output: Output, streams: int) -> None:
        output.counts["dead_letters"] = len(output.messages["dead_letters"])
        # Adding 0 too makes a counter exist before its first event, which rate() needs.
        for name, counter in self._counters.items():
            counter.inc(output.counts[name])
        self._streams = streams
        if output.effective_sample_size is not None:
            self._effective_sample_size = round(output.effective_sample_size)
