"""Labels by id, late by up to 30 days, through Kafka with two kills.

`LATE_LABELS_RECORDS` sets the size.
"""

import os

import numpy as np

from densiflow.estimators import Fusion
from densiflow.jobs.embedded import processes
from densiflow.operators.classify.ledger import DAY_MS
from tests.kit.classify_case import LateLabelsCase, payments
from tests.kit.flink import is_python_worker
from tests.kit.waiting import wait_for

RECORDS = int(os.environ.get("LATE_LABELS_RECORDS", "1000000"))


class EveryLabel(LateLabelsCase):
    """Each record gets a label, which is the most work for the join."""

    days = 150

    def defaults(self):
        settings = super().defaults()
        del settings["labels"]["otherwise"]
        return settings | {"model": {"status_every": RECORDS // 50}}


def joined_beforehand(case):
    """The library's labels, given each record's features again with its label, when that comes."""
    features, is_fraud, days, label_days = payments(RECORDS, case.days, width=case.width)
    times = case.start_ms + (np.r_[days, label_days] * DAY_MS).astype(np.int64)
    model, labels = Fusion.from_settings(case.job.model, case.job.features.numeric), []
    for part in np.array_split(np.argsort(times, kind="stable"), 50):
        rows = part % RECORDS
        labels += model.replay(
            features[rows], is_fraud[rows], part >= RECORDS, times[rows] / 1000
        ).labels
    return labels


def test_each_record_is_answered_once_and_as_well_as_with_joined_labels(make_case):
    # The cache holds a tenth of the records that wait for their labels.
    case = make_case(EveryLabel, checkpoint_seconds=5, cache_mb=64)
    is_fraud = case.feed_all(RECORDS)
    case.finish()
    megabytes = {}

    def run_until(share, run):
        def reached():
            assert run.process.poll() is None, run.said
            # Each status stands for a hundredth of the input.
            done = sum(event["kind"] == "status" for event in case.read("events")) / 100
            workers = filter(is_python_worker, processes.family(run.process.pid))
            if sizes := [worker.memory_info().rss >> 20 for worker in workers]:
                megabytes[done] = max(sizes)
            return done >= share

        wait_for(reached, lambda: f"{share:.0%} of the input: {run.said}", 900)

    with case.run() as run:
        run_until(0.15, run)
        run.process.kill()
    with case.run() as run:
        run_until(0.3, run)
        for worker in filter(is_python_worker, processes.family(run.process.pid)):
            worker.kill()
        run_until(0.99, run)
        case.wait_for_answers(run, seconds=900)

    case.assert_answered_once()
    found = [p["label"] for p in sorted(case.read("predictions"), key=lambda p: p["id"])]
    ours, joined = (np.mean(np.equal(x, is_fraud)) for x in (found, joined_beforehand(case)))
    health = [event["health"] for event in case.read("events") if event["health"]][-1]
    print(f"\n{RECORDS:,} records: {ours:.3%} right, and {joined:.3%} with the labels joined")
    print(f"last status: {health['labels']}; the largest worker in MB: {megabytes}")
    assert abs(ours - joined) <= 0.002
    assert health["labels"]["too_late"] == health["labels"]["refused"] == 0
    halfway = max(size for done, size in megabytes.items() if done <= 0.65)
    assert max(megabytes.values()) < 1.1 * halfway
