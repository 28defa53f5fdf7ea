"""kill -9 under load, eleven times for each job. Each kill waits for a new checkpoint first."""

import random
import time

from densiflow.jobs.embedded import processes
from tests.kit.cases import wait_until_running
from tests.kit.density_case import DensityCase
from tests.kit.flink import HighlyAvailable, Standalone, is_python_worker
from tests.kit.waiting import wait_for

RATE = 1000


def test_killing_task_managers_workers_and_the_broker(case, broker, tmp_path):
    moments = random.Random(0)

    def kill_broker():
        broker.process.kill()
        broker.process.wait()
        broker.start()

    with Standalone(tmp_path) as flink:
        kills = {
            "TaskManager": lambda: flink.kill_task_manager(moments.randrange(2)),
            "worker": lambda: moments.choice(flink.python_workers()).kill(),
            "broker": kill_broker,
        }
        with case.under_load(RATE):
            flink.submit(case.file)
            for victim in [*kills, *kills, "TaskManager", "worker"]:
                time.sleep(moments.uniform(0, 2))
                failures, start = set(flink.view.failures()), time.monotonic()
                kills[victim]()
                if victim != "broker":
                    wait_for(lambda seen=failures: set(flink.view.failures()) - seen, "a restart")
                flink.wait_for_checkpoint()
                print(
                    f"\n{victim} killed: checkpoints again after {time.monotonic() - start:.0f} s"
                )
        case.finish()
        case.wait_for_answers(seconds=600)
    case.assert_as_undisturbed()
    print(f"{case.rows:,} records: {dict(case.expected)}")


def test_killing_an_embedded_run(case):
    orphans = set()
    with case.under_load(RATE):
        for pause in (0.3, 0.8):
            answered = case.count(case.results[0])
            with case.run() as run:
                wait_until_running(run)
                wait_for(lambda before=answered: case.count(case.results[0]) > before, "answers")
                time.sleep(pause)
                # Only the command itself: its JVM and workers must follow unasked.
                orphans |= processes.family(run.process.pid)
                run.process.kill()
    case.finish()
    with case.run() as run:
        case.wait_for_answers(run, seconds=600)
    assert not any(map(processes.is_alive, orphans))
    case.assert_as_undisturbed()
    print(f"\n{case.rows:,} records: {dict(case.expected)}")


def test_killing_the_job_manager_of_an_application(case, tmp_path):
    with HighlyAvailable(tmp_path, case.file) as flink:
        with case.under_load(RATE):
            wait_for(lambda: case.count(case.results[0]), "the first answers")
            flink.kill_job_manager()
            time.sleep(5)
        case.finish()
        case.wait_for_answers(seconds=300)
    case.assert_as_undisturbed()
    print(f"\n{case.rows:,} records: {dict(case.expected)}")


def test_an_embedded_run_outlives_its_task_manager(make_case):
    # Flink ends a TaskManager whose tasks take longer than this to cancel.
    case = make_case(DensityCase, flink={"task.cancellation.timeout": "1 ms"})
    with case.run() as run:
        with case.under_load(RATE):
            wait_for(lambda: case.count("scores"), "the first scores")
            next(filter(is_python_worker, processes.family(run.process.pid))).kill()
            wait_for(lambda: "Starting another" in run.said, lambda: run.said, 90)
        case.wait_for_answers(run)
    case.assert_as_undisturbed()
