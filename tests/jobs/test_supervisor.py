"""What an embedded run says and does about failures, with a scripted Flink."""

from collections import Counter
from threading import Event
from types import SimpleNamespace

import pytest

from densiflow.jobs.causes import cause
from densiflow.jobs.embedded import supervisor
from densiflow.jobs.embedded.supervisor import StartAgain, Supervisor
from densiflow.jobs.kafka.audit import OUTPUT_MAY_BE_MISSING
from densiflow.jobs.kafka.topics import prepare_topics
from densiflow.jobs.submit import Submitted
from densiflow.schemas.errors import UserError
from tests.kit import mishaps
from tests.kit.density_case import DensityCase

FULL = "java.io.IOException: Could not flush\n\tat a.b\nCaused by: x.Y: No space left on device"


class Flink:
    """Both the job's client and its REST view. Each poll sees the next of `moments`."""

    def __init__(self, *moments):
        self.moments = iter(moments)
        self.now = {"failures": {}, "checkpoints": 0, "task_managers": 1, "totals": {}}
        self.cancelled = False

    def done(self):
        moment = next(self.moments, None)
        self.now |= moment or {}
        return moment is None

    def cancel(self):
        self.cancelled = True
        return self

    def totals(self, *_):
        return Counter(self.now["totals"])

    def __getattr__(self, name):
        fixed = {"get_job_execution_result": self, "result": None, "is_running": True}
        return lambda: (fixed | self.now)[name]


@pytest.fixture
def case(make_case):
    case = make_case(DensityCase)
    prepare_topics(case.job, case.cluster)
    return case


@pytest.fixture
def supervise(case, monkeypatch):
    monkeypatch.setattr(supervisor, "_POLL_SECONDS", 0)
    monkeypatch.setattr(supervisor, "_HEALTH_SECONDS", -1)

    def follow(flink):
        said = []
        monkeypatch.setattr(supervisor, "JobView", lambda *_: flink)
        run = SimpleNamespace(record=SimpleNamespace(job_id="0", ends=None))
        Supervisor(case.job, Submitted(flink, run), 0, said.append).until(Event())
        return said

    return follow


def test_a_lasting_failure_is_said_once_and_running_only_after_a_checkpoint(case, supervise):
    failing = [{"failures": {when: FULL}} for when in (1, 2, 3)]
    said = supervise(Flink({}, *failing, {}, {"checkpoints": 1}))
    assert [line.split()[0] for line in said] == ["Running.", "Restarting", "Running."]
    assert said[1].endswith(
        f"There is no space left in {case.job.state_dir}, or in the temporary folder. Free some."
    )


@pytest.mark.parametrize(
    ("moment", "raised", "words"),
    [
        ({"failures": {1: f"a.UserError: {OUTPUT_MAY_BE_MISSING}"}}, UserError, "--from previous"),
        ({"failures": {1: "UserError: 'a' was deleted and made again."}}, StartAgain, "changed"),
        ({"failures": {1: "Caused by: a.InvalidPidMappingException: b"}}, StartAgain, "changed"),
        ({"task_managers": 0}, StartAgain, "Starting another"),
    ],
)
def test_what_no_restart_mends_ends_the_run(supervise, moment, raised, words):
    flink = Flink({}, moment)
    with pytest.raises(raised, match=words):
        supervise(flink)
    assert flink.cancelled


def test_a_deleted_output_is_named(case, supervise):
    mishaps.delete_topic(case.cluster, case.job.output.scores)
    with pytest.raises(StartAgain, match=f"{case.job.output.scores}' was deleted"):
        supervise(Flink({}))


def test_lost_input_and_a_key_that_is_an_id_are_each_said_once(supervise):
    young = {"totals": {"records": 5000, "warming_up": 5000}}
    stuck = {"totals": {"records": 20_000, "warming_up": 19_900, "lost_records": 70}}
    _, lost, warming_up = supervise(Flink(young, stuck, stuck))
    assert "70 records were deleted" in lost
    assert "19,900 of 20,000 records" in warming_up


def test_an_unknown_failure_gives_its_root_cause_with_no_secret(case, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    case.change(kafka=case.document["kafka"] | {"properties": {"a": {"env": "TOKEN"}}})
    trace = "a.Exception: outer\n\tat b\nCaused by: c.Exception: not hunter2\n\t... 3 more"
    assert cause(trace, case.job) == "c.Exception: not ******"
