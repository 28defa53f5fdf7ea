"""A job's topics on a real broker, written as the job would write them."""

import json
import re
import signal
import subprocess
import sys
from contextlib import closing, contextmanager

from confluent_kafka import TopicPartition

from densiflow.jobs.kafka.topics import Cluster
from densiflow.operators.decode import codec
from densiflow.operators.encode import Encoder
from densiflow.operators.output import Output
from densiflow.reports.live.follow import Follower
from densiflow.schemas.job_file import load_job
from densiflow.schemas.messages import OUTPUTS
from tests.kit.waiting import wait_for


class Topics:
    def __init__(self, kafka, folder, name, kind, *outputs, registry=None):
        self.file, self.inputs = folder / "job.yaml", [f"{name}-eu", f"{name}-us"]
        output = {key: f"{name}-{key}" for key in (*outputs, "dead_letters")}
        job = {"job": kind, "name": name, "state_dir": "state", "kafka": kafka, "output": output}
        if kind == "density":
            job["input"] = {"topic": self.inputs, "value": "ms"}
        else:
            job["source"] = {"topic": self.inputs[0], "label": "kind"}
            job |= {"target": {"topic": self.inputs[1]}, "features": {"numeric": ["price"]}}
        if registry:
            job["schema_registry"], output["format"] = {"url": registry.url}, "avro"
        self.file.write_text(json.dumps(job))
        self.job = load_job(self.file)
        self.cluster = Cluster.of(self.job)

    def write(self, messages, **settings):
        output, encoder = Output(), Encoder(self.job)
        for name in self.job.output.topics:
            some = [message for message in messages if type(message) is OUTPUTS[name]]
            output.extend(name, [None] * len(some), some)
        encoder.open()
        self.send([(t, value) for t, pairs in encoder(output) for _, value in pairs], **settings)

    def send(self, records, **settings):
        self.cluster.create([*self.inputs, *self.job.output.topics.values()], 1)
        producer = self.cluster.producer()
        for topic, value in records:
            producer.produce(topic, value, **settings)
        assert producer.flush(60) == 0

    def feed(self, count):
        self.send([(topic, b"{}") for topic in self.inputs] * count)

    def commit(self, offset):
        """As the job does at a checkpoint."""
        places = [TopicPartition(topic, 0, offset) for topic in self.inputs]
        with closing(self.cluster.consumer()) as consumer:
            consumer.commit(offsets=places, asynchronous=False)

    def follower(self):
        return closing(Follower(self.job, codec(self.job, self.job.output.format)))

    @contextmanager
    def watched(self):
        """The address of a `densiflow watch`, and its process."""
        command = [sys.executable, "-m", "densiflow.cli.main", "watch", self.file, "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                said = process.stderr.readline()
                url = re.search(r"http://127\.0\.0\.1:\d+/", said)
                assert url, said
                yield url[0], process
            finally:
                process.send_signal(signal.SIGCONT)
                process.send_signal(signal.SIGTERM)
                ending = process.stderr.read(), process.wait(60)
                assert ending == ("", 0), ending


def polled_until(follower, condition):
    def update():
        for _ in range(3):
            follower.poll()
        found = follower.update(None, "")
        return found if condition(found) else None

    return wait_for(update, "the live page", 60)
