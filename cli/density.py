"""`densiflow density`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from densiflow.cli.arguments import (
    FORMATS,
    DeadLetters,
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
from densiflow.estimators.monitor.settings import AlertSettings
from densiflow.tables.reading import Reading

_FILES = f"{FORMATS} Several files, or a folder, are one table."
_FORECAST = "Without, each value is scored by the density of all values.  [default: forecast]"
_ZONE = "The zone of the streams' days and weeks, such as Europe/Berlin.  [default: UTC]"


@with_options(alerting=AlertSettings, model=GleamSettings, reading=Reading)
def density(
    files: Annotated[list[Path], Argument(metavar="FILE...", help=_FILES, show_default=False)],
    *,
    value: Annotated[
        list[str] | None, column_option("The number to score. Repeat it for more dimensions.")
    ] = None,
    each: Annotated[
        list[str] | None, column_option("A number to score as a stream of its own. Repeatable.")
    ] = None,
    key: Annotated[
        list[str] | None, column_option("A stream for each value of this column. Repeatable.")
    ] = None,
    time: Time = None,
    id_column: Id = None,
    alerts: Annotated[Path | None, file_option("Where each incident opens and closes.")] = None,
    out: Out = None,
    report: Report = None,
    snapshots: Annotated[Path | None, file_option("Each stream's curve, now and then.")] = None,
    snapshot_every: Annotated[
        int, Option(min=100, metavar="N", help="Values between a stream's snapshots.")
    ] = 10_000,
    dead_letters: DeadLetters = None,
    save_model: SaveModel = None,
    load_model: LoadModel = None,
    forecast: Annotated[bool | None, Option(help=_FORECAST, show_default=False)] = None,
    time_zone: Annotated[str | None, Option(metavar="ZONE", help=_ZONE)] = None,
    alerting: Given,
    model: Given,
    reading: Given,
) -> None:
    """Find a file's incidents, and score each row given the rows before it and its time."""
    from densiflow.cli.work.density_file import score_file
    from densiflow.cli.work.destinations import Destinations
    from densiflow.schemas.mapping import Mapping

    mapping = Mapping(values=value or [], each=each or [], key=key, time=time, id=id_column)
    messages = {
        "alerts": alerts,
        "scores": out,
        "snapshots": snapshots,
        "dead_letters": dead_letters,
    }
    own = {"forecast": forecast, "time_zone": time_zone}
    given = model | alerting | {name: chosen for name, chosen in own.items() if chosen is not None}
    with Destinations(messages, report, save_model, inputs=[*files, load_model]) as destinations:
        how = settings(Reading, reading)
        summary = score_file(files, how, mapping, given, load_model, snapshot_every, destinations)
    destinations.show(summary)
