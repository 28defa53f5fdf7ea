"""Upgrades a stored Gleam from version 1, whose structs were lists tagged by their class."""

from typing import Any

Plain = dict[str, Any]

# Version 1 let one odd time stop its clock, which this many later values then set back.
_MOST_ON_TIME = 1000
_STATE = "settings count revision tick history schedule model"
_HISTORY = "dimensions flushed pending summary panes weight squares"
_SCHEDULE = "values ticks outliers backoff learnt passes"
# For each old tag, the new one and the fields in their old order.
_TAGGED = {
    "Clusters": ("clusters", "table resolution"),
    "Cells": ("cells", "weights means scatters resolutions extent"),
    "Projected": ("projected", "axes inner"),
    "Seeded": ("seeded", "base seeds max_regions"),
    "Sample": ("sample", "points keys weight threshold"),
    "ClusterKernels": ("cluster kernels", "table"),
    "Model": ("univariate", "size extent bounds floor warp kernels regions boxes epanechnikov"),
    "JointModel": (
        "joint",
        "size extent bounds origin units warps weights centres shapes regions epanechnikov "
        "projection",
    ),
}
_UNTAGGED = {
    "axes": "components singular_values mean variance weight",
    "floor": "weight centre scale",
    "warp": "family origin scale",
    "projection": "mean axes",
}


def upgrade(old: list[Any]) -> Plain:
    state = _named(_STATE, old)
    history = _named(_HISTORY, state["history"])
    history["summary"] = _part(history["summary"])
    history["panes"] = [_part(pane) for pane in history["panes"]]
    schedule = _named(_SCHEDULE, state["schedule"])
    clock = {"tick": state.pop("tick"), "on_time": min(state["count"], _MOST_ON_TIME)}
    model = _part(state["model"])
    return state | {"clock": clock, "history": history, "schedule": schedule, "model": model}


def _part(old: list[Any] | None) -> Plain | None:
    if old is None:
        return None
    old_tag, *values = old
    tag, fields = _TAGGED[old_tag]
    part = _named(fields, values)
    for name, value in part.items():
        if name in ("inner", "base"):
            part[name] = _part(value)
        elif name == "warps":
            part[name] = [_named(_UNTAGGED["warp"], warp) for warp in value]
        elif name in _UNTAGGED and value is not None:
            part[name] = _named(_UNTAGGED[name], value)
    return {"type": tag, **part}


def _named(fields: str, values: list[Any]) -> Plain:
    return dict(zip(fields.split(), values, strict=True))
