"""The audit of the output and the watch on the input, on a real broker with no Flink."""

import time
from collections import Counter
from types import SimpleNamespace

import pytest

from densiflow.jobs.kafka.audit import LEDGER, RECEIPT_HEADER, Audit, Restored
from densiflow.jobs.kafka.input_watch import InputWatch
from densiflow.jobs.kafka.samples import as_records
from densiflow.schemas.errors import UserError
from tests.kit import mishaps

LONG = 900
# Every stretch is at risk.
BRIEF = 0.001


class Worker:
    """One attempt of a job's worker and its sink. `stored` is each shard's state."""

    def __init__(self, cluster, topic, timeout, stored=None, **restored):
        self.topic = topic
        self.audit = Audit(cluster.offsets, [topic], timeout, Restored(time.time(), **restored))
        self.audit.period = 0
        self.audit.open()
        self.ledgers = {shard: LEDGER.unpack(data) for shard, data in (stored or {}).items()}
        self.sink = cluster.producer(**{"transactional.id": topic})
        self.sink.init_transactions()

    def write(self, values, commit):
        """`values` has each shard's message."""
        self.sink.begin_transaction()
        for shard, value in values.items():
            ledger = self.ledgers.setdefault(shard, self.audit.new_ledger())
            headers = {RECEIPT_HEADER: self.audit.receipt(shard, ledger)}
            self.sink.produce(self.topic, value, headers=headers, partition=shard % 2)
        self.sink.flush()
        (self.sink.commit_transaction if commit else self.sink.abort_transaction)()

    def checkpoint(self):
        return {shard: LEDGER.pack(ledger) for shard, ledger in self.ledgers.items()}

    def lost(self, cluster):
        """What the audit finds by the time that it has passed all that is written."""
        mishaps.wait_for_abort(cluster, self.topic, 0)
        found = [
            (shard, message.value())
            for _ in range(3)
            for shard, ledger in self.ledgers.items()
            for message in self.audit.lost(shard, ledger)
        ]
        return sorted(found)


@pytest.fixture
def topic(cluster, unique_name):
    cluster.create([unique_name], 2)
    return unique_name


def test_a_running_job_finds_each_aborted_message_once_for_its_own_shard(cluster, topic):
    worker = Worker(cluster, topic, BRIEF)
    worker.ledgers[3] = worker.audit.new_ledger()  # An idle shard, which is audited first.
    worker.write({0: b"kept", 1: b"kept"}, commit=True)
    worker.write({0: b"a", 2: b"b"}, commit=False)
    worker.write({1: b"kept", 2: b"kept"}, commit=True)
    assert worker.lost(cluster) == [(0, b"a"), (2, b"b")]
    assert worker.lost(cluster) == []


@pytest.mark.parametrize(
    ("timeout", "restored", "lost"),
    [
        (BRIEF, {}, [(0, b"checkpointed")]),
        (LONG, {"may_be_aborted": True}, [(0, b"checkpointed")]),
        (LONG, {}, []),
    ],
    ids=["expired", "a savepoint that was no stop's", "in time, and so not read"],
)
def test_a_restart_finds_what_its_state_counts_as_written(cluster, topic, timeout, restored, lost):
    before = Worker(cluster, topic, timeout)
    before.write({0: b"kept", 1: b"kept"}, commit=True)
    before.write({0: b"checkpointed"}, commit=False)
    stored = before.checkpoint()
    before.write({0: b"to be made again", 1: b"to be made again"}, commit=False)
    after = Worker(cluster, topic, timeout, stored, saved=time.time(), **restored)
    assert after.lost(cluster) == lost


def test_a_shard_that_has_written_since_the_start_is_read_further_than_one_that_has_not(
    cluster, topic
):
    before = Worker(cluster, topic, BRIEF)
    before.write({0: b"kept", 1: b"kept"}, commit=True)
    after = Worker(cluster, topic, BRIEF, before.checkpoint())
    after.write({1: b"new"}, commit=False)
    assert after.lost(cluster) == [(1, b"new")]


def test_a_job_stops_if_retention_has_taken_the_evidence_unless_the_user_chose(cluster, topic):
    before = Worker(cluster, topic, BRIEF)
    before.write({0: b"checkpointed"}, commit=False)
    mishaps.wait_for_abort(cluster, topic, 1)
    mishaps.pass_retention(cluster, topic)
    stored, saved = before.checkpoint(), time.time()
    with pytest.raises(UserError, match="--from previous"):
        Worker(cluster, topic, BRIEF, stored, saved=saved).lost(cluster)
    assert Worker(cluster, topic, BRIEF, stored, saved=saved, is_accepted=True).lost(cluster) == []


def watching(cluster, topic, ids=None):
    counts = Counter()
    group = SimpleNamespace(
        counter=lambda name: SimpleNamespace(inc=lambda count: counts.update({name: count}))
    )
    metrics = SimpleNamespace(add_group=lambda _: group)
    starts = dict.fromkeys(cluster.offsets.of([topic]), 0)
    watch = InputWatch(cluster.offsets, ids or cluster.offsets.topic_ids([topic]), starts)
    watch.open(SimpleNamespace(get_metric_group=lambda: metrics))
    return watch, counts


def fill(cluster, topic, count):
    producer = cluster.producer()
    for row in range(count):
        producer.produce(topic, b"{}", partition=row % 2)
    producer.flush()
    return as_records(list(cluster.read(topic)))


def test_deleted_records_are_counted_and_the_gaps_of_transactions_are_not(cluster, topic):
    fill(cluster, topic, 7)
    mishaps.pass_retention(cluster, topic)
    fill(cluster, topic, 4)
    Worker(cluster, topic, LONG).write({0: b"aborted", 1: b"aborted"}, commit=False)
    mishaps.wait_for_abort(cluster, topic, 13)
    watch, counts = watching(cluster, topic)
    watch(fill(cluster, topic, 4))
    assert counts == {"lost_records": 7}


def test_a_topic_that_is_made_again_is_noticed_while_running_and_at_a_restart(cluster, topic):
    ids, (watch, _) = cluster.offsets.topic_ids([topic]), watching(cluster, topic)
    watch(fill(cluster, topic, 6))
    mishaps.make_again(cluster, topic)
    with pytest.raises(UserError, match="made again"):
        watch(fill(cluster, topic, 2))
    with pytest.raises(UserError, match="made again"):
        watching(cluster, topic, ids)
