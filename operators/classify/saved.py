"""The classifiers in a `--save-model` file."""

from collections.abc import Iterator

import msgspec

from densiflow.estimators.fusion.fusion import Fusion
from densiflow.estimators.fusion.settings import FusionSettings
from densiflow.operators.classify.classifiers import Classifiers
from densiflow.operators.state.saved_models import Saved
from densiflow.schemas.classify_job import Features


def saved_estimators(saved: Saved) -> Iterator[tuple[str, Fusion]]:
    settings = msgspec.convert(saved.settings, FusionSettings)
    features = Features(numeric=saved.columns["numeric"], categorical=saved.columns["categorical"])
    return Classifiers(settings, features, cache_bytes=0).estimators(saved.shard({}))
