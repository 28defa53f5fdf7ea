"""The jobs' own metrics, which Flink's reporters publish under `densiflow`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from densiflow.operators.output import Output

# Each gives its present value, which PyFlink takes only as an integer.
Gauges = Mapping[str, Callable[[], int]]


class Metrics:
    def __init__(self, operator_group: Any, counters: Iterable[str], gauges: Gauges) -> None:
        group = operator_group.add_group("densiflow")
        names = ("records", "dead_letters", *counters)
        self._counters = {name: group.counter(name) for name in names}
        for name, read in gauges.items():
            group.gauge(name, read)

    def add(self, output: Output) -> None:
        output.counts["dead_letters"] = len(output.messages["dead_letters"])
        # Adding 0 too makes a counter exist before its first event, which rate() needs.
        for name, counter in self._counters.items():
            counter.inc(output.counts[name])
