"""`densiflow classify`: opens the files, settles the features, and saves what the run leaves."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from densiflow.cli.compiling import announce_compilation
from densiflow.cli.options import Given, settings
from densiflow.cli.work.classify_run import Run
from densiflow.cli.work.destinations import Destinations
from densiflow.cli.work.features import Choices, Found, check_label, find_features
from densiflow.cli.work.summary import Summary
from densiflow.estimators.fusion.settings import FusionSettings
from densiflow.operators.state import saved_models
from densiflow.operators.state.saved_models import Saved
from densiflow.operators.worker import tune_collector
from densiflow.schemas.errors import UserError
from densiflow.schemas.mapping import Mapping
from densiflow.tables.blocks import BlockReader
from densiflow.tables.formats import open_table
from densiflow.tables.reading import Reading
from densiflow.tables.spelling import Spelling
from densiflow.tables.table import Table


@dataclass(frozen=True)
class Request:
    source: Path | None
    target: Path
    mapping: Mapping
    """The label, key, time and id."""
    choices: Choices
    model: Given
    load_model: Path | None
    compare: bool


def classify_files(request: Request, reading: Reading, destinations: Destinations) -> Summary:
    saved = saved_models.load(request.load_model, "classify")
    model = settings(FusionSettings, saved.settings | request.model)
    label = request.mapping.label or next(iter(saved.columns.get("label", [])), None)
    if not (request.load_model or (request.source and label)):
        raise UserError("Give --source FILE and --label COL, or --load-model FILE.")
    mapping = replace(request.mapping, label=label)
    with ExitStack() as stack:
        stack.enter_context(saved_models.opening(request.load_model))

        def opened(path: Path) -> Spelling:
            return Spelling(stack.enter_context(open_table(path, reading, mapping.paths)))

        source = opened(request.source) if request.source else None
        target = opened(request.target)
        found = _features(request, saved, mapping, source, target.table)
        features = found.features((source or target).table)
        mapping = replace(mapping, numeric=features.numeric, categorical=features.categorical)
        run = Run(saved, model, features, mapping, source, target, destinations)
        if request.compare and run.truth and model.weighting and not request.load_model:
            run.add_unweighted()
        announce_compilation()
        tune_collector()
        if mapping.time:
            run.in_time_order()
        else:
            run.from_sample()
    summary = run.finish(found)
    if "model" in destinations.paths:
        columns = structs.asdict(features) | {"label": [str(label)]}
        destinations.write_model(saved_models.pack("classify", model, columns, run.main.shard))
    destinations.write_report(summary)
    return summary


def _features(
    request: Request, saved: Saved, mapping: Mapping, source: Spelling | None, target: Table
) -> Found:
    if request.load_model:
        if request.choices != Choices():
            raise UserError("Saved models keep their features: choose none with --load-model.")
        return Found(saved.columns["numeric"], saved.columns["categorical"])
    assert source is not None
    reader = BlockReader(source, mapping)
    check_label(source, str(reader.mapping.label))
    return find_features(source, request.choices, reader.roles(), target)
