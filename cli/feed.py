"""`densiflow feed`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from densiflow.cli.arguments import (
    FORMATS,
    KafkaOf,
    Servers,
    column_option,
    connection,
)
from densiflow.cli.options import Given, settings, with_options
from densiflow.tables.reading import Reading


@with_options(reading=Reading)
def feed(
    files: Annotated[list[Path], Argument(metavar="FILE...", help=FORMATS, show_default=False)],
    *,
    topic: Annotated[str, Option(metavar="NAME", help="Created if it is missing.")],
    bootstrap_servers: Servers = None,
    job: KafkaOf = None,
    key: Annotated[
        list[str] | None, column_option("The Kafka key. Repeatable. Without one, one partition.")
    ] = None,
    time: Annotated[
        str | None, column_option("The Kafka timestamp, and the order. Unset: the clock.")
    ] = None,
    text: Annotated[
        list[str] | None, column_option("Send this column as text. Repeatable.")
    ] = None,
    partitions: Annotated[
        int | None, Option(min=1, max=10_000, metavar="N", help="Of a new topic.  [default: 1]")
    ] = None,
    reading: Given,
) -> None:
    """Send each row of a file to a Kafka topic as a JSON object, in time or file order."""
    from densiflow.cli.work.feed import feed_file
    from densiflow.tables.records import Fields

    fields = Fields(key or [], time, text or [])
    kafka, _ = connection(bootstrap_servers, job)
    feed_file(files, settings(Reading, reading), kafka, topic, fields, partitions).show()
