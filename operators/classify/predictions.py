"""A classifier's results as messages."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densiflow.estimators.fusion.results import Label, Replay, Status
from densiflow.operators.output import Output
from densiflow.schemas.classify_job import Features
from densiflow.schemas.classify_messages import ClassShare, Health
from densiflow.schemas.feature_block import FeatureBlock
from densiflow.schemas.messages import Event, Prediction, Weighted


def add_labels(
    output: Output,
    rows: FeatureBlock,
    labels: Sequence[Label | None],
    probabilities: NDArray[np.float64],
    classes: list[Label],
    known_classes: NDArray[np.int64],
) -> None:
    """A row lists only the classes that were known when it came, whatever block it came in."""
    shares = [
        list(map(ClassShare, classes, row[:known]))
        for row, known in zip(probabilities.tolist(), known_classes.tolist(), strict=True)
    ]
    confidences = probabilities.max(axis=1, initial=0).tolist()
    messages = map(Prediction, *_about(rows), labels, confidences, shares, repeat("ok"))
    output.extend("predictions", rows.key_list(), messages)


def add_warming_up(output: Output, rows: FeatureBlock) -> None:
    messages = [
        Prediction(record, stream, time, None, None, None, "warming_up")
        for record, stream, time in zip(*_about(rows), strict=True)
    ]
    output.extend("predictions", rows.key_list(), messages)


def add_events(output: Output, rows: FeatureBlock, earlier_rows: int, result: Replay) -> None:
    for event in sorted(result.events + result.statuses, key=lambda event: event.row):
        row = rows[event.row : event.row + 1]
        (record,), (stream,), (time,) = _about(row)
        message = Event(record, stream, time, earlier_rows + event.row + 1, event.kind)
        if isinstance(event, Status):
            message.health = health(event)
            output.effective_sample_size = event.effective_sample_size
        else:
            message.evidence, message.features = event.evidence, event.features
            output.counts["retrains" if event.kind == "retrain" else "drift_events"] += 1
        output.add("events", row.key_list()[0], message)


def health(status: Status) -> Health:
    return Health(
        effective_sample_size=status.effective_sample_size,
        source_accuracy=status.source_accuracy,
        recall=[ClassShare(label, recall) for label, recall in status.recall],
        estimated_target_accuracy=status.estimated_target_accuracy,
        features=status.features,
        weight_histogram=status.weight_histogram,
    )


def add_weighted(
    output: Output, rows: FeatureBlock, weights: NDArray[np.float64], features: Features
) -> None:
    names = features.names
    numbers = rows.numbers.astype(object)
    numbers[np.isnan(rows.numbers)] = None
    cells = np.hstack([numbers, rows.categories]).tolist()
    named = [dict(zip(names, row, strict=True)) for row in cells]
    messages = map(Weighted, *_about(rows), rows.labels.tolist(), weights.tolist(), named)
    output.extend("weighted", rows.key_list(), messages)


def _about(rows: FeatureBlock) -> tuple[list[Any], list[Any], list[Any]]:
    return rows.ids.tolist(), rows.streams.tolist(), rows.time_list()
