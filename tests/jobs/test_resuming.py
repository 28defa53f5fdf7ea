"""One job under `densiflow run`: a backfill, a stop in which Kafka changes, and going live."""

import subprocess
import sys

from densiflow.jobs.embedded.ports import free_port
from tests.kit import mishaps
from tests.kit.cases import interrupt, metric
from tests.kit.density_case import DensityCase
from tests.kit.malformed import GOOD
from tests.kit.waiting import wait_for


def test_a_backfill_goes_on_live_past_retention_and_a_topic_made_again(make_case):
    case, port = make_case(DensityCase, stop="end", start="2020-01-01T00:00:00Z"), free_port()
    aged, again = f"{case.name}-in", f"{case.name}-other"
    case.cluster.create([again], 1)
    case.change(input=case.document["input"] | {"topic": [aged, again]})

    def feed_other(count):
        for _ in range(count):
            case.send("input", GOOD, "scores", key="other", topic=again)

    case.send("input", GOOD, None, key="before the start", timestamp=1000, partition=0)
    case.feed(2100)
    feed_other(20)
    case.flush()
    with case.run() as run:
        assert run.process.wait(180) == 0, run.said
    assert "Finished" in run.said
    case.assert_answered_once()

    case.feed(70)
    case.flush()
    case.expected["scores"] -= 70
    mishaps.pass_retention(case.cluster, aged)
    mishaps.make_again(case.cluster, again)
    case.producer = case.cluster.producer()
    case.feed(140)
    feed_other(30)
    case.flush()
    case.change(stop="never", metrics_port=port)
    command = [sys.executable, "-m", "densiflow.cli.main", "check", case.file]
    checked = subprocess.run(command, capture_output=True, text=True).stderr
    with case.run() as run:
        case.wait_for_answers(run)
        wait_for(lambda: metric(port, "lost_records") == 70, "the count of lost records")
        interrupt(run)
    assert "/stop/savepoint-" in run.said.partition("Running")[0]
    for said in (checked, run.said):
        assert f"70 records of the topic {aged!r} were deleted" in said
        assert f"The topic {again!r} was deleted and made again" in said
    scores = case.read("scores")
    ids = [score["id"] for score in scores if score["stream"] != "other"]
    assert (len(scores), len(ids), len(set(ids))) == (2290, 2240, 2240)
    live = sorted((s for s in scores if s["stream"] != "other"), key=lambda s: s["time"])[-140:]
    assert {score["status"] for score in live} == {"ok"}
