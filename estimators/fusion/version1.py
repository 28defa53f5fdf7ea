"""Upgrades a classifier saved in format 1. It answers as it did, until its next training."""

from typing import Any

import numpy as np

from densiflow.estimators.fusion.reasons import typical_row
from densiflow.estimators.stored import as_array

_TAGS = {"AlarmTrigger": "alarms", "ScoreTrigger": "score", "Blend": "blend", "Vote": "vote"}
# The trust in each voter that format 2 adds starts here. Each is silent until it is trained.
_NEW_TRUST = (1.0, 0.0, 0.0, 0.0)


def upgrade(saved: dict[str, Any]) -> dict[str, Any]:
    state = saved["state"]
    if state is None:
        return saved
    context = state["context"] = state.pop("memory")
    context["category_names"] = state.pop("category_names")
    for window in context["source"], context["target"]:
        window["confidences"] = _as_both(window["confidences"])
    for part in state["trigger"], state["ensemble"]:
        part["type"] = _TAGS[part["type"]]
    if state["ensemble"]["type"] == "blend":
        _upgrade_blend(state["ensemble"])
    values, whole = as_array(context["source"]["values"]), np.empty(0, np.int64)
    numeric = len(context["columns"]["numeric"])
    state["typical"] = typical_row(values, numeric) if len(values) else np.zeros(values.shape[1])
    state["confidences"] = _as_both(state["confidences"])
    state["decisions"] = {"mix": {"basis": "source", "source": np.empty(0), "target": np.empty(0)}}
    none = {"probabilities": np.empty((0, 0), np.float32), "labels": whole, "arrivals": whole}
    state["source_outcomes"] = state["target_outcomes"] = none
    return saved


def _as_both(confidences: Any) -> Any:
    """Format 1 kept the support alone. It stands in for the probability."""
    return as_array(confidences)[:, None].repeat(2, axis=1)


def _upgrade_blend(blend: dict[str, Any]) -> None:
    trust, loss = as_array(blend["stack"]["trust"]), as_array(blend["stack"]["loss"])
    blend["stack"] = {
        "trust": np.r_[trust, _NEW_TRUST],
        "curvature": np.pad(loss[:, :-1], (0, len(_NEW_TRUST))),
        "slopes": np.pad(loss[:, -1], (0, len(_NEW_TRUST))),
    }
    notes = blend.pop("notes")
    blend["residual_log"] = {"arrivals": notes["arrivals"], "residuals": notes["departures"]}
    blend["forests"], blend["forests_owed"] = blend.pop("groves"), blend.pop("grove_owed")
    if voters := blend["voters"]:
        averages = voters["averages"] = voters.pop("levels")
        averages["means"] = averages.pop("levels")
        voters["propagation"] = voters.pop("chain")
        voters["logistic"]["scale"] = voters["logistic"].pop("reach")
