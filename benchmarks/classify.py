"""The CPU time of the classify step in three hard shapes.

python -m benchmarks.classify pairs|shuffled|replicas
"""

import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
import pandas as pd

from densiflow.estimators.fusion.settings import FusionSettings
from densiflow.operators.classify.pages import PageCache, Pages
from densiflow.operators.classify.predictions import ClassifyOutput
from densiflow.operators.classify.replicas import spread
from densiflow.operators.classify.shard_step import ShardStep
from densiflow.operators.classify.step import ClassifyStep
from densiflow.operators.state.shard import Shard
from densiflow.schemas.classify_job import Features
from densiflow.schemas.feature_block import FeatureBlock, PlacedBlock
from densiflow.schemas.mapping import numbered_rows

_BLOCK_ROWS = 5000


def table(rows: int, width: int, seed: int) -> pd.DataFrame:
    x = np.random.default_rng(seed).normal(size=(rows, width)).round(3)
    return pd.DataFrame(x).add_prefix("x").assign(y=(x[:, 0] + x[:, 1] * x[:, 2] > 0.5) * 1)


def command_seconds(source: pd.DataFrame, target: pd.DataFrame, options: str) -> float:
    with TemporaryDirectory() as folder:
        source.to_csv(Path(folder, "source.csv"), index=False)
        target.drop(columns="y").to_csv(Path(folder, "target.csv"), index=False)
        words = f"classify --source source.csv --target target.csv --label y -o out.jsonl {options}"
        command = [sys.executable, "-m", "densiflow.cli.main", *words.split()]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)


def pairs() -> None:
    for count in (150, 3000):
        keys = [f"pair {row % count}" for row in range(100 * count)]
        source, target = (table(len(keys), 10, seed).assign(key=keys) for seed in (0, 1))
        seconds = command_seconds(source, target, "--key key")
        print(f"{count:,} pairs of 100 source and 100 target rows: {seconds:.1f} s")


def shuffled() -> None:
    rows = table(1_000_000, 5, 0).assign(time=1_700_000_000 + np.arange(1_000_000))
    for name, ordered in (("in order", rows), ("shuffled", rows.sample(frac=1, random_state=0))):
        is_source = ordered.index % 10 == 0
        seconds = command_seconds(ordered[is_source], ordered[~is_source], "--time time")
        print(f"A million rows with --time, {name}: {seconds:.1f} s")


def replicas() -> None:
    for every in (10, 100):
        print(f"One row in {every} has a label, of 200,000 with 54 features")
        _replicas(every)


def _replicas(source_every: int) -> None:
    rows = table(200_000, 54, 0)
    truth = rows.pop("y").to_numpy()
    start, is_source = numbered_rows(np.arange(len(rows))), rows.index % source_every == 0
    features = FeatureBlock(
        start.ids,
        start.streams,
        start.times,
        np.ascontiguousarray(rows),
        categories=np.empty((len(rows), 0), object),
        labels=np.where(is_source, truth.astype(object), np.array(None)),
    )
    block = PlacedBlock.of_file(features, "rows", np.arange(len(rows)))

    def work(part: PlacedBlock) -> tuple[float, int]:
        """One worker's seconds, and its right answers."""
        step = ClassifyStep(FusionSettings(), Features(numeric=list(rows)), [], np.inf)
        shard = ShardStep(step, Pages(Shard.in_memory({}), PageCache(0)), 10_000, None)
        started, right = time.process_time(), 0
        for first in range(0, len(part), _BLOCK_ROWS):
            shard.process(part[first : first + _BLOCK_ROWS], output := ClassifyOutput())
            predictions = output.messages["predictions"]
            msgspec.json.Encoder().encode_lines(predictions)
            right += sum(message.label == truth[message.id] for message in predictions)
        return time.process_time() - started, right

    work(block[:_BLOCK_ROWS])  # Loads the compiled loops.
    for count in (1, 4):
        seconds, right = zip(*map(work, spread({0: block}, count, 1).values()), strict=True)
        accuracy = sum(right) / (~is_source).sum()
        print(f"{count} replica(s): the busiest takes {max(seconds):.2f} s; {accuracy:.2%} right")


if __name__ == "__main__":
    {"pairs": pairs, "shuffled": shuffled, "replicas": replicas}[sys.argv[1]]()
