"""`densiflow classify`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from densiflow.cli.arguments import (
    FORMATS,
    Categorical,
    DeadLetters,
    Id,
    Ignore,
    LoadModel,
    Numeric,
    Only,
    Out,
    Report,
    SaveModel,
    Time,
    column_option,
    file_option,
)
from densiflow.cli.options import Given, settings, with_options
from densiflow.estimators.fusion.settings import FusionSettings
from densiflow.schemas.label_options import LabelOptions
from densiflow.tables.reading import Reading


@with_options(by_id=LabelOptions, model=FusionSettings, reading=Reading)
def classify(
    *,
    source: Annotated[list[Path] | None, file_option(f"The labeled rows: {FORMATS}")] = None,
    target: Annotated[list[Path], file_option("The rows to label. Repeat it for several files.")],
    labels: Annotated[
        list[Path] | None, file_option("Late labels for target rows: an id, a label and a time.")
    ] = None,
    label: Annotated[
        str | None, column_option("The class. A target's only measures accuracy.")
    ] = None,
    key: Annotated[
        list[str] | None, column_option("One classifier for each value of this. Repeatable.")
    ] = None,
    time: Time = None,
    id_column: Id = None,
    feature: Only = None,
    numeric: Numeric = None,
    categorical: Categorical = None,
    ignore: Ignore = None,
    out: Out = None,
    report: Report = None,
    events: Annotated[Path | None, file_option("Drift, retraining and status events.")] = None,
    weighted: Annotated[Path | None, file_option("The source rows with their weights.")] = None,
    dead_letters: DeadLetters = None,
    save_model: SaveModel = None,
    load_model: LoadModel = None,
    compare: Annotated[
        bool, Option(help="If the target has labels, run an unweighted model too.")
    ] = True,
    by_id: Given,
    model: Given,
    reading: Given,
) -> None:
    """Label a target file from a labeled source that may be biased, or from late labels."""
    from densiflow.cli.work.classify_files import Request, classify_files
    from densiflow.cli.work.destinations import Destinations
    from densiflow.cli.work.features import Choices
    from densiflow.schemas.mapping import Mapping

    mapping = Mapping(label=label, key=key, time=time, id=id_column)
    choices = Choices(feature or [], numeric or [], categorical or [], ignore or [])
    source, labels = source or [], labels or []
    request = Request(source, target, labels, mapping, by_id, choices, model, load_model, compare)
    messages = {
        "predictions": out,
        "events": events,
        "weighted": weighted,
        "dead_letters": dead_letters,
    }
    inputs = [*source, *target, *labels, load_model]
    with Destinations(messages, report, save_model, inputs) as destinations:
        summary = classify_files(request, settings(Reading, reading), destinations)
    destinations.show(summary)
