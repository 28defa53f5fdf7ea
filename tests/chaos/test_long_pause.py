"""Brokers forget a transactional id after a week. This one does after a second."""

import os
import time

from densiflow.jobs.kafka.broker import Broker
from tests.kit.cases import interrupt
from tests.kit.density_case import DensityCase
from tests.kit.flink import Standalone
from tests.kit.waiting import wait_for

FORGETFUL = {
    "transactional.id.expiration.ms": "1000",
    "transaction.remove.expired.transaction.cleanup.interval.ms": "500",
}


def forget_transactions(broker, folder):
    broker.stop()
    with Broker(folder, broker.port, FORGETFUL):
        time.sleep(5)
    broker.start()


def age(folder, days=8):
    for path in folder.rglob("_metadata"):
        then = path.stat().st_mtime - days * 86400
        os.utime(path, (then, then))


def test_a_run_resumes_a_week_old_savepoint_and_a_week_old_checkpoint(tmp_path):
    with Broker(tmp_path / "kafka") as broker:
        case = DensityCase(tmp_path, {"bootstrap_servers": broker.address}, "paused")
        with case.run() as run, case.under_load(1000):
            wait_for(lambda: case.count("scores"), "the first scores")
            interrupt(run)
        case.flush()
        forget_transactions(broker, tmp_path / "kafka")
        age(tmp_path / "state")
        before = case.count("scores")
        with case.run() as run, case.under_load(1000):
            wait_for(lambda: case.count("scores") > before + 30_000, lambda: run.said)
            assert "Restarting" not in run.said
        case.flush()
        time.sleep(1)
        forget_transactions(broker, tmp_path / "kafka")
        age(tmp_path / "state")
        with case.run() as run:
            case.wait_for_answers(run)
        case.assert_as_undisturbed()


def test_a_cluster_resumes_a_week_old_savepoint(tmp_path):
    with Broker(tmp_path / "kafka") as broker, Standalone(tmp_path) as flink:
        case = DensityCase(tmp_path, {"bootstrap_servers": broker.address}, "paused")
        with case.under_load(1000):
            flink.submit(case.file)
            savepoint = flink.stop_with_savepoint()
        case.flush()
        forget_transactions(broker, tmp_path / "kafka")
        age(flink.folder)
        flink.submit(case.file, "-s", savepoint)
        case.wait_for_answers()
        assert flink.view.failures() == {}
        case.assert_as_undisturbed()
