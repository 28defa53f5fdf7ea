"""The Flink function with no JVM: its state is a dict, and the test moves its clocks."""

import json
from collections import Counter, defaultdict
from operator import itemgetter
from unittest.mock import Mock

import msgspec
import numpy as np
import pytest
from pyflink.datastream import TimeDomain

from densiflow.operators import worker
from densiflow.operators.classify.ledger import DAY_MS
from densiflow.operators.classify.ordering import NEVER
from densiflow.operators.decode import KafkaRecords, decoders
from densiflow.operators.flink.classify import ClassifyFunction
from densiflow.operators.state.store import MemoryStore
from densiflow.schemas.block import objects, same
from densiflow.schemas.classify_job import ClassifyJob
from densiflow.schemas.decoded import DECODED_FEATURES
from tests.files.kit import messages, run, save
from tests.kit import classify_case

START = 1_700_000_000_000
JOB = {
    "name": "test",
    "kafka": {"bootstrap_servers": "unused"},
    "state_dir": "unused",
    "shards": 1,
    "source": {"topic": ["eu", "us"], "label": "kind", "key": "shop"},
    "target": {"topic": "payments", "id": "txn", "key": "shop"},
    "features": {"numeric": ["x"]},
    "output": {name: name for name in ("predictions", "events", "weighted", "dead_letters")},
    "wait": {"order_seconds": 2, "model_seconds": 10},
}
LABELS = {"topic": "chargebacks", "id": "txn", "label": "kind", "otherwise": False}


class KeyedMap:
    def __init__(self, operator, name):
        self._operator, self._name = operator, name

    def __getattr__(self, method):
        return getattr(self._operator.state[self._name, self._operator.get_current_key()], method)


class Operator:
    """Flink's side of one worker. It is the function's context and its timer service."""

    def __init__(self, **settings):
        self.job = msgspec.convert(JOB | settings, ClassifyJob)
        self.state, self.written = defaultdict(MemoryStore), defaultdict(list)
        self._timers = defaultdict(set)
        self.answers_by_shard = Counter()
        self._now = self._offset = self._key = 0
        self.restart()

    def restart(self):
        self._watermark, self._function = NEVER, ClassifyFunction(self.job)
        with pytest.MonkeyPatch.context() as patch:  # Those change the whole process.
            for name in ("use_one_thread", "tune_collector", "skip_state_sampling"):
                patch.setattr(worker, name, lambda: None)
            self._function.open(
                Mock(get_map_state=lambda descriptor: KeyedMap(self, descriptor.name))
            )

    def send(self, name, records, times, topic=None):
        count, self._offset = len(records), self._offset + len(records)
        kafka = KafkaRecords(
            same(None, count),
            objects(json.dumps(record).encode() for record in records),
            np.zeros(count, np.int64),
            np.arange(self._offset - count, self._offset),
            START + np.broadcast_to(times, count),
            same(topic or self.job.inputs[name].topics[0], count),
            same(None, count),
        )
        for shard, part in decoders(self.job)[name](kafka).items():
            self._key = shard
            self._write(self._function.process_element1(DECODED_FEATURES.pack(part), self))

    def move_watermark(self, time):
        self._watermark = START + time
        self._fire(TimeDomain.EVENT_TIME, self._watermark)

    def end_input(self):
        self.move_watermark(2**63 - 1 - START)

    def wait(self, seconds):
        for _ in range(seconds * 20):
            self._now += 50
            self._fire(TimeDomain.PROCESSING_TIME, self._now)

    def answers(self):
        return [(message["id"], message["status"]) for message in self.written["predictions"]]

    def get_current_key(self):
        return self._key

    def timer_service(self):
        return self

    def time_domain(self):
        return self._domain

    def current_watermark(self):
        return self._watermark

    def current_processing_time(self):
        return self._now

    def register_event_time_timer(self, time):
        self._timers[TimeDomain.EVENT_TIME].add((time, self._key))

    def register_processing_time_timer(self, time):
        self._timers[TimeDomain.PROCESSING_TIME].add((time, self._key))

    def _fire(self, domain, until):
        self._domain, timers = domain, self._timers[domain]
        while timers and min(timers)[0] <= until:
            time, self._key = min(timers)
            timers.remove((time, self._key))
            self._write(self._function.on_timer(time, self))

    def _write(self, rows):
        for topic, pairs in rows:
            self.written[topic] += [json.loads(value) for _, value in pairs]
            self.answers_by_shard[self._key] += len(pairs) * (topic == "predictions")


def labeled(count):
    return [{"x": n % 2, "kind": bool(n % 2), "shop": "a"} for n in range(count)]


def payments(*ids, shop="a"):
    return [{"txn": txn, "x": 1, "shop": shop} for txn in ids]


def test_rows_go_by_timestamp_as_the_watermark_passes_even_across_a_restart():
    operator = Operator()
    operator.send("target", payments("second", "first"), [300, 200])
    operator.send("source", labeled(30), 100, "us")
    operator.restart()
    operator.send("source", labeled(30), 100, "eu")
    operator.move_watermark(250)
    assert operator.answers() == [("first", "ok")]
    assert [message["id"][:2] for message in operator.written["weighted"]] == ["eu"] * 30 + [
        "us"
    ] * 30
    operator.end_input()
    assert operator.answers() == [("first", "ok"), ("second", "ok")]


