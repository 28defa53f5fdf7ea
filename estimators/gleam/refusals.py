"""Which outliers are left unlearnt, when `learn_outliers` is false.

A model that never learns what it flags can never correct itself: one fitted on a quiet half hour
would flag the rest of every day. So it learns them all the same where the fault is plainly its own.
"""

import math

import msgspec
import numpy as np

from densiflow.estimators.gleam.density.model import Model
from densiflow.estimators.gleam.history import TICKS
from densiflow.estimators.gleam.numerics import Floats, Mask
from densiflow.estimators.gleam.parts import AnyModel
from densiflow.estimators.gleam.rows import WEIGHT
from densiflow.estimators.gleam.scores import BETWEEN, Scores

# A model that has refused this share of what it remembers, besides twice its rate, has missed part
# of the stream. It then learns every value, for long enough to see whole days.
TOO_MANY_REFUSED, LEARNING_SPELL = 0.25, 16_000
# Outliers within this share of the range beyond the data are near misses. After this many, besides
# twice the rate, the model's edge is too tight, and they are learnt until the next review.
NEAR, TOO_MANY_NEAR = 0.2, 4
# A rare count looks like a fault until it has been seen. So counts learn every value until one as
# common as the rate would have come this often, or up to this many values.
RARE_SIGHTINGS, LONGEST_YOUTH = 2, 2000


class Refusals(msgspec.Struct):
    refused: int = 0
    """They fade with the ticks of forgetting."""
    most_refused: int = 2**62
    learns_all_until: int = 0
    """A count of values."""
    near_misses: int = 0
    """Since the last review."""
    learns_near: bool = False

    @property
    def left(self) -> int:
        """How many more outliers start a spell of learning."""
        return max(self.most_refused - self.refused, 1)

    def refuse(self, values: Floats, scores: Scores, model: AnyModel | None, count: int) -> Mask:
        """Which of these values to leave unlearnt. The last is number `count`."""
        self.refused += int(np.count_nonzero(scores.outlier))
        if self.refused >= self.most_refused:
            self.refused, self.learns_all_until = 0, count + LEARNING_SPELL
        if not isinstance(model, Model):
            return scores.outlier
        lowest, highest = model.extent
        margin = NEAR * (highest - lowest)
        near = scores.outlier & (scores.side != BETWEEN)
        near &= (values >= lowest - margin) & (values <= highest + margin)
        self.near_misses += int(np.count_nonzero(near))
        return scores.outlier & ~near if self.learns_near else scores.outlier

    def review(self, model: AnyModel | None, weight: float, learnt: int, rate: float) -> None:
        """`learnt` counts the values since the last review."""
        self.most_refused = math.ceil((TOO_MANY_REFUSED + 2 * rate) * weight)
        self.learns_near = self.near_misses > TOO_MANY_NEAR + 2 * rate * learnt
        self.near_misses = 0
        if isinstance(model, Model) and model.boxes[WEIGHT].sum() > 0.5:
            youth = int(min(RARE_SIGHTINGS / rate, LONGEST_YOUTH))
            self.learns_all_until = max(self.learns_all_until, youth)

    def age(self, ticks: int) -> None:
        self.refused = int(self.refused * 0.5 ** (ticks / TICKS))
