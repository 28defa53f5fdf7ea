"""`densiflow classify`: opens the files, settles the features, and saves what the run leaves."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import pyarrow as pa
from msgspec import structs

from densiflow.cli.compiling import announce_compilation
from densiflow.cli.options import Given, settings
from densiflow.cli.work.classify_run import Run, Sides
from densiflow.cli.work.classify_side import Side
from densiflow.cli.work.destinations import Destinations
from densiflow.cli.work.features import Choices, Found, check_label, find_features
from densiflow.cli.work.summary import Summary
from densiflow.estimators.fusion.results import Label
from densiflow.estimators.fusion.settings import FusionSettings
from densiflow.operators.classify.ledger import Rules
from densiflow.operators.state import saved_models
from densiflow.operators.state.saved_models import Saved
from densiflow.operators.worker import tune_collector
from densiflow.schemas.errors import UserError
from densiflow.schemas.label_options import LabelOptions
from densiflow.schemas.mapping import Mapping
from densiflow.tables.blocks import BlockReader
from densiflow.tables.formats import open_table
from densiflow.tables.reading import Reading
from densiflow.tables.table import Table

# Only one can be set, so one that is given replaces that of a loaded model.
_DECISION_RULES = {"threshold", "miss_cost", "review_share"}


@dataclass(frozen=True)
class Request:
    source: list[Path]
    target: list[Path]
    labels: list[Path]
    mapping: Mapping
    """The label, key, time and id."""
    by_id: Given
    choices: Choices
    model: Given
    load_model: Path | None
    compare: bool


def classify_files(request: Request, reading: Reading, destinations: Destinations) -> Summary:
    saved = saved_models.load(request.load_model, "classify")
    replaced = dict.fromkeys(_DECISION_RULES if _DECISION_RULES & request.model.keys() else ())
    model = settings(FusionSettings, saved.settings | replaced | request.model)
    by_id = settings(LabelOptions, request.by_id)
    label = request.mapping.label or next(iter(saved.columns.get("label", [])), None)
    mapping = replace(request.mapping, label=label)
    _check_options(request, mapping)
    with ExitStack() as stack:
        stack.enter_context(saved_models.opening(request.load_model))

        def opened(paths: list[Path], columns: Mapping) -> Table:
            return stack.enter_context(open_table(paths, reading, columns.paths))

        source = opened(request.source, mapping) if request.source else None
        target = opened(request.target, mapping)
        labels = rules = None
        if request.labels:
            columns = replace(mapping, time=by_id.label_time or mapping.time)
            labels = _labels(opened(request.labels, columns), columns)
            otherwise = _typed(by_id.otherwise, labels)
            rules = Rules(by_id.within_days, otherwise, bool(labels.reader.mapping.keys))
        found = _features(request, saved, mapping, source, target)
        features = found.features(source or target)
        mapping = replace(mapping, numeric=features.numeric, categorical=features.categorical)
        sides = Sides(
            Side("Source", source, mapping) if source else None,
            Side("Target", target, replace(mapping, label=None), target.find(str(label))),
            labels,
        )
        run = Run(saved, model, features, sides, rules, destinations)
        if request.compare and sides.target.truth and model.weighting and not request.load_model:
            run.add_unweighted()
        announce_compilation()
        tune_collector()
        if mapping.time:
            run.in_time_order()
        else:
            run.at_once()
        summary = run.finish(found)
    if "model" in destinations.paths:
        names = structs.asdict(features) | {"label": [str(label)]}
        left = Saved("classify", msgspec.to_builtins(model), names)
        destinations.write_model(left.packed(run.main.shard))
    destinations.write_report(summary)
    return summary


def _check_options(request: Request, mapping: Mapping) -> None:
    if not (request.load_model or ((request.source or request.labels) and mapping.label)):
        raise UserError(
            "Give --source FILE or --labels FILE with --label COL, or --load-model FILE."
        )
    if request.labels and not (mapping.id and mapping.time):
        raise UserError(
            "--labels needs --id COL, which joins a label to its row, and --time COL, which says "
            "what was known when."
        )
    if request.by_id and not request.labels:
        raise UserError(f"--{next(iter(request.by_id)).replace('_', '-')} needs --labels FILE.")


def _labels(table: Table, mapping: Mapping) -> Side:
    """A label names its pair only if the file has every column of the key."""
    keys = mapping.keys if all(map(table.find, mapping.keys)) else []
    time = str(mapping.time)
    if not (table.find(time) or all(map(table.find, time.split("+")))):
        raise UserError(
            f"{table.name} has no column {time!r}. Name the one that says when each label became "
            "known, with --label-time COL."
        )
    side = Side("Labels", table, replace(mapping, key=keys))
    check_label(table, str(side.reader.mapping.label))
    return side


def _typed(otherwise: str | None, labels: Side) -> Label | None:
    """As the file's own labels are: text, whole numbers or booleans."""
    kind = labels.reader.arrow_type(labels.reader.mapping.label)
    if otherwise is None or kind == pa.string():
        return otherwise
    wanted, words = (bool, "true or false") if kind == pa.bool_() else (int, "whole numbers")
    try:
        return msgspec.convert(otherwise, wanted, strict=False)
    except msgspec.ValidationError:
        raise UserError(
            f"--otherwise cannot be {otherwise!r}: the labels in {labels.table.name} are {words}."
        ) from None


def _features(
    request: Request, saved: Saved, mapping: Mapping, source: Table | None, target: Table
) -> Found:
    if request.load_model:
        if request.choices != Choices():
            raise UserError("Saved models keep their features: choose none with --load-model.")
        return Found(saved.columns["numeric"], saved.columns["categorical"])
    if source is None:
        reader = BlockReader(target, replace(mapping, label=target.find(str(mapping.label))))
        return find_features(target, request.choices, reader.roles())
    reader = BlockReader(source, mapping)
    check_label(source, str(reader.mapping.label))
    return find_features(source, request.choices, reader.roles(), target)
