"""`python -m benchmarks.kafka [SUITE ...]`. Run nothing beside it."""

import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from benchmarks import files
from benchmarks.decoding import encoders
from benchmarks.kafka import inputs
from benchmarks.kafka.bench import Bench
from benchmarks.kafka.latency import latencies
from densiflow.estimators import Fusion
from densiflow.jobs.kafka.broker import Broker
from densiflow.jobs.kafka.topics import Cluster
from densiflow.schemas.kafka_section import Kafka
from tests.kit.registry import StandInRegistry
from tests.kit.waiting import wait_for

STEADY_RECORDS = 16_000_000
# Long enough for the JVM to have compiled its hot paths.
PEER_SECONDS = 40


@cache
def latency_topic(bench, count, streams, hot_share=0.0):
    topic = f"latencies-{count}-{streams}-{hot_share}"
    inputs.fill(bench.cluster, topic, inputs.latencies(count, streams, hot_share))
    return topic


def compare(bench, title, make_job, total, peers, **how):
    print(f"\n{title}", flush=True)
    ours = bench.measure("densiflow", make_job(), total, **how)
    print(f"  {'densiflow':<18}{ours}", flush=True)
    for peer in peers:
        theirs = bench.measure(peer, make_job(), total, seconds=PEER_SECONDS)
        print(f"  {peer:<18}{theirs}   ours: {ours.rate / theirs.rate:.2f} times", flush=True)
    return ours


def compare_density(bench, title, count, streams, peers, hot_share=0.0, settings=None, **how):
    topic = latency_topic(bench, count, streams, hot_share)
    compare(bench, title, lambda: bench.density_job(topic, **settings or {}), count, peers, **how)


def density(bench):
    peers = ["sql", "limit", "per-record"]
    compare_density(bench, "Density, 100 streams", STEADY_RECORDS, 100, peers, seconds=PEER_SECONDS)
    title, only_alerts = "The same, writing alerts only", {"output": {"scores": None}}
    job = bench.density_job(latency_topic(bench, STEADY_RECORDS, 100), **only_alerts)
    # An idle source commits its last offsets late.
    compare(bench, title, lambda: job, STEADY_RECORDS * 0.8, [])


def other_peers(bench):
    peers = ["per-record-tuned", "per-record-thread", "quix"]
    compare_density(bench, "Density, 100 streams", STEADY_RECORDS, 100, peers)


def streams(bench):
    """Each stream reports in turn, as metrics do."""
    title = "Density, {:,} streams of {} values, from empty state"
    for count, each in ((50_000, 100), (1_000_000, 10)):
        how = {"steady": False, "seconds": 300}
        compare_density(bench, title.format(count, each), count * each, count, ["sql"], **how)


def options(bench):
    for title, settings in {
        "the defaults": {},
        "no snapshots": {"output": {"snapshots": None}},
        "a window of 20,000": {"model": {"window": 20_000}},
        "a half-life of an hour": {"model": {"half_life_seconds": 3600}},
        "two dimensions": {"input": {"value": ["timing.total_ms", "timing.db_ms"]}},
        "the paper's estimator": {"model": {"estimator": "paper"}},
        "no forecast": {"forecast": False},
        "parallelism 2": {"parallelism": 2},
    }.items():
        title = f"Density, 100 streams, {title}"
        compare_density(bench, title, STEADY_RECORDS, 100, [], settings=settings, seconds=30)


def formats(bench):
    count = 6_000_000
    with StandInRegistry() as registry:
        for name, encode in encoders(registry).items():
            inputs.fill(bench.cluster, name, inputs.latencies(count, 100), encode)
            settings = {"schema_registry": {"url": registry.url}, "input": {"format": name}}
            job = bench.density_job(name, **settings)
            compare(bench, f"Density, 100 streams, {name} in", lambda job=job: job, count, [])


