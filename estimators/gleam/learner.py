"""Takes a stream's values in order: forgets, scores, learns, and reviews the scoring model."""

import copy
import math
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from densiflow.estimators.gleam import parts
from densiflow.estimators.gleam.history import TICKS
from densiflow.estimators.gleam.inputs import as_times, within
from densiflow.estimators.gleam.numerics import Floats
from densiflow.estimators.gleam.parts import AnyDensity
from densiflow.estimators.gleam.schedule import YOUNG, Schedule, warm_up
from densiflow.estimators.gleam.scores import Scores, warming_up
from densiflow.estimators.gleam.settings import MAX_MAGNITUDE, GleamSettings
from densiflow.estimators.gleam.state import BeforeJump, State

# The most draws from which refused outliers are replaced, per fit.
MOST_DRAWS = 2**17
# A jump of more ticks than this is more likely a wrong time than a gap.
SUSPECT_TICKS = 8 * TICKS

_as_bytes = struct.Struct("d").pack


class _Stretch(NamedTuple):
    start: int
    stop: int
    forgotten: AnyDensity | None = None
    """The density from before a suspect jump, which still scores the first value."""


class Learner:
    """Its methods take values that `inputs.as_values` has checked."""

    __slots__ = ("_quiet", "scoring", "state")

    def __init__(self, state: State) -> None:
        self.state = state
        # Rebuilt from the state's model when needed.
        self.scoring: AnyDensity | None = None
        # How many more values are sure to bring neither a tick nor a flush.
        self._quiet = 0

    @property
    def scoring_density(self) -> AnyDensity | None:
        if self.scoring is None and self.state.model is not None:
            self.scoring = parts.density_of(self.state.model)
        return self.scoring

    def append(self, value: float) -> bool:
        """Learns one number, unless a tick or a flush is near. Says whether it did."""
        if is_quiet := self._quiet > 0:
            self._add(_as_bytes(value), 1, 1)
        return is_quiet

    def learn(self, values: Floats, times: ArrayLike | None) -> None:
        for start, stop, _ in self._stretches(values, times):
            while start < stop:
                run = values[start : min(stop, start + self._advance())]
                self._learn(run, len(run))
                start += len(run)

    def score_then_learn(self, values: Floats, times: ArrayLike | None) -> Scores:
        runs = []
        if 0 < len(values) <= self._quiet:
            runs.append(self._score_run(values))
            if len(runs[0].outlier) == len(values):
                return runs[0]
            values = values[len(runs[0].outlier) :]
        for start, stop, forgotten in self._stretches(values, times):
            if forgotten:
                first, start = values[start : start + 1], start + 1
                runs.append(self._score_run(first))
                if self.state.model is None:
                    runs[-1] = forgotten.score(first, self.state.settings.outlier_rate)
            while start < stop:
                runs.append(self._score_run(values[start : min(stop, start + self._advance())]))
                start += len(runs[-1].outlier)
        if len(runs) == 1:
            return runs[0]
        return Scores(*map(np.concatenate, zip(*runs, strict=True))) if runs else warming_up(values)

    def refit(self) -> None:
        self.state.history.flush(self.state.settings)
        self.state.revision += 1
        self._review(full=True)

    def _stretches(self, values: Floats, times: ArrayLike | None) -> Iterator[_Stretch]:
        """Cuts the values where event time moves on, and forgets between the stretches."""
        state, count = self.state, len(values)
        seconds = tick_seconds(state.settings)
        ticks = as_times(times, count) // seconds if seconds else None
        if not count:
            return
        state.history.dimensions = values.size // count
        if ticks is None:
            yield _Stretch(0, count)
            return
        passed, undone = state.clock.read(ticks)
        starts = (passed | undone).astype(np.bool_)
        starts[0] = True
        cuts = starts.nonzero()[0].tolist()
        for start, stop in zip(cuts, [*cuts[1:], count], strict=True):
            before, state.before_jump = state.before_jump, None
            if before and undone[start]:
                self._undo_jump(before)
            # Only a jump that the next value may undo needs the state that it leaves.
            if passed[start] > 1 and stop == start + 1:
                state.before_jump = BeforeJump(
                    copy.copy(state.history),
                    copy.copy(state.schedule),
                    copy.copy(state.refusals),
                    state.model,
                    values[start:stop].copy(),
                )
            forgotten = self.scoring_density if passed[start] > SUSPECT_TICKS else None
            if passed[start]:
                self._age(int(passed[start]))
            yield _Stretch(start, stop, forgotten)

    def _undo_jump(self, before: BeforeJump) -> None:
        """Takes the last value again, as if it had come on time."""
        state = self.state
        state.history, state.schedule, state.model = before.history, before.schedule, before.model
        state.refusals = before.refusals
        state.count -= 1
        state.revision += 1
        self.scoring = None
        self._score_run(before.value)

    def _advance(self) -> int:
        """Forgets by count. Returns how many values come before such a tick, or a flush."""
        state = self.state
        settings, clock = state.settings, state.clock
        if length := settings.window or settings.half_life:
            tick = state.count * TICKS // length
            if tick > clock.tick:
                if clock.tick > -math.inf:
                    self._age(int(tick - clock.tick))
                clock.tick = float(tick)
            left = -(-(tick + 1) * length // TICKS) - state.count
            room = min(left, state.history.room(settings))
        else:
            room = state.history.room(settings)
        plain = state.history.dimensions == 1 and not tick_seconds(settings)
        self._quiet = room - 1 if plain else 0
        return room

    def _age(self, ticks: int) -> None:
        state = self.state
        state.history.age(state.settings, ticks)
        state.schedule.ticks = max(state.schedule.ticks - ticks, 0)
        state.refusals.age(ticks)
        state.revision += 1

    def _add(self, data: bytes | memoryview, learnt: int, seen: int) -> None:
        state = self.state
        self._quiet -= seen
        state.count += seen
        state.schedule.values -= seen
        state.schedule.learnt += learnt
        state.history.pending += data

    def _learn(self, values: Floats, seen: int) -> None:
        self._add(values.data, len(values), seen)
        state = self.state
        if self._quiet < 0 and state.history.is_full(state.settings):
            state.history.flush(state.settings)
            state.revision += 1

    def _score_run(self, values: Floats) -> Scores:
        """Scores and learns the first of `values`, up to where the next review is due."""
        state = self.state
        if state.schedule.due:
            self._review()
        settings, schedule = state.settings, state.schedule
        values = values[: schedule.values]
        density = self.scoring_density
        scores = density.score(values, settings.outlier_rate) if density else warming_up(values)
        learnt = values
        if flagged := int(np.count_nonzero(scores.outlier)):
            refusing = self._refuses(state.count)
            allowed = state.refusals.left if refusing else schedule.outliers
            if flagged >= allowed:
                stop = np.flatnonzero(scores.outlier)[allowed - 1] + 1
                scores = Scores(*(field[:stop] for field in scores))  # type: ignore[arg-type]
                learnt, flagged = values[:stop], allowed
            if refusing:
                count = state.count + len(learnt)
                learnt = learnt[~state.refusals.refuse(learnt, scores, state.model, count)]
                if not self._refuses(count):
                    schedule.values = 0
            else:
                schedule.outliers -= flagged
        if settings.bounds:
            learnt = learnt[within(learnt, parts.limits(settings))]
        self._learn(learnt, len(scores.outlier))
        return scores

    def _refuses(self, count: int) -> bool:
        """Whether an outlier that follows `count` values may be left unlearnt."""
        state = self.state
        return not state.settings.learn_outliers and count >= state.refusals.learns_all_until

    def _restore_tails(self, density: AnyDensity) -> None:
        """Learns the outliers that the model itself expects, in place of those it refused.

        Otherwise each fit would lack the last one's tails, and ever more values would be flagged.
        """
        state, rate = self.state, self.state.settings.outlier_rate
        count = min(int(state.schedule.learnt / (1 - rate)), MOST_DRAWS)
        draws = np.clip(density.sample(count, state.count), -MAX_MAGNITUDE, MAX_MAGNITUDE)
        state.history.pending += draws[density.p_value(draws) < rate].tobytes()
        state.history.flush(state.settings)

    def _review(self, full: bool = False) -> None:
        """Replaces the scoring model unless it still fits, and plans the next review."""
        state, density = self.state, self.scoring_density
        settings, history, schedule = state.settings, state.history, state.schedule
        if density and self._refuses(state.count - 1) and not state.refusals.learns_near:
            self._restore_tails(density)
        weight = history.weight + history.waiting
        if (missing := warm_up(settings) - weight) > 0:
            state.model = self.scoring = None
            state.schedule = Schedule(values=math.ceil(missing), ticks=1)
        else:
            summary, inflation = history.recall(settings, history.waiting)
            if not (passed := schedule.may_keep(density, summary, inflation)):
                state.model = parts.fit(summary, inflation, settings, weight < YOUNG and not full)
                self.scoring = None
            if not settings.learn_outliers:
                state.refusals.review(state.model, weight, schedule.learnt, settings.outlier_rate)
            schedule.restart(weight, settings, passed)
            if (spell := state.refusals.learns_all_until - state.count) > 0:
                schedule.values = min(schedule.values, spell)
        state.revision += density is not None or state.model is not None


def tick_seconds(settings: GleamSettings) -> float:
    return (settings.window_seconds or settings.half_life_seconds or 0.0) / TICKS
