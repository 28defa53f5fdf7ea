"""The target's mix of classes, found without its labels, and the correction for it.

If the source over-samples a class and is otherwise fair, each class's probability is off by one
factor. If it favours some features instead, the probabilities are right and a correction would
spoil them. So one is made only when reweighting the classes makes the two streams look alike.
"""

from functools import reduce
from typing import Annotated

import numpy as np
from msgspec import Struct

from densiflow.estimators.fusion.arrays import Floats
from densiflow.estimators.fusion.context import Context
from densiflow.estimators.fusion.inputs.space import Space
from densiflow.estimators.fusion.outcomes import Outcomes
from densiflow.estimators.fusion.results import MixBasis
from densiflow.estimators.stored import Shape, require

_FEWEST_ROWS = 100
# The streams' mean probabilities must be this many standard errors apart.
_LEAST_DEVIATIONS = 3.5
# A smaller change of odds is within the estimate's own error.
_LEAST_FACTOR = 1.5
# The chance that streams which differ only in their mix are taken to differ in a feature.
_FALSE_REFUSALS = 0.01
# A correction in force is kept until the evidence against it is this many times what bars one.
_HYSTERESIS = 2.0
_STEPS = 12
_LEAST_SHARE = 1e-5


class ClassMix(Struct, frozen=True):
    basis: MixBasis
    source: Annotated[Floats, Shape("classes")]
    target: Annotated[Floats, Shape("classes")]
    factors: Annotated[Floats, Shape("classes")] | None = None
    """What each class's probability is multiplied by."""

    @classmethod
    def unknown(cls) -> "ClassMix":
        return cls("source", np.empty(0), np.empty(0))

    def correct(self, probabilities: Floats) -> Floats:
        if self.factors is None:
            return probabilities
        later_classes = np.ones(probabilities.shape[1] - len(self.factors))
        return _scaled(probabilities, np.concatenate([self.factors, later_classes]))

    def check_stored(self) -> None:
        require(self.factors is None or (self.factors > 0).all(), "a class has no factor")


def fit_mix(
    earlier: ClassMix,
    shares: Floats,
    source: Outcomes,
    target: Outcomes,
    positive: int | None,
    context: Context,
) -> ClassMix:
    """`shares` are the source's."""
    settings = context.settings
    on_target = target.probabilities.astype(np.float64)
    if settings.positive_rate is not None and positive is not None and len(shares) > 1:
        return _given(shares, on_target, positive, settings.positive_rate)
    plain = _mean(on_target) if len(target) else shares
    estimates = settings.class_mix == "estimate" and settings.estimator == "default"
    if not estimates or len(shares) < 2 or min(len(source), len(target)) < _FEWEST_ROWS:
        return ClassMix("source", shares, plain)
    # Rows of the same period had the same models, but a rare class needs many.
    source = source[min(int(source.arrivals.searchsorted(target.arrivals[0])), len(source) // 2) :]
    on_source = source.probabilities.astype(np.float64)
    slack = _HYSTERESIS if earlier.basis == "estimated" else 1.0
    if _deviations(on_source, on_target) < _LEAST_DEVIATIONS / slack:
        return ClassMix("source", shares, plain)
    mix, factors = _match(on_source, source, on_target)
    if factors.max() / factors.min() < _LEAST_FACTOR ** (1 / slack):
        return ClassMix("source", shares, plain)
    if _misfit(mix, context) > slack:
        return ClassMix("unsettled", shares, plain)
    return ClassMix("estimated", shares, mix, factors)


def _scaled(probabilities: Floats, factors: Floats) -> Floats:
    scaled = probabilities * factors
    # Class by class, which is quick for few classes and rounds a row alike in any batch.
    return np.asarray(scaled / reduce(np.add, scaled.T)[:, None])


def _mean(probabilities: Floats) -> Floats:
    return np.asarray(np.full(len(probabilities), 1 / len(probabilities)) @ probabilities)


def _given(shares: Floats, on_target: Floats, positive: int, rate: float) -> ClassMix:
    """The factor under which the target's mean probability is the known rate."""
    factors, mix = np.ones(len(shares)), shares
    factors[positive] = _odds(rate) / _odds(shares[positive])
    if len(on_target) >= _FEWEST_ROWS:
        for _ in range(_STEPS):
            mix = _mean(_scaled(on_target, factors))
            factors[positive] *= np.clip(_odds(rate) / _odds(mix[positive]), 0.25, 4)
    others = np.where(np.arange(len(mix)) == positive, 0, mix + _LEAST_SHARE)
    mix = others * (1 - rate) / others.sum()
    mix[positive] = rate
    return ClassMix("given", shares, mix, factors)


def _odds(share: float) -> float:
    return (share + 1e-12) / (1 - share + 1e-12)


def _deviations(on_source: Floats, on_target: Floats) -> float:
    """The largest gap between the streams' mean probabilities of a class, in standard errors."""
    pooled = np.concatenate([on_source, on_target])
    variance = np.maximum(_mean(pooled * pooled) - _mean(pooled) ** 2, 1e-12)
    errors = np.sqrt(variance * (1 / len(on_source) + 1 / len(on_target)))
    return float((np.abs(_mean(on_target) - _mean(on_source)) / errors).max())


def _match(on_source: Floats, source: Outcomes, on_target: Floats) -> tuple[Floats, Floats]:
    """The target's mix, and the factors that make it the mean probability.

    The mix is the one under which the source's rows, predicted before they were learned, have
    the target's mean probabilities. Unlike EM, that holds however poorly they are calibrated.
    """
    members = (source.labels[:, None] == np.arange(on_source.shape[1])).astype(np.float64)
    sizes = members.sum(axis=0)
    factors, mix = np.ones(len(sizes)), (sizes + 0.5) / (sizes + 0.5).sum()
    for _ in range(_STEPS):
        # A class with few rows is drawn toward being always recognized.
        confusion = members.T @ _scaled(on_source, factors) + np.eye(len(sizes))
        confusion /= (sizes + 1)[:, None]
        seen = _mean(_scaled(on_target, factors)) + _LEAST_SHARE
        solved = np.linalg.lstsq(confusion.T, seen, rcond=1e-3)[0]
        # No class is put at under half a row of the target.
        solved = np.maximum(solved, np.maximum(mix / 4, 0.5 / len(on_target)))
        mix = solved / solved.sum()
        factors *= np.clip(mix / seen, 0.25, 4)
    return mix, factors / (factors @ mix)


def _misfit(mix: Floats, context: Context) -> float:
    """How far the windows differ once the source has this mix; 1 is the most that chance gives."""
    source, target = context.source, context.target
    space = Space.of_windows(source, target, context.numeric)
    pooled = space.points(np.concatenate([source.values, target.values]))
    weights = (mix / np.maximum(np.bincount(source.labels, minlength=len(mix)), 1))[source.labels]
    contrast = np.r_[weights / weights.sum(), np.full(len(target), -1 / len(target))]
    contrast = contrast.astype(np.float32)
    worst = 0.0
    # The gap in the mean, then in the mean absolute deviation.
    for _ in range(2):
        pooled -= np.abs(contrast) / 2 @ pooled
        variance = np.abs(contrast) / 2 @ (pooled * pooled) * (contrast @ contrast) + 1e-12
        worst = max(worst, float(((contrast @ pooled) ** 2 / variance).max(initial=0)))
        pooled = np.abs(pooled)
    return worst / (2 * float(np.log(2 * max(len(space), 1) / _FALSE_REFUSALS)))