def test_silence_releases_the_newest_row_and_then_ends_its_wait_for_a_model():
    operator = Operator()
    operator.send("target", payments("alone"), 100)
    operator.move_watermark(99)
    operator.wait(8)
    operator.restart()
    assert operator.answers() == []
    operator.wait(5)
    assert operator.answers() == [("alone", "warming_up")]


def test_a_source_whose_timestamps_trail_holds_the_target_only_so_long():
    operator = Operator()
    operator.send("target", payments("ahead"), DAY_MS)
    for second in range(18):
        assert operator.answers() == [] or second > 16
        operator.send("source", labeled(4), 1000 * second)
        operator.move_watermark(1000 * second)
        operator.wait(1)
    assert operator.answers() == [("ahead", "ok")]


def test_one_class_too_many_names_its_own_topic():
    operator = Operator()
    operator.send("source", [{"x": 1, "kind": n} for n in range(100)], 0, "eu")
    operator.send("source", [{"x": 1, "kind": 100}], 1, "us")
    operator.end_input()
    assert [letter["id"] for letter in operator.written["dead_letters"]] == ["us:0:100"]


def test_labels_without_a_key_find_their_pair_and_a_backfill_keeps_its_records():
    operator = Operator(source=None, labels=LABELS, shards=16)
    operator.send("target", [*payments(1, 2), *payments(3, shop="b")], 0)
    operator.send("labels", [{"txn": 3, "kind": False}, {"txn": 9, "kind": True}], DAY_MS)
    operator.end_input()
    assert operator.answers() == [(n, "warming_up") for n in (1, 2, 3)]
    assert [letter["topic"] for letter in operator.written["dead_letters"]] == ["chargebacks"]
    operator.restart()
    operator.send("labels", [{"txn": 2, "kind": True}], 2 * DAY_MS)
    operator.send("target", payments(4), 31 * DAY_MS)
    operator.move_watermark(31 * DAY_MS)
    learned = [(m["id"], m["stream"], m["label"], m["time"]) for m in operator.written["weighted"]]
    assert learned == [(3, "b", False, START), (1, "a", False, START), (2, "a", True, START)]


def test_replicas_share_the_target_and_each_learns_the_whole_source():
    def written(**settings):
        operator = Operator(shards=8, **settings)
        operator.send("source", labeled(60), 0)
        operator.send("target", payments(*range(400)), 1)
        operator.end_input()
        return operator

    one, four = written(), written(replicas=4)
    assert sorted(four.answers()) == one.answers()
    assert {prediction["label"] for prediction in four.written["predictions"]} == {True}
    assert four.written["weighted"] == one.written["weighted"]
    assert [shard // 2 for shard in sorted(four.answers_by_shard)] == [0, 1, 2, 3]
    assert all(90 < count < 110 for count in four.answers_by_shard.values())


def test_an_idle_pair_is_forgotten_with_its_held_records():
    operator = Operator(labels=LABELS | {"key": "shop"}, expire_after_seconds=4)
    operator.send("source", labeled(60), 0)
    operator.send("target", payments(1), 1)
    operator.move_watermark(1)
    operator.wait(3)
    assert {"model/a", "ledger/a"} <= operator.state["data", 0].keys()
    operator.wait(4)
    assert not [key for key in operator.state["data", 0] if key.endswith("/a")]


def test_topics_and_files_give_the_same_results_with_labels_by_id(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    features, is_fraud, *days = classify_case.payments(1200, 100, fraud_share=0.3)
    times, label_times = ((day * DAY_MS).astype(int) for day in days)
    rows = [
        {"txn": n, "shop": "abc"[n % 3], "x": x[0], "at": START + int(times[n])}
        for n, x in enumerate(features.tolist())
    ]
    frauds = sorted(np.flatnonzero(is_fraud).tolist(), key=label_times.__getitem__)
    labels = [rows[n] | {"kind": True, "at": START + int(label_times[n])} for n in frauds]
    files = f"--target {save('t.jsonl', rows)} --labels {save('l.jsonl', labels)} --key shop"
    run(
        f"classify {files} --id txn --label kind --time at --otherwise false --status-every 100 "
        "-o predictions.jsonl --events events.jsonl"
    )
    operator = Operator(
        source=None, labels=LABELS | {"key": "shop"}, shards=16, model={"status_every": 100}
    )
    operator.send("labels", labels, label_times[frauds])
    operator.send("target", rows, times)
    operator.move_watermark(60 * DAY_MS)
    operator.restart()
    operator.end_input()
    for name, field in (("predictions", "id"), ("events", "stream")):
        in_file, in_topic = messages(f"{name}.jsonl"), operator.written[name]
        assert sorted(in_topic, key=itemgetter(field)) == sorted(in_file, key=itemgetter(field))
    assert [event["health"] for event in in_topic if event["health"]][-1]["measured"]["rows"] > 100
