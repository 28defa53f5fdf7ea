"""What a start goes on from, with a real broker, and a folder in place of Flink's file system."""

import itertools
import json
import os
import shutil
import time
from pathlib import Path

import pytest

from densiflow.jobs.kafka.partitions import place
from densiflow.jobs.resume import files, plan, runs
from densiflow.jobs.resume.plan import Choice
from densiflow.jobs.resume.points import Split
from densiflow.jobs.resume.record import Record
from densiflow.jobs.settings import state_uri
from densiflow.schemas.errors import UserError
from tests.kit import mishaps
from tests.kit.density_case import DensityCase


def local(uri):
    return Path(uri.removeprefix("file:"))


def entry(uri):
    path = local(uri)
    return files.Entry(path.name, f"file:{path}", path.stat().st_mtime) if path.exists() else None


def create(uri, data, age=0):
    local(uri).parent.mkdir(parents=True, exist_ok=True)
    with local(uri).open("xb") as file:
        file.write(data)
    os.utime(local(uri), (time.time() - age,) * 2)


class Metadata:
    def __init__(self, point):
        self.point = point
        self.number, self.is_stop, self.offsets = json.loads(
            local(f"{point.uri}/_metadata").read_text()
        )

    def sources(self):
        return {"input": {name: Split(offset, None) for name, offset in self.offsets.items()}}


class History:
    """Leaves what runs of a job would."""

    def __init__(self, case):
        self.case, self.partition = case, f"{case.name}-in:0"
        self.numbers = itertools.count()

    def plan(self, savepoint=None, **choice):
        return plan.plan(self.case.job, self.case.cluster, Choice(**choice), lambda _: savepoint)

    def resumes_from(self, **options):
        metadata = self.plan(**options).metadata
        return metadata and metadata.point.uri

    def start(self, on_cluster=False, **choice):
        job, planned = self.case.job, self.plan(**choice)
        began_from = planned.metadata and planned.metadata.point.uri
        record = Record(
            job_id=os.urandom(16).hex(),
            began_from=began_from,
            settings=job.fixed(),
            topic_ids=planned.reading.topic_ids,
            start=job.start,
            starts=planned.reading.starts,
            on_cluster=on_cluster,
            output_ends=self.case.cluster.offsets.ends(
                self.case.cluster.offsets.of([job.output.scores])
            ),
            group_offsets=self.case.cluster.offsets.committed(planned.reading.starts),
        )
        self.run = runs.begin(job, record)
        runs.delete_old_state(job, began_from)

    def save(self, uri, offset, is_stop=False, age=0):
        create(
            f"{uri}/_metadata",
            json.dumps([next(self.numbers), is_stop, {self.partition: offset}]).encode(),
            age,
        )
        return uri

    def checkpoint(self, number, offset=0):
        return self.save(
            f"{self.run.checkpoints_uri}/{self.run.record.job_id}/chk-{number}", offset
        )

    def savepoint(self, folder, offset=0, is_stop=True):
        return self.save(
            f"{folder}/savepoint-{self.run.record.job_id[:6]}-{offset}", offset, is_stop
        )

    def send(self, count):
        for _ in range(count):
            self.case.send("input", b"{}", None, partition=0)
        self.case.flush()

    def commit(self, offset):
        consumer = self.case.cluster.consumer()
        consumer.commit(offsets=[place(self.partition, offset)], asynchronous=False)
        consumer.close()


@pytest.fixture
def history(make_case, monkeypatch):
    def entries(uri):
        return [entry(str(path)) for path in local(uri).glob("*")]

    for function in (entry, entries, create):
        monkeypatch.setattr(files, function.__name__, function)
    monkeypatch.setattr(files, "read", lambda uri: local(uri).read_bytes())
    monkeypatch.setattr(files, "delete", lambda uri: shutil.rmtree(local(uri), ignore_errors=True))
    for module in (plan, runs):
        monkeypatch.setattr(module, "Metadata", Metadata)
    return History(make_case(DensityCase, partitions=1))


