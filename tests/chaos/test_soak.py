"""Both jobs for 20 minutes, with more streams than the cache holds."""

import time

import numpy as np
import psutil

from densiflow.jobs.embedded.rest import JobView
from tests.kit.classify_case import ClassifyCase
from tests.kit.density_case import DensityCase
from tests.kit.flink import Standalone
from tests.kit.waiting import wait_for

MINUTES = 20


class ManyStreams(DensityCase):
    streams = 100_000


class ManyPairs(ClassifyCase):
    pairs = 50


def test_memory_levels_off_and_checkpoints_keep_completing(make_case, tmp_path):
    settings = {"parallelism": 1, "checkpoint_seconds": 5}
    density = make_case(ManyStreams, "-density", cache_mb=256, **settings)
    classify = make_case(ManyPairs, "-classify", wait={}, cache_mb=16, **settings)
    memory, checkpoints = [], []
    # RocksDB's cache grows until it fills this, which at the default size would take an hour.
    with Standalone(tmp_path, {"taskmanager.memory.managed.size": "64m"}) as flink:
        views = []
        for case in (density, classify):
            flink.submit(case.file)
            views.append(JobView(flink.port, flink.job_id))
        # Flink counts each try before the tasks were up as a failed checkpoint.
        refused = [view.get("/checkpoints")["counts"]["failed"] for view in views]
        with density.under_load(400), classify.under_load(200):
            for minute in range(1, MINUTES + 1):
                time.sleep(60)
                workers = set(flink.python_workers())
                jvms = [psutil.Process(process.pid) for process in flink.task_managers]
                memory.append([sum(p.memory_info().rss for p in g) >> 20 for g in (workers, jvms)])
                checkpoints.append([view.checkpoints() for view in views])
                print(
                    f"\nminute {minute}: Python, JVM MB {memory[-1]}; checkpoints {checkpoints[-1]}"
                )
        for case, view in zip((density, classify), views, strict=True):
            case.wait_for_answers(seconds=900)
            case.assert_answered_once()
            assert view.failures() == {}
            last = view.get("/checkpoints")["latest"]["completed"]
            print(
                f"{case.rows:,} records; state {last['state_size'] >> 20} MB; last checkpoint "
                f"{last['checkpointed_size'] >> 10} KB in {last['end_to_end_duration']} ms"
            )
        assert [view.get("/checkpoints")["counts"]["failed"] for view in views] == refused
        # Flink fetches metrics only once they have been asked for.
        wait_for(
            lambda: views[0].totals("live_streams")["live_streams"] == ManyStreams.streams,
            "every stream",
            30,
        )
    assert np.all(np.diff(checkpoints, axis=0) > 0)
    assert sum(memory[-1]) < 1.1 * sum(memory[MINUTES // 2 - 1])
