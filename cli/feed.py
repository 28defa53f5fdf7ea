"""`densiflow feed`."""

from typing import Annotated

from typer import Option

from densiflow.cli.arguments import (
    File,
    KafkaOf,
    Servers,
    column_option,
    connection,
)
from densiflow.cli.options import Given, settings, with_options
from densiflow.tables.reading import Reading


@with_options(reading=Reading)
def feed(
    file: File,
    *,
    topic: Annotated[str, Option(metavar="NAME", help="Created if it is missing.")],
    bootstrap_servers: Servers = None,
    job: KafkaOf = None,
    key: Annotated[str | None, column_option("The Kafka key. Without one, one partition.")] = None,
    time: Annotated[str | None, column_option("The Kafka timestamp. Unset: the clock.")] = None,
    text: Annotated[
        list[str] | None, column_option("Send this column as text. Repeatable.")
    ] = None,
    partitions: Annotated[
        int | None, Option(min=1, max=10_000, metavar="N", help="Of a new topic.  [default: 1]")
    ] = None,
    reading: Given,
) -> None:
    """Send each row of a file to a Kafka topic as a JSON object, in order."""
    from densiflow.cli.work.feed import feed_file
    from densiflow.tables.records import Fields

    fields = Fields(key, time, text or [])
    kafka, _ = connection(bootstrap_servers, job)
    feed_file(file, settings(Reading, reading), kafka, topic, fields, partitions).show()
