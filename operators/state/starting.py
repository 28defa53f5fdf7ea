"""The models that a job starts from, as they reach its workers: a file for each shard."""

from pathlib import Path

from msgspec import Struct

from densiflow.estimators.stored import Format

# Where Flink unpacks them, in each worker's working directory.
FOLDER = "densiflow-starting-models"


class StartingModels(Struct):
    saved: dict[str, bytes] = {}
    """Each stream's estimator, from its `to_bytes`."""


STARTING_MODELS = Format("starting models", 1, StartingModels)


def starting_models(key: int) -> dict[str, bytes]:
    """Those of the shard with this Flink key, if the job was given any."""
    if not Path(FOLDER).is_dir():
        return {}
    return STARTING_MODELS.unpack(Path(FOLDER, str(key)).read_bytes()).saved
