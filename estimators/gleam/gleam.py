"""GLEAM: the density of a stream, from local regions over a bounded summary."""

import copy
import math
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from densiflow.estimators.gleam import parts
from densiflow.estimators.gleam.clock import Clock
from densiflow.estimators.gleam.density.density import Density
from densiflow.estimators.gleam.history import TICKS
from densiflow.estimators.gleam.inputs import as_values, within
from densiflow.estimators.gleam.learner import Learner, tick_seconds
from densiflow.estimators.gleam.numerics import Floats
from densiflow.estimators.gleam.parts import AnyDensity
from densiflow.estimators.gleam.scores import Region, Scores
from densiflow.estimators.gleam.settings import MAX_MAGNITUDE, Base, GleamSettings
from densiflow.estimators.gleam.state import GLEAM, State

# Queries reuse a fit until the values that it lacks are about this share of those remembered.
QUERY_LAG = 0.04
# What the Python objects of an estimator take, besides their arrays.
OBJECT_BYTES = 1500


class _Queried(NamedTuple):
    """The density that answers queries, and the state that it is right for."""

    density: AnyDensity | None
    revision: int
    pending: int
    """How many of the pending values it has."""
    stale_at: int
    """The count before which no value can change that."""


_NOT_QUERIED = _Queried(None, -1, 0, 0)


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

    __slots__ = ("_learner", "_queried", "_state")
    _learner: Learner
    _queried: _Queried
    _state: State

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
        state, before = self._state, self._state.before_jump
        held = (
            state.history,
            before.history if before else None,
            state.model,
            self._learner.scoring,
            self._queried.density,
        )
        return OBJECT_BYTES + sum(part.nbytes for part in held if part is not None)

    def retune(self, settings: GleamSettings) -> None:
        """Adopts new settings, which must agree with the old ones on all that are `fixed()`."""
        if settings != self.settings:
            _check_same(self.settings, settings, "cannot change under saved state")
            self._state.settings = settings
            self._state.revision += 1

    def learn_one(self, value: ArrayLike, time: float | None = None) -> None:
        """Learns a number, or one row of several dimensions."""
        if (
            self._is_plain(value)
            and self._state.settings.learn_outliers
            and self._learner.append(value)
        ):
            return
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
        if state.settings.learn_outliers:
            self._learner.learn(values, times)
        else:
            self._learner.score_then_learn(values, times)

    def score_then_learn(self, x: ArrayLike, times: ArrayLike | None = None) -> Scores:
        """Scores each value against earlier ones, then learns it.

        The result does not depend on how a stream is cut into calls. A value outside the declared
        bounds has a density and a p-value of 0, and is not learnt.
        """
        return self._learner.score_then_learn(as_values(x, self._state.history.dimensions), times)

    def refit(self) -> AnyDensity | None:
        """Reviews the scoring density now, with a full fit if it needs one, and returns it."""
        self._learner.refit()
        return self.scoring_density

    @property
    def scoring_density(self) -> AnyDensity | None:
        """The density that the latest score came from, or None while warming up. Never refits."""
        return self._learner.scoring_density

    @property
    def density(self) -> AnyDensity:
        """A full fit of what is remembered, which answers the queries below.

        So that learning and asking in turn stays cheap, it takes in new values only at round
        counts: it has all of the first 50, and never lacks more than the latest 4%.
        """
        state, queried = self._state, self._queried
        density = queried.density if queried.revision == state.revision else None
        if density and state.count < queried.stale_at:
            return density
        history, waiting = state.history, state.history.waiting
        step, steady = _round_step(history.weight + waiting)
        lacking = (history.flushed + waiting) % step
        pending = max(waiting - lacking, 0)
        if density is None or queried.pending != pending:
            summary, inflation = history.recall(state.settings, pending)
            density = parts.density_of(parts.fit(summary, inflation, state.settings, quick=False))
        stale_at = state.count + min(step - lacking, steady)
        self._queried = _Queried(density, state.revision, pending, stale_at)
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
        tick = max(self._state.clock.tick, other._state.clock.tick)
        histories = []
        for state in (self._state, other._state):
            history = copy.copy(state.history)
            history.flush(settings)
            if tick_seconds(settings) and -math.inf < state.clock.tick < tick:
                history.age(settings, int(tick - state.clock.tick))
            histories.append(history)
        if length := settings.window or settings.half_life:
            tick = float((count - 1) * TICKS // length)
        merged = State(
            settings,
            count,
            clock=Clock(tick, on_time=count),
            history=histories[0].merged(histories[1]),
        )
        return self.from_state(merged)

    def _adopt(self, state: State) -> "Gleam":
        self._state, self._learner, self._queried = state, Learner(state), _NOT_QUERIED
        return self

    def _is_plain(self, value: object) -> TypeGuard[float]:
        """Whether this is one number that needs neither converting nor refusing."""
        low, high = self._state.settings.bounds or (None, None)
        return isinstance(value, float) and (-MAX_MAGNITUDE if low is None else low) <= value <= (
            MAX_MAGNITUDE if high is None else high
        )

    def _univariate(self, query: str) -> Density:
        if self.dimensions > 1:
            raise ValueError(f"{query} needs one dimension: use density.marginal(j).{query}")
        return self.density.marginal(0)


def _round_step(weight: float) -> tuple[int, int]:
    """The largest of 1, 2, 5, 10, 20, 50... within the lag, and for how many values it holds."""
    most = QUERY_LAG * weight
    power: int = 10 ** int(math.log10(max(most, 1)))
    step, larger = (5, 10) if most >= 5 * power else (2, 5) if most >= 2 * power else (1, 2)
    return step * power, int(larger * power / QUERY_LAG - weight) - 1


def _check_same(old: GleamSettings, new: GleamSettings, problem: str) -> None:
    for name, value in old.fixed().items():
        if (other := getattr(new, name)) != value:
            raise ValueError(f"{name} {problem}: {value!r} and {other!r}")
