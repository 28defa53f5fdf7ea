"""The settings of labels by id that a job file and `densiflow classify` share."""

from typing import Annotated

from msgspec import Meta, Struct

WithinDays = Annotated[
    float, Meta(gt=0, le=3650, description="How long a target record is kept for its label.")
]
DEFAULT_WITHIN_DAYS = 30.0
OTHERWISE = Meta(description="The label of a record that gets none in time.")


class LabelOptions(Struct, frozen=True, kw_only=True):
    """For files, where `otherwise` is text until the labels' own type is known."""

    within_days: WithinDays = DEFAULT_WITHIN_DAYS
    otherwise: Annotated[str | None, OTHERWISE] = None
    label_time: Annotated[
        str | None, Meta(description="The labels' time column, if it is not that of --time.")
    ] = None
