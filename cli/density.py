"""`densiflow density`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from densiflow.cli.arguments import (
    DeadLetters,
    File,
    Id,
    LoadModel,
    Out,
    Report,
    SaveModel,
    Time,
    column_option,
    file_option,
)
from densiflow.cli.options import Given, settings, with_options
from densiflow.estimators.gleam.settings import GleamSettings
from densiflow.tables.reading import Reading


@with_options(model=GleamSettings, reading=Reading)
def density(
    file: File,
    *,
    value: Annotated[
        list[str], column_option("The number to score. Repeat it for more dimensions.")
    ],
    key: Annotated[str | None, column_option("One density for each value of this column.")] = None,
    time: Time = None,
    id_column: Id = None,
    out: Out = None,
    report: Report = None,
    snapshots: Annotated[Path | None, file_option("Each stream's curve, now and then.")] = None,
    snapshot_every: Annotated[
        int, Option(min=100, metavar="N", help="Values between a stream's snapshots.")
    ] = 10_000,
    dead_letters: DeadLetters = None,
    save_model: SaveModel = None,
    load_model: LoadModel = None,
    model: Given,
    reading: Given,
) -> None:
    """Score each row of a file against the density of the rows before it."""
    from densiflow.cli.work.density_file import score_file
    from densiflow.cli.work.destinations import Destinations
    from densiflow.schemas.mapping import Mapping

    mapping = Mapping(values=value, key=key, time=time, id=id_column)
    messages = {"scores": out, "snapshots": snapshots, "dead_letters": dead_letters}
    with Destinations(messages, report, save_model, inputs=[file, load_model]) as destinations:
        how = settings(Reading, reading)
        summary = score_file(file, how, mapping, model, load_model, snapshot_every, destinations)
    destinations.show(summary)
