"""`densiflow init`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from densiflow.cli.arguments import (
    Categorical,
    Ignore,
    KafkaOf,
    Numeric,
    Only,
    Servers,
    Time,
    column_option,
    connection,
)
from densiflow.cli.options import Given, settings, with_options
from densiflow.tables.reading import Reading


@with_options(reading=Reading)
def init(
    files: Annotated[
        list[Path] | None, Argument(metavar="[FILE]...", help="Sample these, not the topic.")
    ] = None,
    *,
    topic: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="The input or source topic. Repeatable. Unset: FILE's name."),
    ] = None,
    value: Annotated[
        list[str] | None, column_option("A density job's number. Unset: a likely one.")
    ] = None,
    each: Annotated[
        list[str] | None, column_option("A number to score as a stream of its own. Repeatable.")
    ] = None,
    label: Annotated[str | None, column_option("Write a classify job, for this class.")] = None,
    target_topic: Annotated[
        list[str] | None, Option(metavar="NAME", help="What a classify job labels. Repeatable.")
    ] = None,
    key: Annotated[
        list[str] | None, column_option("One model for each value of this field. Repeatable.")
    ] = None,
    time: Time = None,
    id_column: Annotated[
        str | None, column_option("Names each record in the output.", "--id")
    ] = None,
    feature: Only = None,
    numeric: Numeric = None,
    categorical: Categorical = None,
    ignore: Ignore = None,
    out: Annotated[Path, Option("-o", "--out", metavar="JOB.yaml", help="A new file.")] = Path(
        "job.yaml"
    ),
    bootstrap_servers: Servers = None,
    job: KafkaOf = None,
    schema_registry: Annotated[
        str | None, Option(metavar="URL", help="For Avro, Protobuf and JSON Schema.")
    ] = None,
    reading: Given,
) -> None:
    """Sample a topic or a file, and write a commented job file that runs as it is."""
    from densiflow.cli.work.features import Choices
    from densiflow.cli.work.init import Request, write_job_file
    from densiflow.schemas.inputs import SchemaRegistry
    from densiflow.schemas.mapping import Mapping

    mapping = Mapping(
        values=value or [], each=each or [], label=label, key=key, time=time, id=id_column
    )
    choices = Choices(feature or [], numeric or [], categorical or [], ignore or [])
    kafka, registry = connection(bootstrap_servers, job)
    if schema_registry:
        registry = SchemaRegistry(url=schema_registry)
    request = Request(
        files or [], topic or [], target_topic or [], mapping, choices, kafka, registry
    )
    write_job_file(request, settings(Reading, reading), out).show()
