"""A failure's trace as one line: its cause, and where we know it, the fix."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka import KafkaException

from densiflow.jobs import java
from densiflow.jobs.kafka.clients import ALLOWED_TOKEN_URLS, without_secrets
from densiflow.jobs.kafka.transactions import NEEDS_KAFKA_3
from densiflow.schemas.errors import UserError
from densiflow.schemas.job import Job

_LONGEST = 500
_LEAST_FREE_BYTES = 2**20
# The first pattern that a trace holds gives its line.
_KNOWN = {
    r"\b(?:UserError|StateError): (.*)": "{0}",
    r"No space left on device|Disk quota exceeded": (
        "There is no space left in {state_dir}, or in the temporary folder. Free some."
    ),
    r"Topic (\S+) not present in metadata": "The topic '{0}' is gone, or no broker answers.",
    r"UnknownTopicOrPartitionException": "One of the job's topics is gone. Create it again.",
    r"(?s)Failed to get open transactions.*UnsupportedVersion": NEEDS_KAFKA_3,
    re.escape(ALLOWED_TOKEN_URLS): (
        f"Flink may not fetch tokens. Add -D{ALLOWED_TOKEN_URLS}=TOKEN_URL to the cluster's "
        "env.java.opts.all."
    ),
}


def disk_is_full(job: Job) -> bool:
    folder = Path(job.state_dir)
    return folder.is_dir() and shutil.disk_usage(folder).free < _LEAST_FREE_BYTES


def cause(trace: str, job: Job) -> str:
    if disk_is_full(job):  # A failed checkpoint's trace does not say why it failed.
        trace = "No space left on device"
    for pattern, line in _KNOWN.items():
        if found := re.search(pattern, trace):
            said = line.format(*found.groups(), state_dir=job.state_dir)
            break
    else:
        said = _root_cause(trace)
    return without_secrets(said, job.kafka)[:_LONGEST]


@contextmanager
def explaining(job: Job, what: str, after: str = "") -> Iterator[None]:
    try:
        yield
    except (*java.JavaError, KafkaException, OSError) as error:
        raise UserError(f"{what}: {cause(str(error), job)}{after}") from None


def _root_cause(trace: str) -> str:
    """The last line of a Java trace that says what went wrong."""
    lines = [line for line in trace.splitlines() if line.strip() and not line[0].isspace()]
    causes = [line for line in lines if "Error" in line or "Exception" in line] or lines or [""]
    return causes[-1].removeprefix("Caused by: ")
