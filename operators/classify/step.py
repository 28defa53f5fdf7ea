"""The classify step: learns from a block's source rows and labels its target rows, in order."""

from collections.abc import Collection

import msgspec
import numpy as np

from densiflow.estimators.fusion.fusion import Fusion
from densiflow.estimators.fusion.results import Replay
from densiflow.estimators.fusion.rows import Rows
from densiflow.estimators.fusion.settings import MAX_CLASSES, FusionSettings
from densiflow.operators.classify import predictions
from densiflow.operators.classify.waiting import WaitingRoom
from densiflow.operators.clock import in_future, now_ms
from densiflow.operators.output import Output
from densiflow.operators.state.models import Models
from densiflow.operators.state.shard import Shard
from densiflow.schemas.block import dead_letter
from densiflow.schemas.classify_job import Features
from densiflow.schemas.feature_block import FEATURE_BLOCK, FeatureBlock

_LENGTH_BYTES = 4


class Classifiers(Models[Fusion]):
    """A journal entry is a block's length in bytes, then the block."""

    def __init__(self, settings: FusionSettings, features: Features, cache_bytes: float) -> None:
        super().__init__(settings, cache_bytes)
        self._features = features

    @staticmethod
    def entry(rows: FeatureBlock) -> bytes:
        unused = np.empty(0, object)
        learned = FeatureBlock(
            unused, unused, rows.times, rows.numbers, categories=rows.categories, labels=rows.labels
        )
        data = FEATURE_BLOCK.pack(learned)
        return len(data).to_bytes(_LENGTH_BYTES, "big") + data

    def _new(self) -> Fusion:
        features = self._features
        return Fusion.from_settings(
            self.settings, numeric=features.numeric, categorical=features.categorical
        )

    def _open(self, saved: bytes, journal: list[bytes]) -> Fusion:
        model = Fusion.from_bytes(saved)
        for page in journal:
            while page:
                end = _LENGTH_BYTES + int.from_bytes(page[:_LENGTH_BYTES], "big")
                _replay(model, FEATURE_BLOCK.unpack(page[_LENGTH_BYTES:end]))
                page = page[end:]
        return model


class ClassifyStep:
    """`outputs` says whether `weighted` is wanted. `source` names the source in dead letters."""

    def __init__(
        self,
        settings: FusionSettings,
        features: Features,
        source: str,
        outputs: Collection[str],
        cache_bytes: float,
    ) -> None:
        self.models = Classifiers(settings, features, cache_bytes)
        self._features = features
        self._source = source
        self._outputs = outputs

    def process(
        self, shard: Shard, waiting: WaitingRoom, block: FeatureBlock, output: Output
    ) -> None:
        """Answers each pair's target rows in order, except those that must wait for a model."""
        new_streams = 0
        for stream, places in block.rows_by_stream().items():
            kept = self.models.take(shard, stream)
            model = kept.model
            new_streams += not kept.saved_bytes
            rows = block if len(places) == len(block) else block[places]
            rows = self._within_class_limit(model, rows, output)
            times = np.where(in_future(rows.times), now_ms(), rows.times)
            learned = msgspec.structs.replace(rows, times=times)
            first = 0 if model.ready else self._warm_up(model, waiting, rows, learned, output)
            if first < len(rows):
                self._label(model, rows[first:], learned[first:], output)
            # Replaying more than the model's own size would cost more than saving it.
            short = kept.journal_bytes + rows.numbers.nbytes < kept.saved_bytes
            entry = self.models.entry(learned) if short else None
            if entry and kept.journal_bytes + len(entry) > kept.saved_bytes:
                entry = None
            self.models.record(shard, kept, entry)
            output.counts.update(records=len(rows))
        shard.count_streams(new_streams)

    def _warm_up(
        self,
        model: Fusion,
        waiting: WaitingRoom,
        rows: FeatureBlock,
        learned: FeatureBlock,
        output: Output,
    ) -> int:
        """Learns up to the first model, which answers the rows that waited. Gives the rows used."""
        used = model.rows_until_ready(rows.is_source) or len(rows)
        if used:
            early = rows[:used]
            self._learn(model, early, learned[:used], output)
            waiting.add(early[~early.is_source], output)
        if model.ready and (held := waiting.take(rows.streams[0])):
            shares = model.predict_proba(_features(held))
            known = np.full(len(held), len(model.classes))
            labels = list(model.predict(_features(held)))
            predictions.add_labels(output, held, labels, shares, model.classes, known)
        return used

    def _label(
        self, model: Fusion, rows: FeatureBlock, learned: FeatureBlock, output: Output
    ) -> None:
        result = self._learn(model, rows, learned, output)
        predictions.add_labels(
            output,
            rows[~rows.is_source],
            result.labels,
            result.probabilities,
            result.classes,
            result.known_classes,
        )

    def _learn(
        self, model: Fusion, rows: FeatureBlock, learned: FeatureBlock, output: Output
    ) -> Replay:
        count, seconds = model.count, model.retrain_seconds
        result = _replay(model, learned)
        output.counts["retrain_microseconds"] += round((model.retrain_seconds - seconds) * 1e6)
        predictions.add_events(output, rows, count, result)
        if "weighted" in self._outputs:
            predictions.add_weighted(output, rows[rows.is_source], result.weights, self._features)
        return result

    def _within_class_limit(
        self, model: Fusion, rows: FeatureBlock, output: Output
    ) -> FeatureBlock:
        classes = {(type(label), label) for label in model.classes}
        refused = []
        for row in np.flatnonzero(rows.is_source).tolist():
            typed = type(rows.labels[row]), rows.labels[row]
            if len(classes) < MAX_CLASSES:
                classes.add(typed)
            elif typed not in classes:
                refused.append(row)
        for row in refused:
            reason = f"the label {rows.labels[row]!r} is past the limit of {MAX_CLASSES} classes"
            key, partition, offset, payload = None, None, rows.ids[row], None
            if rows.places is not None and rows.payloads is not None and rows.keys is not None:
                _, partition, offset = rows.places[row].tolist()
                key, payload = rows.keys[row], rows.payloads[row]
            letter = dead_letter(self._source, partition, offset, reason, payload)
            output.add("dead_letters", key, letter)
        return rows[np.delete(np.arange(len(rows)), refused)] if refused else rows


def _features(rows: FeatureBlock) -> Rows:
    return Rows(rows.numbers, rows.categories)


def _replay(model: Fusion, rows: FeatureBlock) -> Replay:
    seconds = None if np.isnan(rows.times).any() else rows.times / 1000
    return model.replay(_features(rows), rows.labels.tolist(), rows.is_source, seconds)