def classify(bench):
    count = 1_000_000
    rows = features, labels, is_source = inputs.terrain(count)
    times = inputs.times_until_now(count, inputs.MONTH_MS)
    inputs.fill_terrain(bench.cluster, "source", "target", rows, times)
    truth = labels[~is_source]
    jobs = [bench.classify_job("source", "target") for _ in range(2)]
    title = "Classify, 54 features: a backlog of a million records over 30 days"
    # The last rows wait for the topics to fall quiet, which is no part of a steady rate.
    most = len(truth) * 0.99
    ours = compare(bench, title, iter(jobs).__next__, most, ["quix"], seconds=600)

    Fusion().replay(features[:5000], labels[:5000], is_source[:5000])
    model, start = Fusion(), time.perf_counter()
    for first in range(0, count, 10_000):
        part = slice(first, first + 10_000)
        model.replay(*(column[part] for column in rows), times[part] / 1000)
    rate = len(truth) / (time.perf_counter() - start)
    print(f"  {'library':<18}{rate:>10,.0f}/s   ours: {ours.rate / rate:.2f} times")

    reader = bench.cluster.read(jobs[0]["output"]["predictions"])
    said = (msgspec.json.decode(record.value()) for record in reader)
    labeled = {int(p["id"].rpartition(":")[2]): p["label"] for p in said}
    answers = labels_from_files(bench.folder, rows, times)
    job_accuracy = np.mean([label == truth[row] for row, label in labeled.items()])
    accuracy = np.mean([answers[row] == truth[row] for row in labeled])
    print(f"  accuracy on {len(labeled):,} rows: job {job_accuracy:.2%}, files {accuracy:.2%}")

    topics = "live-source", "live-target"
    inputs.fill_terrain(bench.cluster, *topics, rows, inputs.times_until_now(count, 30_000))
    title = "Classify: the same records over 30 seconds, as in a live stream"
    live = compare(bench, title, lambda: bench.classify_job(*topics), most, [], seconds=600)
    print(f"  the backlog: {ours.rate / live.rate:.2f} times", flush=True)


def labels_from_files(folder, rows, times):
    features, labels, is_source = rows
    table = pd.DataFrame(features, columns=inputs.FEATURES).assign(time=times, label=labels)
    source, target, out = (folder / f"{name}.parquet" for name in ("source", "target", "out"))
    table[is_source].to_parquet(source, index=False)
    table[~is_source].drop(columns="label").to_parquet(target, index=False)
    sides = "--source", source, "--target", target
    files.run("classify", *sides, "--label", "label", "--time", "time", "-o", out)
    return pd.read_parquet(out)["label"].tolist()


def latency(bench):
    rate, encode = 10_000, msgspec.json.encode
    for kind, delivery in (
        ("density", "at_least_once"),
        ("density", "exactly_once"),
        ("classify", "at_least_once"),
    ):
        source, target = f"{kind}-{delivery}-source", f"{kind}-{delivery}"
        bench.cluster.create([source, target], inputs.PARTITIONS if kind == "density" else 1)
        if kind == "density":
            job = bench.density_job(target, delivery=delivery)
            records = ((target, key, encode(r), True) for key, r in inputs.latencies(10**6, 100))
        else:
            job = bench.classify_job(source, target, delivery=delivery)
            records = (
                (source if labeled else target, None, encode(record), not labeled)
                for labeled, record in inputs.terrain_records(*inputs.terrain(400_000))
            )
        loaded, lone = latencies(bench, job, records, rate)
        median, p99 = np.percentile(loaded, [50, 99])
        print(
            f"\nLatency, {kind}, {delivery}, {rate:,}/s: median {median:.2f} s, p99 {p99:.2f} s; "
            f"lone records {', '.join(f'{delay:.2f}' for delay in lone)} s",
            flush=True,
        )


def restart(bench):
    """Queries to 10,000 streams: while their models are in memory, and again after a kill."""
    streams, values = 10_000, 1_000_000
    topic = latency_topic(bench, values, streams)
    bench.cluster.create(["queries", "answers"], inputs.PARTITIONS)
    job = bench.density_job(topic, queries={"topic": "queries"}, output={"answers": "answers"})
    writer = inputs.producer(bench.cluster)

    def ask(answered, count):
        start, goal = time.monotonic(), answered() + count
        for stream in range(count):
            query = {"stream": f"host-{stream}", "pdf": [12.5], "quantile": [0.5, 0.99]}
            writer.produce("queries", msgspec.json.encode(query))
        writer.flush()
        wait_for(lambda: answered() >= goal, "answers", every=0.02)
        return time.monotonic() - start

    print(f"\nQueries, {streams:,} streams of {values // streams} values")
    with bench.counter(job) as scored, bench.counter(job, "answers") as answered:
        with bench.running("densiflow", job):
            wait_for(lambda: scored() >= values, "scores")
            print(f"  each stream's first: {streams / ask(answered, streams):,.0f}/s")
            print(f"  its second: {streams / ask(answered, streams):,.0f}/s")
            time.sleep(15)  # For a checkpoint.
        with bench.running("densiflow", job):
            print(f"  from a restart to the first answer: {ask(answered, 1):.1f} s")
            print(f"  each stream's first: {streams / ask(answered, streams):,.0f}/s", flush=True)


SUITES = {
    s.__name__: s
    for s in (density, other_peers, streams, formats, classify, latency, options, restart)
}


def main(names):
    if unknown := set(names) - set(SUITES):
        sys.exit(f"No suite {min(unknown)!r}. The suites are: {', '.join(SUITES)}")
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder, "kafka")) as broker:
        bench = Bench(broker, Cluster(Kafka(bootstrap_servers=broker.address)), folder)
        for name in names or SUITES:
            SUITES[name](bench)


if __name__ == "__main__":
    main(sys.argv[1:])
