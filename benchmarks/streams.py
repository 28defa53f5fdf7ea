"""What the number of streams costs the density step and command, in CPU time and with no JVM.

python -m benchmarks.streams [step] [file]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from densiflow.estimators.monitor.settings import MonitorSettings
from densiflow.operators.density.held import VALUES_PER_STREAM
from densiflow.operators.density.step import DensityStep
from densiflow.operators.output import Output
from densiflow.operators.state.shard import Shard
from densiflow.schemas.block import Block, objects
from densiflow.schemas.mapping import numbered_rows

# One shard's part of a full batch, which is also its part of 50,000 streams.
BLOCK_ROWS = STREAMS = 3125
FILE_ROWS = 2_000_000


class InTurn:
    """One shard whose streams each have a value a minute."""

    def __init__(self, streams: int) -> None:
        self._names, self._rows = objects(f"host-{n}" for n in range(streams)), 0
        self._random, self._shard = np.random.default_rng(0), Shard.in_memory({})
        self.restart()

    def restart(self, cache_bytes: float = np.inf) -> None:
        self._shard = Shard(self._shard.data, self._shard.seen, {})
        self._step = DensityStep(MonitorSettings(), ["value"], None, cache_bytes)

    @property
    def nbytes(self) -> int:
        return self._step.streams(self._shard).groups.monitors.nbytes

    def microseconds(self, rows: int, block_rows: int = BLOCK_ROWS) -> float:
        """For each of the next `rows`."""
        spent = 0.0
        for _ in range(rows // block_rows):
            block, started = self._block(block_rows), time.process_time()
            self._step.score(self._shard, block, Output())
            spent += time.process_time() - started
        return spent / rows * 1e6

    def _block(self, count: int) -> Block:
        rows = np.arange(self._rows, self._rows + count)
        self._rows += count
        block, (minutes, streams) = numbered_rows(rows), np.divmod(rows, len(self._names))
        block.streams, block.times = self._names[streams], 1.7e12 + 60_000.0 * minutes
        block.numbers = self._random.lognormal(size=(count, 1))
        return block


def step() -> None:
    few, many = InTurn(6), InTurn(STREAMS)
    few.microseconds(300_000)
    print(f"6 streams a shard: {few.microseconds(1_000_000):.2f} µs a value")
    done = 0
    for values in (50, 300, 1100, 2100):
        spent = many.microseconds((values - done) * STREAMS)
        size = many.nbytes / STREAMS / 1024
        print(f"{STREAMS:,} streams, values {done} to {values}: {spent:.2f} µs, {size:.0f} KB each")
        done = values
    half = many.nbytes / 2
    many.restart()
    print(f"After a restart: {many.microseconds(STREAMS):.0f} µs to load a stream")
    many.restart(half)
    held = VALUES_PER_STREAM * STREAMS
    print(
        f"With half the cache: {many.microseconds(4 * held, held):.2f} µs in held blocks, ", end=""
    )
    print(f"{many.microseconds(4 * STREAMS):.0f} µs without")


def file() -> None:
    rows = np.arange(FILE_ROWS)
    values = np.random.default_rng(0).lognormal(size=FILE_ROWS).round(4)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "in.csv")
        for streams in (20, 200_000):
            columns = {"time": 1_700_000_000 + rows // streams * 60, "host": rows % streams}
            pd.DataFrame(columns | {"value": values}).to_csv(path, index=False)
            options = f"--value value --key host --time time -o {folder}/out.jsonl".split()
            command = [sys.executable, "-m", "densiflow.cli.main", "density", path, *options]
            before = _child_seconds()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            print(f"{FILE_ROWS:,} rows of {streams:,} streams: {_child_seconds() - before:.1f} s")


def _child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    for name in sys.argv[1:] or ("step", "file"):
        {"step": step, "file": file}[name]()
