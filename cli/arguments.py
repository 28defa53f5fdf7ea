"""The arguments that several commands take, and how commands talk and stop."""

import signal
import sys
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from densiflow.schemas.errors import UserError

if TYPE_CHECKING:
    from densiflow.schemas.inputs import SchemaRegistry
    from densiflow.schemas.kafka_section import Kafka

FORMATS = "CSV, TSV, JSON lines or Parquet, gzipped or not; - is standard input."
LOCAL_BROKER = "localhost:9092"


def file_option(text: str, *flags: str) -> object:
    return Option(*flags, metavar="FILE", help=text, show_default=False)


def column_option(text: str, *flags: str) -> object:
    return Option(*flags, metavar="COL", help=text, show_default=False)


File = Annotated[Path, Argument(metavar="FILE", help=FORMATS, show_default=False)]
JobFile = Annotated[Path, Argument(metavar="JOB.yaml", help="The job file.", show_default=False)]
Time = Annotated[str | None, column_option("When the row happened. DATE+TIME joins two columns.")]
Id = Annotated[
    str | None, column_option("Names each row in the output. Unset: its number.", "--id")
]
Out = Annotated[
    Path | None,
    file_option("The results: .jsonl, .csv, .tsv, .parquet, or - to print.", "-o", "--out"),
]
Report = Annotated[Path | None, file_option("An HTML page of pictures that works offline.")]
DeadLetters = Annotated[Path | None, file_option("Every skipped row, with its reason.")]
SaveModel = Annotated[Path | None, file_option("Save the models at the end.")]
LoadModel = Annotated[Path | None, file_option("Go on from saved models, with their settings.")]
Servers = Annotated[
    str | None, Option(metavar="HOST:PORT", help=f"The brokers.  [default: {LOCAL_BROKER}]")
]
KafkaOf = Annotated[
    Path | None, Option(metavar="JOB.yaml", help="Connect as this job file's `kafka` section says.")
]
Only = Annotated[list[str] | None, column_option("Use only these features. Repeatable.")]
Numeric = Annotated[list[str] | None, column_option("Read this feature as a number. Repeatable.")]
Categorical = Annotated[
    list[str] | None, column_option("Read this feature as a category. Repeatable.")
]
Ignore = Annotated[list[str] | None, column_option("This column is no feature. Repeatable.")]


def connection(servers: str | None, job_file: Path | None) -> "tuple[Kafka, SchemaRegistry | None]":
    from densiflow.schemas.job_file import load_job
    from densiflow.schemas.kafka_section import Kafka

    if servers and job_file:
        raise UserError("Give --bootstrap-servers or --job, not both.")
    if job_file:
        job = load_job(job_file)
        return job.kafka, job.schema_registry
    return Kafka(bootstrap_servers=servers or LOCAL_BROKER), None


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def stop_on_signal() -> Event:
    """The first signal asks for an orderly stop. A second Ctrl-C does not wait for it."""
    stop = Event()

    def handle(number: int, _: object) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, handle)
    return stop