def test_the_latest_checkpoint_or_stop_is_resumed_and_no_other_savepoint(history):
    assert history.resumes_from() is None
    history.start()
    ninth, tenth = history.checkpoint(9), history.checkpoint(10, 1)
    history.savepoint(f"{state_uri(history.case.job)}/savepoints", 2, is_stop=False)
    assert history.resumes_from() == tenth
    assert history.resumes_from(point="previous") == ninth
    assert history.resumes_from(fresh=True) is None
    stop = history.savepoint(history.run.stop_uri, 3)
    shutil.copystat(local(f"{stop}/_metadata"), local(f"{tenth}/_metadata"))
    assert history.resumes_from() == stop
    history.checkpoint(12, 3)
    assert history.resumes_from() == stop
    gone_on = history.checkpoint(13, 4)
    assert history.resumes_from() == gone_on
    history.start()
    assert history.resumes_from() == gone_on


def test_a_stop_is_found_whatever_a_copy_has_done_to_its_time(history):
    history.start()
    history.checkpoint(1)
    stop = history.savepoint(history.run.stop_uri, 1)
    os.utime(local(f"{stop}/_metadata"), (0, 0))
    assert history.resumes_from() == stop


def test_only_the_last_runs_keep_their_state(history):
    points = []
    for number in range(5):
        history.start()
        points.append(history.checkpoint(number))
    history.start()
    history.start()
    assert [local(point).exists() for point in points] == [False, False, False, True, True]
    assert history.resumes_from() == points[-1]


def test_latest_is_fixed_by_the_first_start_even_if_that_made_no_checkpoint(history):
    history.case.change(start="latest")
    history.send(5)
    history.start()
    history.send(5)
    assert history.plan().reading.starts == {history.partition: 5}
    assert history.plan(fresh=True).reading.starts == {history.partition: 10}


def test_deleted_records_are_counted_and_a_topic_made_again_is_read_whole(history):
    history.start()
    history.checkpoint(1, offset=3)
    history.send(10)
    mishaps.pass_retention(history.case.cluster, history.case.job.input.topic)
    reading = history.plan().reading
    assert (reading.keeps_state, reading.warnings[0][:12]) == (True, "7 records of")
    mishaps.make_again(history.case.cluster, history.case.job.input.topic)
    reading = history.plan().reading
    assert (reading.keeps_state, reading.starts) == (False, {history.partition: 0})


def test_a_topic_may_be_added_but_not_swapped_and_the_key_may_not_change(history):
    case, other = history.case, f"{history.case.name}-other"
    history.start()
    history.checkpoint(1)
    case.cluster.create([other], 1)
    source = case.document["input"]
    case.change(input=source | {"topic": [source["topic"], other]})
    assert history.plan().reading.starts == {history.partition: 0, f"{other}:0": 0}
    for change, words in {"topic": "input.topic was", "key": "input.key was None"}.items():
        case.change(input=source | {change: other})
        with pytest.raises(UserError, match=words):
            history.plan()


@pytest.mark.parametrize("sign", ["offsets", "output"])
def test_a_cluster_s_stop_into_another_folder_is_found_or_asked_for(history, tmp_path, sign):
    case = history.case
    case.cluster.create([case.job.output.scores], 1)
    history.start(on_cluster=True)
    assert history.resumes_from() is None
    if sign == "offsets":
        history.commit(4)
    else:
        case.producer.produce(case.job.output.scores, b"{}")
        case.flush()
    elsewhere = history.savepoint(f"file:{tmp_path}/elsewhere", 4)
    assert history.resumes_from(savepoint=elsewhere) == elsewhere
    with pytest.raises(UserError, match="its savepoint is not in"):
        history.plan()
    assert history.resumes_from(point=elsewhere) == elsewhere


@pytest.mark.parametrize("folder", ["", "/run-000001"], ids=["cluster", "embedded"])
def test_a_run_of_version_1_resumes_if_its_last_commit_is_known(history, folder):
    state, job_id = state_uri(history.case.job), "ab" * 16
    settings = history.case.job.fixed() | {"stop": "never"}
    create(f"{state}/settings/{job_id}.json", json.dumps(settings).encode(), age=9000)
    if folder:
        create(f"{state}{folder}/run.json", b'{"began_from": null, "finished": false}', age=9000)
    point = history.save(f"{state}{folder}/checkpoints/{job_id}/chk-1", 4, age=8000)
    with pytest.raises(UserError, match="Output may be missing"):
        history.plan()
    history.commit(4)
    assert (history.resumes_from(), history.plan().keeps_transactions) == (point, False)
    history.start()
    assert history.resumes_from() == point
    history.case.change(shards=8)
    with pytest.raises(UserError, match="shards was 16"):
        history.plan()
