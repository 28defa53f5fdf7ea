"""Outages between a checkpoint and its commit that outlast the transaction, and other mishaps."""

import re
import subprocess

import pytest

from tests.kit import mishaps
from tests.kit.cases import wait_until_running
from tests.kit.density_case import DensityCase
from tests.kit.flink import Standalone
from tests.kit.malformed import GOOD
from tests.kit.outage import outlast_a_transaction, relayed_case
from tests.kit.waiting import wait_for


def test_an_embedded_run_that_is_killed_in_the_outage(tmp_path):
    with relayed_case(tmp_path) as (case, relay):
        with case.run() as run:
            case.feed(2000)
            case.wait_for_answers(run)
            outlast_a_transaction(case, relay)
        relay.come_back()
        case.feed(1000)
        with case.run() as run:
            case.wait_for_answers(run)
        case.assert_as_undisturbed()


def test_a_cluster_job_through_an_outage_with_a_kill_and_a_savepoint_that_was_no_stop(tmp_path):
    with relayed_case(tmp_path, parallelism=2) as (case, relay), Standalone(tmp_path) as flink:
        flink.submit(case.file)
        for kill in (False, True):
            case.feed(1000)
            case.wait_for_answers()
            outlast_a_transaction(case, relay)
            if kill:
                flink.kill_task_manager(0)
            relay.come_back()
            case.wait_for_answers(seconds=300)
            case.assert_as_undisturbed()

        # With no checkpoint after the savepoint, nothing commits the savepoint's transactions.
        flink.stop_with_savepoint(tmp_path / "state" / case.name / "savepoints")
        case.change(checkpoint_seconds=300, kafka=case.document["kafka"] | {"properties": {}})
        flink.start(case.file)
        ends = case.cluster.offsets.ends(case.cluster.offsets.of([case.job.output.scores]))
        case.feed(1000)
        case.flush()
        written = sum(ends.values()) + 1000
        wait_for(lambda: sum(case.cluster.offsets.ends(ends).values()) >= written, "the scores")
        savepoint = re.search(r"Path: (\S+)", flink.flink("savepoint", flink.job_id, tmp_path))[1]
        flink.flink("cancel", flink.job_id)
        mishaps.abort_open_transactions(case)
        assert case.count("scores") < case.expected["scores"]
        case.change(checkpoint_seconds=1)
        flink.submit(case.file, "-s", savepoint)
        case.wait_for_answers()
        case.assert_as_undisturbed()


def test_a_run_mends_topics_that_are_deleted_under_it_and_says_that_its_key_is_an_id(make_case):
    case = make_case(DensityCase)
    for order in range(11_000):
        case.send("input", GOOD, "scores", key=f"order-{order}")
    with case.run() as run:
        case.wait_for_answers(run)
        wait_for(lambda: "`one_stream: true`" in run.said, lambda: run.said)
        mishaps.delete_topic(case.cluster, case.job.output.scores)
        wait_for(lambda: run.said.count("Running.") == 2, lambda: run.said)
        assert f"The output topic {case.job.output.scores!r} was deleted" in run.said
        mishaps.make_again(case.cluster, case.job.input.topic)
        case.producer = case.cluster.producer()
        case.expected.clear()
        case.feed(20_000)
        case.wait_for_answers(run)
    case.assert_answered_once()
    assert "\tat " not in run.said
    assert "Traceback" not in run.said


@pytest.fixture
def small_disk(tmp_path):
    """Mounting needs root."""
    (folder := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder], check=True)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_state_dir_is_said_in_a_line_and_loses_nothing(make_case, small_disk):
    case = make_case(DensityCase, state_dir=str(small_disk))
    with case.run() as run:
        with case.under_load(500):
            wait_until_running(run)
            subprocess.run(["dd", "if=/dev/zero", f"of={small_disk}/filler", "status=none"])
            wait_for(lambda: "There is no space left in" in run.said, lambda: run.said)
            assert run.said.count("Running.") == 1
            (small_disk / "filler").unlink()
        case.wait_for_answers(run)
    case.assert_as_undisturbed()
    assert "\tat " not in run.said
