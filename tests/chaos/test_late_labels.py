"""Labels by id, late by up to 30 days, through Kafka with two kills.

`LATE_LABELS_RECORDS` sets the size.
"""

import os

import numpy as np

from densiflow.estimators import Fusion
from densiflow.jobs.embedded import processes
from densiflow.operators.classify.ledger import DAY_MS
from tests.kit.classify_case import ClassifyCase, payments
from tests.kit.flink import is_python_worker
from tests.kit.waiting import wait_for

RECORDS = int(os.environ.get("LATE_LABELS_RECORDS", "1000000"))
DAYS = 150
PARTS = 10
# Each stands for a hundredth of the input, since every record is also learned.
STATUSES = 100


class LateLabels(ClassifyCase):
    """Each record gets a label, which is the most work for the join."""

    def __init__(self, *arguments, **settings):
        super().__init__(*arguments, **settings)
        self.start_ms -= DAYS * DAY_MS
        self.features, self.is_fraud, *days = payments(RECORDS, DAYS, width=self.width)
        # Of the records, and then of their labels.
        self.times = self.start_ms + (np.concatenate(days) * DAY_MS).astype(np.int64)
        self.parts = np.array_split(np.argsort(self.times, kind="stable"), PARTS)

    def defaults(self):
        return super().defaults() | {
            "source": None,
            "target": {"topic": f"{self.name}-target", "id": "txn"},
            "labels": {"topic": f"{self.name}-labels", "id": "txn", "label": "fraud"},
            "features": {"numeric": [f"x{j}" for j in range(self.width)]},
            "model": {"status_every": 2 * RECORDS // STATUSES},
        }

    def feed_part(self, part):
        for place in self.parts[part].tolist():
            row = place % RECORDS
            at = {"timestamp": int(self.times[place]), "partition": row % self.partitions}
            if place < RECORDS:
                cells = zip(self.job.features.numeric, self.features[row].tolist(), strict=True)
                self.send("target", dict(cells, txn=row), "predictions", **at)
            else:
                self.send("labels", {"txn": row, "fraud": bool(self.is_fraud[row])}, None, **at)
        self.flush()
        self.rows = (int(self.times.max()) - self.start_ms) // self.step_ms + 1

    def healths(self):
        events = sorted(self.read("events"), key=lambda event: event["count"])
        return [event["health"] for event in events if event["health"]]

    def joined_beforehand(self):
        """The library's labels, given each record's features again when its label comes."""
        model, labels = Fusion.from_settings(self.job.model, self.job.features.numeric), []
        for part in self.parts:
            rows = part % RECORDS
            given = self.features[rows], self.is_fraud[rows], part >= RECORDS
            labels += model.replay(*given, self.times[rows] / 1000).labels
        return labels


def test_each_record_is_answered_once_and_as_well_as_with_joined_labels(make_case):
    # The cache holds about a tenth of the records that wait for their labels.
    case, megabytes = make_case(LateLabels, cache_mb=64), []

    def workers(run):
        return list(filter(is_python_worker, processes.family(run.process.pid)))

    def work_through(parts, run):
        for part in parts:
            case.feed_part(part)
            if part == PARTS - 1:
                case.finish()
            # A part's last rows wait for the watermark of the next.
            due = (part + 1) * STATUSES // PARTS - 1
            wait_for(lambda due=due: len(case.healths()) >= due, lambda: run.said, 600)
            megabytes.append(max(worker.memory_info().rss for worker in workers(run)) >> 20)

    with case.run() as run:
        work_through([0, 1], run)
        case.feed_part(2)
        run.process.kill()
    with case.run() as run:
        work_through([3], run)
        case.feed_part(4)
        for worker in workers(run):
            worker.kill()
        work_through(range(5, PARTS), run)
        case.wait_for_answers(run, seconds=600)

    case.assert_answered_once()
    found = [p["label"] for p in sorted(case.read("predictions"), key=lambda p: p["id"])]
    ours, joined = (np.mean(np.equal(x, case.is_fraud)) for x in (found, case.joined_beforehand()))
    counts = case.healths()[-1]["labels"]
    print(f"\n{RECORDS:,} records: {ours:.3%} right, and {joined:.3%} with the labels joined")
    print(f"The last status: {counts}\nThe largest worker, in MB, after each part: {megabytes}")
    assert abs(ours - joined) <= 0.002
    assert counts["too_late"] == counts["refused"] == 0
    assert megabytes[-1] < 1.1 * megabytes[-4]
