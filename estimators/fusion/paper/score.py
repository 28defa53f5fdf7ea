"""The paper's trigger: the ratio model updated online, and its drift score against tau."""

from typing import Annotated

import numpy as np
from msgspec import Struct

from densiflow.estimators.fusion.arrays import Flags, Floats, Singles
from densiflow.estimators.fusion.context import Context, Purpose
from densiflow.estimators.fusion.inputs.space import Space
from densiflow.estimators.fusion.inputs.window import Window
from densiflow.estimators.fusion.kernel import gaussian
from densiflow.estimators.fusion.paper.ratio import fit_published
from densiflow.estimators.fusion.parts import Finding, Verdict
from densiflow.estimators.fusion.ratio.kliep import FEWEST_ROWS, Ratio, shifts
from densiflow.estimators.stored import Shape, require

LEARNING_RATE = 1.0
REGULARIZATION = 0.01
_LEAST_RATIO = 1e-5
# The paper trains on whatever the emptied windows hold; a model needs at least some rows.
_FEWEST_NEW_ROWS = 50


class OnlineRatio(Struct):
    """Equation 1 under the update of equation 4, with its values on both windows kept current.

    Each array is a ring: a new row takes the place of the oldest.
    """

    initial: Ratio
    centres: Annotated[Singles, Shape("centres", "axes")]
    alpha: Annotated[Floats, Shape("centres")]
    source: Annotated[Singles, Shape("rows", "axes")]
    on_source: Annotated[Floats, Shape("rows")]
    on_centres: Annotated[Floats, Shape("centres")]
    initial_on_centres: Annotated[Floats, Shape("centres")]
    new_source: int = 0
    new_target: int = 0

    @classmethod
    def start(cls, ratio: Ratio, source: Floats, target: Floats) -> "OnlineRatio":
        on_centres = ratio.weights(target)
        return cls(
            initial=ratio,
            centres=ratio.space.points(target),
            alpha=ratio.alpha.copy(),
            source=ratio.space.points(source),
            on_source=ratio.weights(source),
            on_centres=on_centres,
            initial_on_centres=on_centres.copy(),
        )

    def add_source(self, point: Singles) -> None:
        oldest = self.new_source % len(self.source)
        self.source[oldest] = point
        self.on_source[oldest] = (self._kernel(self.centres, point) * self.alpha).sum()
        self.new_source += 1
        self._meet_constraint()

    def add_target(self, point: Singles, initial_ratio: float) -> None:
        """Equation 4."""
        oldest = self.new_target % len(self.centres)
        ratio = (self._kernel(self.centres, point) * self.alpha).sum()
        leaving, left = self.centres[oldest].copy(), self.alpha[oldest]
        entering = LEARNING_RATE / max(ratio, _LEAST_RATIO)
        decay = 1 - LEARNING_RATE * REGULARIZATION
        self.centres[oldest] = point
        self.on_centres[oldest] = ratio
        self.initial_on_centres[oldest] = initial_ratio
        self.alpha *= decay
        self.alpha[oldest] = entering
        for points, ratios in (self.source, self.on_source), (self.centres, self.on_centres):
            staying = np.maximum(ratios - left * self._kernel(points, leaving), 0)
            ratios[:] = decay * staying + entering * self._kernel(points, point)
        self.new_target += 1
        self._meet_constraint()

    def score(self) -> float:
        """The paper's S, over the target rows that have come since the windows were emptied."""
        now = np.maximum(self.on_centres[: self.new_target], _LEAST_RATIO)
        before = np.maximum(self.initial_on_centres[: self.new_target], _LEAST_RATIO)
        return float(np.log(now / before).sum())

    def _kernel(self, points: Singles, point: Singles) -> Singles:
        gaps = points - point
        return gaussian(np.einsum("ij,ij->i", gaps, gaps), self.initial.bandwidth)

    def _meet_constraint(self) -> None:
        mean = max(self.on_source.mean(), _LEAST_RATIO)
        self.alpha /= mean
        self.on_source /= mean
        self.on_centres /= mean


class ScoreTrigger(Struct, tag="score"):
    """Retrains on the rows since the last training, once they drift or fill a window."""

    online: OnlineRatio | None = None

    def rows_until_check(self, values: Floats, is_source: Flags, context: Context) -> int | None:
        """Take in rows up to the first at which a retraining is due, and say how many."""
        online, source, target = self.online, context.new_source, context.new_target
        if online:
            points, initial = online.initial.space.points(values), online.initial.weights(values)
        for row, labeled in enumerate(is_source.tolist()):
            source, target = source + labeled, target + (not labeled)
            if online and labeled:
                online.add_source(points[row])
            elif online:
                online.add_target(points[row], initial[row])
            if self._full(source, target, context) or self._drift(source, target, context):
                return row + 1
        return None

    def check(self, context: Context) -> Verdict:
        score = self._drift(context.new_source, context.new_target, context)
        if score is None or self.online is None:
            return Verdict([], retrain=True)
        space = self.online.initial.space
        recent = space.points(context.target.last(context.new_target).values)
        axis = np.argmax(shifts(self.online.initial.centres[:-1].T, recent)) if len(space) else None
        features = [] if axis is None else [context.columns.names[space.features[axis]]]
        evidence = {"score": score, "tau": context.settings.tau}
        return Verdict([Finding("target_shift", evidence, features)], retrain=True)

    def trim(self, context: Context) -> None:
        context.source = context.source.last(context.settings.source_rows)

    def training_rows(self, context: Context, final: bool) -> tuple[Window, Window]:
        """The source and the target window, as if emptied at the last training."""
        settings = context.settings
        # Without a ratio model the last training had no use for the rows, so they stay.
        emptied = self.online and not final
        source = context.new_source if emptied else settings.source_rows
        target = context.new_target if emptied else settings.target_rows
        return (
            context.source.last(min(source, settings.source_rows)),
            context.target.last(min(target, settings.target_rows)),
        )

    def fit_ratio(
        self, space: Space, source: Floats, target: Floats, context: Context
    ) -> Ratio | None:
        self.online = None
        if min(len(source), len(target)) < FEWEST_ROWS:
            return None
        ratio = fit_published(space, source, target, context.random(Purpose.RATIO))
        self.online = OnlineRatio.start(ratio, source, target)
        return ratio

    def check_fits(self, context: Context) -> None:
        if self.online:
            space = self.online.initial.space
            space.check_fits(context.width)
            require(self.online.centres.shape[1] == len(space), "its ratio has other axes")

    def _full(self, source: int, target: int, context: Context) -> bool:
        # Until there is a ratio model, a full target window does not wait for source rows.
        has_source = source >= _FEWEST_NEW_ROWS or self.online is None
        settings = context.settings
        return source >= settings.source_rows or (target >= settings.target_rows and has_source)

    def _drift(self, source: int, target: int, context: Context) -> float | None:
        if self.online is None or min(source, target) < _FEWEST_NEW_ROWS:
            return None
        score = self.online.score()
        return score if score > context.settings.tau else None
