"""A real Apache Kafka broker of one node, on loopback."""

import base64
import json
import os
import socket
import subprocess
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from densiflow.jobs.embedded.ports import free_port
from densiflow.jobs.jars import fetch, find_java
from densiflow.schemas.errors import UserError

KAFKA = "org.apache.kafka:kafka_2.13:4.2.1"
LOGGER = "org.slf4j:slf4j-simple:1.7.36"
_START_SECONDS = 120
_STOP_SECONDS = 20


class Broker:
    """`properties` add to or replace the broker's own, and `formatting` goes to StorageTool."""

    def __init__(
        self,
        data_dir: Path,
        port: int | None = None,
        properties: dict[str, str] | None = None,
        formatting: Sequence[str] = (),
        protocol: str = "PLAINTEXT",
    ) -> None:
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.log = data_dir.absolute() / "broker.log"
        self._folder = data_dir.absolute()
        self._properties = properties or {}
        self._formatting = formatting
        self._protocol = protocol

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Returns once the broker takes requests."""
        java = self._java()
        try:
            socket.create_server(("127.0.0.1", self.port)).close()
        except OSError:
            raise UserError(f"Port {self.port} is taken. Choose another with --port.") from None
        settings = self._write_settings()
        with self.log.open("wb") as log:
            if not (self._folder / "logs" / "meta.properties").exists():
                self._format(java, settings, log.fileno())
            # In a session of its own, so that a job that Ctrl-C stops can still commit to it.
            self.process = subprocess.Popen(
                [*java, "kafka.Kafka", settings], stdout=log, stderr=log, start_new_session=True
            )
        try:
            self._wait_until_started()
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def _java(self) -> list[str]:
        java = find_java()
        jars = fetch(KAFKA, with_dependencies=True) + fetch(LOGGER)
        return [
            java,
            "-Xmx768m",
            "-XX:+UseParallelGC",
            "-Djava.net.preferIPv4Stack=true",
            "-Dorg.slf4j.simpleLogger.showDateTime=true",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
            "-cp",
            os.pathsep.join(map(str, jars)),
        ]

    def _write_settings(self) -> str:
        controller = f"127.0.0.1:{free_port()}"
        properties = {
            "process.roles": "broker,controller",
            "node.id": "1",
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "CLIENTS",
            "listeners": f"CLIENTS://127.0.0.1:{self.port},CONTROLLER://{controller}",
            "advertised.listeners": f"CLIENTS://127.0.0.1:{self.port}",
            "listener.security.protocol.map": f"CLIENTS:{self._protocol},CONTROLLER:PLAINTEXT",
            "log.dirs": str(self._folder / "logs"),
            "offsets.topic.replication.factor": "1",
            "offsets.topic.num.partitions": "1",
            "transaction.state.log.replication.factor": "1",
            "transaction.state.log.min.isr": "1",
            "transaction.state.log.num.partitions": "1",
            "share.coordinator.state.topic.replication.factor": "1",
            "share.coordinator.state.topic.min.isr": "1",
            "auto.create.topics.enable": "false",
        } | self._properties
        if "," in properties["log.dirs"]:
            raise UserError("Kafka cannot keep its data in a folder with a comma in its path.")
        path = self._folder / "server.properties"
        lines = (f"{name}={_escaped(value)}\n" for name, value in properties.items())
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            path.write_text("".join(lines), encoding="ascii")
        except OSError as error:
            raise UserError(f"Cannot write to {self._folder}: {error.strerror}.") from None
        return str(path)

    def _format(self, java: list[str], settings: str, log: int) -> None:
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        command = [
            "kafka.tools.StorageTool",
            "format",
            f"--cluster-id={cluster_id}",
            "-c",
            settings,
        ]
        quick = [java[0], "-XX:TieredStopAtLevel=1", *java[1:]]
        if subprocess.run([*quick, *command, *self._formatting], stdout=log, stderr=log).returncode:
            raise UserError(f"Kafka could not set up its folder. See {self.log}")

    def _wait_until_started(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while b"Kafka Server started" not in self.log.read_bytes():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise UserError(f"The Kafka broker did not start. See {self.log}")
            time.sleep(0.1)


def _escaped(value: str) -> str:
    """As a value in a Java properties file, which is not UTF-8."""
    return json.dumps(value)[1:-1]
