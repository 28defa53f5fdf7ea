"""The demo: both jobs on a local broker, and what their topics held against the truth."""

import json
import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from densiflow.cli.demo import results, streams
from densiflow.cli.demo.child import ChildRun
from densiflow.jobs.jars import connector_jars, find_java
from densiflow.jobs.kafka.broker import Broker
from densiflow.jobs.kafka.topics import Cluster
from densiflow.reports.report import ClassifyReport, DensityReport, page
from densiflow.schemas.errors import UserError
from densiflow.schemas.kafka_section import Kafka
from densiflow.schemas.messages import OUTPUTS

_GIVE_UP_SECONDS = 600
_JOBS: dict[str, dict[str, Any]] = {
    "density": {
        "input": {
            "topic": "latencies",
            "id": "request",
            "key": "host",
            "time": "at",
            "value": "timing.ms",
        },
        "output": {name: name for name in ("alerts", "scores", "snapshots", "dead_letters")},
        "snapshot_every": 2000,
    },
    "classify": {
        "source": {"topic": "reviewed-orders", "id": "order", "label": "verdict"},
        "target": {"topic": "orders", "id": "order"},
        "features": {"numeric": streams.FEATURES},
        "output": {name: name for name in ("predictions", "events", "dead_letters")},
        "model": {"status_every": 1000},
    },
}


def run_demo(report: Path) -> None:
    console, started = Console(highlight=False), time.monotonic()
    find_java()
    # These JVMs live for seconds: the optimising compiler would cost more than it gains.
    os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")
    connector_jars()
    random = np.random.default_rng(0)
    latencies = {name: host.draw(random) for name, host in streams.HOSTS.items()}
    orders = streams.Orders.draw(random)
    storefront = streams.Storefront.draw(random, int(time.time() * 1000))
    expected = {
        "scores": len(latencies) * streams.VALUES_PER_HOST + len(storefront.values),
        "predictions": int((~orders.is_source).sum()),
    }
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="densiflow-demo-")))
        console.print("Starting a Kafka broker on loopback...")
        broker = stack.enter_context(Broker(folder / "kafka"))
        cluster = Cluster(Kafka(bootstrap_servers=broker.address))
        console.print("Writing generated streams to it...")
        _feed(
            cluster, {name: values for name, (values, _) in latencies.items()}, storefront, orders
        )
        console.print("Running both jobs on Flink (a first run also compiles the estimators)...")
        runs = [stack.enter_context(_start(kind, broker, folder)) for kind in _JOBS]
        held = _follow(cluster, runs, expected, console)
    planted = {name: rows for name, (_, rows) in latencies.items()}
    console.print(results.alerts_table(held["alerts"], storefront))
    console.print(results.density_table(held["scores"], held["snapshots"], planted))
    console.print(results.classify_table(held["predictions"], held["events"], orders))
    expected["dead_letters"] = len(streams.BAD_RECORDS)
    console.print(results.delivery(held, expected))
    _write_report(report, held)
    console.print(f"Report: {report}  ({time.monotonic() - started:.0f} s in all)", markup=False)


def _feed(
    cluster: Cluster,
    latencies: dict[str, streams.Floats],
    storefront: streams.Storefront,
    orders: streams.Orders,
) -> None:
    cluster.create(["latencies", "orders", "reviewed-orders", *OUTPUTS], partitions=2)
    producer = cluster.producer(**{"queue.buffering.max.messages": 1_000_000})
    hour_ago = int(time.time() - 3600) * 1000
    times = hour_ago + 150 * np.arange(streams.VALUES_PER_HOST)
    series = {host: (values, times) for host, values in latencies.items()}
    for host, columns in (
        series | {storefront.name: (storefront.values, storefront.times)}
    ).items():
        for row, (value, at) in enumerate(zip(*(c.tolist() for c in columns), strict=True)):
            record = {"request": row, "host": host, "at": at, "timing": {"ms": value}}
            producer.produce("latencies", json.dumps(record), host)
    for payload in streams.BAD_RECORDS:
        producer.produce("latencies", payload, "api")
    for row, order in enumerate(orders.records()):
        topic = "reviewed-orders" if orders.is_source[row] else "orders"
        producer.produce(topic, json.dumps(order), timestamp=hour_ago + 100 * row)
    producer.flush()


def _start(kind: str, broker: Broker, folder: Path) -> ChildRun:
    job = _JOBS[kind] | {
        "job": kind,
        "name": kind,
        "kafka": {"bootstrap_servers": broker.address},
        "state_dir": "state",
        "stop": "end",
        "checkpoint_seconds": 1,
    }
    job_file = folder / f"{kind}.yaml"
    job_file.write_text(json.dumps(job))
    return ChildRun(job_file)


def _follow(
    cluster: Cluster, runs: list[ChildRun], expected: dict[str, int], console: Console
) -> dict[str, list[Any]]:
    """Shows the answers come in, then reads all that the sink topics hold."""
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn()
    deadline = time.monotonic() + _GIVE_UP_SECONDS
    with (
        Progress(*columns, TimeElapsedColumn(), console=console, refresh_per_second=2) as progress,
        cluster.reader(expected) as reader,
    ):
        bars = {topic: progress.add_task(topic, total=total) for topic, total in expected.items()}
        running = True
        while (arrived := reader.consume(10_000, 0.5)) or running:
            for message in arrived:
                if not message.error():
                    progress.advance(bars[str(message.topic())])
            running = any(run.process.poll() is None for run in runs)
            for run in runs:
                if run.process.poll() or (running and time.monotonic() > deadline):
                    raise UserError(f"A job of the demo did not finish. It said:\n{run.said}")
    return {
        name: [msgspec.json.decode(record.value(), type=kind) for record in cluster.read(name)]
        for name, kind in OUTPUTS.items()
    }


def _write_report(path: Path, held: dict[str, list[Any]]) -> None:
    density, classify = DensityReport("Latencies"), ClassifyReport("Orders")
    density.add(held["scores"] + held["alerts"] + held["snapshots"] + held["dead_letters"])
    classify.add(sorted(held["predictions"] + held["events"], key=lambda message: message.id))
    try:
        path.write_text(page("Densiflow demo", [density, classify]), encoding="utf-8")
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None
