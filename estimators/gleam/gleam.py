"""GLEAM: the density of a stream, from local regions over a bounded summary."""

import copy
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from densiflow.estimators.gleam import parts
from densiflow.estimators.gleam.density.density import Density
from densiflow.estimators.gleam.history import TICKS
from densiflow.estimators.gleam.inputs import as_times, as_values, within
from densiflow.estimators.gleam.numerics import Floats
from densiflow.estimators.gleam.parts import AnyDensity
from densiflow.estimators.gleam.schedule import YOUNG, Schedule, warm_up
from densiflow.estimators.gleam.scores import Region, Scores, warming_up
from densiflow.estimators.gleam.settings import MAX_MAGNITUDE, Base, GleamSettings
from densiflow.estimators.gleam.state import GLEAM, State

# Queries reuse a fit until the values that it lacks are about this share of those remembered.
QUERY_LAG = 0.04
# The most draws from which refused outliers are replaced, per fit.
MOST_DRAWS = 2**17
# What the Python objects of an estimator take, besides their arrays.
OBJECT_BYTES = 1500


class Gleam:
    """A probability density that learns from a stream, in bounded memory.

    Takes the fields of `GleamSettings` as keywords. With none it remembers everything. Learning
    costs nanoseconds a value; the first query after it costs a fit of a few milliseconds.
    p-values are calibrated for independent values, and run low on trends and level shifts.

    >>> import numpy as np
    >>> g = Gleam()
    >>> g.learn_many(np.random.default_rng(0).normal([20, 50], 1, (5000, 2)).ravel())
    >>> g.modes().round()
    array([20., 50.])
    >>> bool(g.p_value(35.0) < 0.001)
    True
    """

    __slots__ = ("_queried", "_scoring", "_state")
    _state: State
    # Both densities are rebuilt from the state when needed. The second has the version it fits.
    _scoring: AnyDensity | None
    _queried: tuple[tuple[int, int], AnyDensity | None]

    def __init__(self, **settings: Any) -> None:
        if unknown := settings.keys() - set(GleamSettings.__struct_fields__):
            known = ", ".join(GleamSettings.__struct_fields__)
            raise TypeError(f"unknown setting {min(unknown)!r}; the settings are {known}")
        self._adopt(State(GleamSettings(**settings)))

    @classmethod
    def paper(cls, base: Base = "cluster", **settings: Any) -> "Gleam":
        """GLEAM as published (ACM TKDD 9(1), 2014), over the given base estimator."""
        return cls(estimator="paper", base=base, **settings)

    @classmethod
    def from_settings(cls, settings: GleamSettings) -> "Gleam":
        return cls.from_state(State(settings))

    @classmethod
    def from_state(cls, state: State) -> "Gleam":
        """Takes the state over. It is for estimators that store a Gleam within their own."""
        return cls.__new__(cls)._adopt(state)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Gleam":
        return cls.from_state(GLEAM.unpack(data))

    def to_bytes(self) -> bytes:
        return GLEAM.pack(self._state)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"<Gleam ({self.settings.estimator}) of {self.count:,} values>"

    @property
    def state(self) -> State:
        return self._state

    @property
    def settings(self) -> GleamSettings:
        return self._state.settings

    @property
    def count(self) -> int:
        """The number of values seen, whether or not they are still remembered."""
        return self._state.count

    @property
    def dimensions(self) -> int:
        """The number of dimensions of the values, or 0 before the first."""
        return self._state.history.dimensions

    @property
    def revision(self) -> int:
        """Changes whenever the state does by more than a value added to the pending ones."""
        return self._state.revision

    @property
    def nbytes(self) -> int:
        """An estimate of the memory held."""
        held = (self._state.history, self._state.model, self._scoring, self._queried[1])
        return OBJECT_BYTES + sum(part.nbytes for part in held if part is not None)

    def retune(self, settings: GleamSettings) -> None:
        """Adopts new settings, which must agree with the old ones on all that are `fixed()`."""
        if settings != self.settings:
            _check_same(self.settings, settings, "cannot change under saved state")
            self._state.settings = settings
            self._state.revision += 1

    def learn_one(self, value: ArrayLike, time: float | None = None) -> None:
        """Learns a number, or one row of several dimensions."""
        if not isinstance(value, float) and np.ndim(value) and self.dimensions == 1:
            raise ValueError(f"the value must be one number, not {value!r}")
        self.learn_many([value], None if time is None else [time])  # type: ignore[arg-type]

    def learn_many(self, x: ArrayLike, times: ArrayLike | None = None) -> None:
        """Learns values of shape (n,) or (n, d). Forgetting by event time needs `times`."""
        state = self._state
        values = as_values(x, state.history.dimensions)
        if (
            state.settings.bounds
            and not (possible := within(values, parts.limits(state.settings))).all()
        ):
            index = int(possible.argmin())
            raise ValueError(f"value {index} is {values[index]}, outside the declared bounds")
        if not state.settings.learn_outliers:
            self.score_then_learn(values, times)
            return
        ticks, start = self._begin(values, times), 0
        while start < len(values):
            run = values[start : start + self._advance(ticks, start)]
            self._learn(run, len(run))
            start += len(run)

    def score_then_learn(self, x: ArrayLike, times: ArrayLike | None = None) -> Scores:
        """Scores each value against earlier ones, then learns it.

        The result does not depend on how a stream is cut into calls. A value outside the declared
        bounds has a density and a p-value of 0, and is not learnt.
        """
        values = as_values(x, self._state.history.dimensions)
        ticks, start, runs = self._begin(values, times), 0, []
        while start < len(values):
            runs.append(self._score_run(values[start : start + self._advance(ticks, start)]))
            start += len(runs[-1].outlier)
        if len(runs) == 1:
            return runs[0]
        return Scores(*map(np.concatenate, zip(*runs, strict=True))) if runs else warming_up(values)

    def refit(self) -> AnyDensity | None:
        """Reviews the scoring density now, with a full fit if it needs one, and returns it."""
        self._state.history.flush(self.settings)
        self._state.revision += 1
        self._review(full=True)
        return self.scoring_density

    @property
    def scoring_density(self) -> AnyDensity | None:
        """The density that the latest score came from, or None while warming up. Never refits."""
        if self._scoring is None and self._state.model is not None:
            self._scoring = parts.density_of(self._state.model)
        return self._scoring

    @property
    def density(self) -> AnyDensity:
        """A full fit of what is remembered, which answers the queries below.

        So that learning and asking in turn stays cheap, it takes in new values only at round
        counts: it has all of the first 50, and never lacks more than the latest 4%.
        """
        state = self._state
        history, waiting = state.history, state.history.waiting
        lacking = (history.flushed + waiting) % _round_step(QUERY_LAG * (history.weight + waiting))
        version = (state.revision, max(waiting - lacking, 0))
        cached, density = self._queried
        if density is None or cached != version:
            summary, inflation = history.recall(state.settings, version[1])
            density = parts.density_of(parts.fit(summary, inflation, state.settings, quick=False))
            self._queried = version, density
        return density

    def pdf(self, x: ArrayLike) -> Floats:
        return self.density.pdf(x)

    def logpdf(self, x: ArrayLike) -> Floats:
        return self.density.logpdf(x)

    def cdf(self, x: ArrayLike) -> Floats:
        return self._univariate("cdf").cdf(x)

    def quantile(self, q: ArrayLike) -> Floats:
        return self._univariate("quantile").quantile(q)

    def p_value(self, x: ArrayLike) -> Floats:
        """The mass of all points no denser than `x`: small means an outlier."""
        return self.density.p_value(x)

    def sample(self, n: int, seed: int | np.random.Generator | None = None) -> Floats:
        return self.density.sample(n, seed)

    def modes(self) -> Floats:
        return self.density.modes()

    def regions(self, dimension: int = 0) -> list[Region]:
        """The weight, centre, radius and bandwidth of each local region along one dimension."""
        return self.density.marginal(dimension).regions()

    def merge(self, other: "Gleam") -> "Gleam":
        """A new estimator of both streams, with this one's settings. Neither is changed."""
        _check_same(self.settings, other.settings, "differs, so these estimators cannot merge")
        if self.dimensions and other.dimensions and self.dimensions != other.dimensions:
            raise ValueError(f"cannot merge {self.dimensions} dimensions with {other.dimensions}")
        settings, count = self.settings, self.count + other.count
        tick = max(self._state.tick, other._state.tick)
        histories = []
        for state in (self._state, other._state):
            history = copy.copy(state.history)
            history.flush(settings)
            if _tick_seconds(settings) and -math.inf < state.tick < tick:
                history.age(settings, int(tick - state.tick))
            histories.append(history)
        if length := settings.window or settings.half_life:
            tick = float((count - 1) * TICKS // length)
        merged = State(settings, count, tick=tick, history=histories[0].merged(histories[1]))
        return self.from_state(merged)

    def _adopt(self, state: State) -> "Gleam":
        self._state, self._scoring, self._queried = state, None, ((0, 0), None)
        return self

    def _univariate(self, query: str) -> Density:
        if self.dimensions > 1:
            raise ValueError(f"{query} needs one dimension: use density.marginal(j).{query}")
        return self.density.marginal(0)

    def _begin(self, values: Floats, times: ArrayLike | None) -> Floats | None:
        """The tick of each value, when forgetting by time. A late value counts as current."""
        state, ticks = self._state, None
        if seconds := _tick_seconds(state.settings):
            ticks = np.maximum.accumulate(as_times(times, len(values)) // seconds)
        if not state.history.dimensions and len(values):
            state.history.dimensions = values.size // len(values)
        return ticks

    def _advance(self, ticks: Floats | None, start: int) -> int:
        """Forgets up to the next value. Returns how many values come before a tick or a flush."""
        state = self._state
        settings = state.settings
        if ticks is not None:
            tick = max(float(ticks[start]), state.tick)
            left = int(ticks.searchsorted(tick, "right")) - start
        elif length := settings.window or settings.half_life:
            tick = state.count * TICKS // length
            left = -(-(tick + 1) * length // TICKS) - state.count
        else:
            return state.history.room(settings)
        if tick > state.tick:
            if state.tick > -math.inf:
                passed = int(min(tick - state.tick, 1e6))
                state.history.age(settings, passed)
                state.schedule.ticks = max(state.schedule.ticks - passed, 0)
                state.revision += 1
            state.tick = float(tick)
        return min(left, state.history.room(settings))

    def _learn(self, values: Floats, seen: int) -> None:
        state = self._state
        state.count += seen
        state.schedule.values -= seen
        state.schedule.learnt += len(values)
        state.history.pending += values.data
        if state.history.room(state.settings) == 0:
            state.history.flush(state.settings)
            state.revision += 1

    def _score_run(self, values: Floats) -> Scores:
        """Scores and learns the first of `values`, up to where the next review is due."""
        state = self._state
        settings, schedule = state.settings, state.schedule
        if schedule.due:
            self._review()
        values = values[: schedule.values]
        density = self.scoring_density
        scores = density.score(values, settings.outlier_rate) if density else warming_up(values)
        learnt = values
        if flagged := int(np.count_nonzero(scores.outlier)):
            if not settings.learn_outliers:
                learnt = values[~scores.outlier]
            elif flagged < schedule.outliers:
                schedule.outliers -= flagged
            else:
                stop = np.flatnonzero(scores.outlier)[schedule.outliers - 1] + 1
                scores = Scores(*(field[:stop] for field in scores))  # type: ignore[arg-type]
                learnt, schedule.outliers = values[:stop], 0
        if settings.bounds:
            learnt = learnt[within(learnt, parts.limits(settings))]
        self._learn(learnt, len(scores.outlier))
        return scores

    def _restore_tails(self, density: AnyDensity) -> None:
        """Learns the outliers that the model itself expects, in place of those it refused.

        Otherwise each fit would lack the last one's tails, and ever more values would be flagged.
        """
        state, rate = self._state, self.settings.outlier_rate
        count = min(int(state.schedule.learnt / (1 - rate)), MOST_DRAWS)
        draws = np.clip(density.sample(count, state.count), -MAX_MAGNITUDE, MAX_MAGNITUDE)
        state.history.pending += draws[density.p_value(draws) < rate].tobytes()
        state.history.flush(self.settings)

    def _review(self, full: bool = False) -> None:
        """Replaces the scoring model unless it still fits, and plans the next review."""
        state, density = self._state, self.scoring_density
        settings, history = state.settings, state.history
        if density and not settings.learn_outliers:
            self._restore_tails(density)
        weight = history.weight + history.waiting
        if (missing := warm_up(settings) - weight) > 0:
            state.model = self._scoring = None
            state.schedule = Schedule(values=math.ceil(missing), ticks=1)
        else:
            summary, inflation = history.recall(settings, history.waiting)
            if not (passed := state.schedule.may_keep(density, summary, inflation)):
                state.model = parts.fit(
                    summary, inflation, settings, quick=weight < YOUNG and not full
                )
                self._scoring = None
            state.schedule.restart(weight, settings, passed)
        state.revision += density is not None or state.model is not None


def _tick_seconds(settings: GleamSettings) -> float:
    return (settings.window_seconds or settings.half_life_seconds or 0.0) / TICKS


def _round_step(most: float) -> int:
    """The largest of 1, 2, 5, 10, 20, 50... that is at most `most`."""
    if most < 2:
        return 1
    power: int = 10 ** int(math.log10(most))
    return power * (5 if most >= 5 * power else 2 if most >= 2 * power else 1)


def _check_same(old: GleamSettings, new: GleamSettings, problem: str) -> None:
    for name, value in old.fixed().items():
        if (other := getattr(new, name)) != value:
            raise ValueError(f"{name} {problem}: {value!r} and {other!r}")
