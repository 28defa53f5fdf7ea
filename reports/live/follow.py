"""Reads a job's output topics into a live report, and knows how live it is."""

import time
from threading import Event, Lock, Thread

from confluent_kafka import KafkaException
from msgspec import Struct

from densiflow.jobs.kafka.topics import Cluster
from densiflow.reports.live.lookout import Look, Lookout
from densiflow.reports.live.progress import Progress, State
from densiflow.reports.live.tail import BACKLOG, Tail
from densiflow.reports.report import ClassifyReport, DensityReport, Report
from densiflow.reports.views import Fact, Page, Tone, counted, duration, moment, whole
from densiflow.schemas.codecs.json import Codec
from densiflow.schemas.density_job import DensityJob
from densiflow.schemas.job import Job

LOOK_SECONDS = 2.0
# Reading counts as stuck after this long without a turn. A look may wait for several answers.
STUCK_SECONDS = 10.0
STUCK_LOOK_SECONDS = 60.0
# Names come and go, as pods' do. Past this many, all but the incidents is forgotten.
MOST_STREAMS = 1_000_000
_PAGE_SECONDS = 4.0
_IDLE_SECONDS = 0.1


class Status(Struct):
    name: str
    tone: Tone
    warnings: list[str]
    facts: list[Fact]


class Update(Struct):
    status: Status
    page: Page | None
    """None if reading is stuck with the report in hand."""


class Follower:
    """One thread calls `poll`, and any may call `update`. A thread of its own asks the brokers."""

    def __init__(self, job: Job, codec: Codec) -> None:
        self._job = job
        self._report, self._report_lock = _new_report(job), Lock()
        cluster = Cluster.of(job)
        topics = {name: topic for name, topic in job.output.topics.items() if name in BACKLOG}
        self._tails = [Tail(cluster, name, topic, codec) for name, topic in topics.items()]
        self._lookout = Lookout(job, topics.values())
        self._progress = Progress(job.checkpoint_seconds, job.start == "earliest")
        self._progress_lock = Lock()
        self._look: Look | None = None
        self._followed: Look | None = None
        self._kafka_fault = ""
        self._polled = self._looked = self._answered = time.monotonic()
        self._closing = Event()
        self._looking = Thread(target=self._keep_looking, daemon=True)
        self._looking.start()

    def close(self) -> None:
        self._closing.set()
        self._looking.join()
        self._lookout.close()
        for tail in self._tails:
            tail.close()

    def poll(self) -> None:
        """Reads a batch from each topic, or waits a moment if all are quiet."""
        if (look := self._look) and look is not self._followed:
            for tail in self._tails:
                tail.follow(look)
            self._followed = look
        batches = [tail.read() for tail in self._tails]
        if any(batches):
            with self._report_lock:
                for batch in batches:
                    self._report.add(batch)
                if self._report.stream_count > MOST_STREAMS:
                    alerts, self._report = self._report.alerts(), _new_report(self._job)
                    self._report.add(alerts)
                    when = moment(1000 * time.time())
                    self._report.note("Too many streams", f"The counts began again at {when} UTC.")
        else:
            time.sleep(_IDLE_SECONDS)
        self._polled = time.monotonic()

    def update(self, stream: str | None, search: str) -> Update:
        page = None
        if self._report_lock.acquire(timeout=_PAGE_SECONDS):
            try:
                page = self._report.live_contents(stream, search)
            finally:
                self._report_lock.release()
        written = [tail.newest for tail in self._tails if tail.newest]
        age = max(time.time() - max(written), 0) if written else None
        name, tone, why = self._state(age, has_page=page is not None)
        lag = None if self._kafka_fault else self._progress.lag
        facts = [
            ("Job's lag", "unknown" if lag is None else counted(lag, "record")),
            ("Last message", "none yet" if age is None else f"{duration(age)} ago"),
        ]
        return Update(Status(name, tone, [why] * bool(why) + self._warnings(), facts), page)

    def _state(self, age: float | None, has_page: bool) -> State:
        """The first fault that holds, from the page's own end back to the job."""
        now, tails = time.monotonic(), self._tails
        for tail in tails:
            if tail.registry_fault:
                return State("Registry down", "bad", tail.registry_fault)
        stuck = now - self._polled > STUCK_SECONDS or now - self._looked > STUCK_LOOK_SECONDS
        if stuck or not has_page:
            why = "densiflow watch has stopped reading, so the figures below are old."
            return State("Watch stuck", "bad", why)
        if "AUTH" in self._kafka_fault:
            return State("Cannot read", "bad", f"Kafka says {self._kafka_fault}.")
        if self._kafka_fault:
            why = f"The brokers have not answered for {duration(now - self._answered)} "
            return State("Kafka down", "bad", f"{why}({self._kafka_fault}).")
        if self._followed is None:
            return State("Connecting", "plain")
        if faults := [f"Kafka says {t.fault} on {t.topic}." for t in tails if t.fault]:
            return State("Cannot read", "bad", " ".join(faults))
        if not any(tail.exists for tail in tails):
            return State("Waiting for the job", "warning")
        with self._progress_lock:
            state = self._progress.state(now, None if age is None else now - age)
        if state.tone != "bad" and any(tail.is_behind for tail in tails):
            return State("Catching up", "plain")
        return state

    def _warnings(self) -> list[str]:
        said = []
        for tail in self._tails:
            if self._followed and not tail.exists:
                said.append(f"The topic {tail.topic} does not exist yet.")
            if tail.skipped:
                said.append(f"Skipped to keep up: {whole(tail.skipped)} messages of {tail.topic}.")
            if tail.unreadable:
                count = counted(tail.unreadable, "message")
                said.append(f"{count} of {tail.topic} could not be read ({tail.reason}).")
        return said

    def _keep_looking(self) -> None:
        while True:
            try:
                look = self._lookout.look()
            except KafkaException as error:
                self._kafka_fault = error.args[0].name()
            else:
                with self._progress_lock:
                    self._progress.see(look, time.monotonic())
                self._look, self._kafka_fault, self._answered = look, "", time.monotonic()
            self._looked = time.monotonic()
            if self._closing.wait(LOOK_SECONDS):
                return


def _new_report(job: Job) -> Report:
    if not isinstance(job, DensityJob):
        return ClassifyReport(job.name, live=True)
    report = DensityReport(job.name, job.input.dimensions, live=True)
    report.has_alerts = job.output.alerts is not None
    return report
