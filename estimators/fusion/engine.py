"""The loop that every variant shares: answer rows, fill the windows, test for drift, retrain.

Everything happens at counts of the stream's own rows, so no result depends on how they are batched.
"""

import copy
import time
from typing import Any

import numpy as np

from densiflow.estimators.fusion.arrays import Flags, Floats, Ints, one_thread
from densiflow.estimators.fusion.context import (
    RUN_ROWS,
    TARGET_HISTORY,
    Answers,
    Finding,
    TrainingSet,
)
from densiflow.estimators.fusion.inputs.labels import UNLABELED
from densiflow.estimators.fusion.inputs.space import Space
from densiflow.estimators.fusion.inputs.window import Window
from densiflow.estimators.fusion.ratio.kliep import effective_size
from densiflow.estimators.fusion.results import Event, Label, Replay, Status
from densiflow.estimators.fusion.state import State, array_bytes
from densiflow.estimators.fusion.status import CONFIDENCE_ROWS, measure

# The first model comes with this many source rows, or with any after this many rows in all.
_FIRST_SOURCE_ROWS = 50
_FIRST_ROWS = 500
# Past this many names, those of categories that have left the windows are dropped.
_NAMES_PER_FEATURE = 8000


def rows_until_first_model(is_source: Flags, count: int, labeled: int) -> int | None:
    source_rows = labeled + np.cumsum(is_source)
    rows = count + 1 + np.arange(len(is_source))
    enough = (source_rows >= _FIRST_SOURCE_ROWS) | ((source_rows > 0) & (rows >= _FIRST_ROWS))
    return int(enough.argmax()) + 1 if enough.any() else None


class Engine:
    """Runs checked rows through the parts that its state names."""

    def __init__(self, state: State, learner: Any = None) -> None:
        self.state = state
        self.retrain_seconds = 0.0
        self._learner = learner
        # Answered rows join the windows only when those are read, so that a lone row is cheap.
        self._unsettled: list[Window] = []

    @property
    def ready(self) -> bool:
        return self.state.context.trained_at > 0

    @property
    def nbytes(self) -> int:
        return array_bytes([self.state, self._unsettled]) + 150 * len(self.state.category_names)

    def replay(
        self,
        values: Floats,
        labels: Ints,
        times: Floats | None,
        classes: list[Label],
        category_names: dict[int, str],
    ) -> Replay:
        state, context = self.state, self.state.context
        state.classes = classes
        state.category_names.update(category_names)
        is_source = labels != UNLABELED
        times = self._bounded_times(times, is_source)
        known = np.maximum.accumulate(np.maximum(labels + 1, context.classes))
        probabilities = np.zeros((len(values), len(classes)))
        predicted, weights = np.empty(len(values), np.int64), np.empty(len(values))
        events: list[Event] = []
        statuses: list[Status] = []
        start = 0
        while start < len(values):
            context.classes = int(known[start])
            stop, check = self._next_stop(values, is_source, known, start)
            run = slice(start, stop)
            # Copies, since views would keep the whole of a large batch alive.
            said, weights[run] = self._take(
                values[run].copy(), labels[run].copy(), times[run].copy()
            )
            probabilities[run, : context.classes], predicted[run], _ = said
            if not self.ready:
                probabilities[run] = np.nan
            if check:
                events += [Event(stop - 1, *finding) for finding in self._check()]
            if context.count % context.settings.status_every == 0:
                statuses.append(self.status(stop - 1))
            start = stop
        if len(state.category_names) > _NAMES_PER_FEATURE * len(context.columns.categorical):
            self.settled()
        is_target = ~is_source
        return Replay(
            [None if k == UNLABELED else classes[k] for k in predicted[is_target].tolist()],
            probabilities.compress(is_target, axis=0),
            list(classes),
            known[is_target],
            weights[is_source],
            events,
            statuses,
        )

    def predict(self, values: Floats) -> Floats:
        context = self.state.context
        if not context.classes or not len(values):
            return np.empty((len(values), context.classes))
        if not self.ready:
            trial = Engine(copy.deepcopy(self.settled()), self._learner)
            trial._train()
            return trial.predict(values)
        runs = (values[s : s + RUN_ROWS] for s in range(0, len(values), RUN_ROWS))
        return np.concatenate([self.state.ensemble.predict(run, context) for run in runs])

    def weights(self, values: Floats) -> Floats:
        ratio = self.state.ratio
        if ratio is None or not self.state.context.settings.weighting or not len(values):
            return np.ones(len(values))
        starts = range(0, len(values), RUN_ROWS)
        return np.concatenate([ratio.weights(values[s : s + RUN_ROWS]) for s in starts])

    def status(self, row: int) -> Status:
        self._settle()
        state = self.state
        weights = self.weights(state.context.source.values)
        with one_thread():
            return measure(
                row, state.context, weights, state.confidences, state.classes, state.category_names
            )

    def settled(self) -> State:
        """The state with every row in its window, and the names of only the categories there."""
        self._settle()
        state, context = self.state, self.state.context
        if state.category_names:
            held = [
                window.values[:, context.numeric :] for window in (context.source, context.target)
            ]
            codes = np.unique(np.concatenate(held))
            names = state.category_names
            state.category_names = {int(c): names[int(c)] for c in codes[~np.isnan(codes)]}
        return state

    def _bounded_times(self, times: Floats | None, is_source: Flags) -> Floats:
        """No source row counts as later than the last target row before it.

        Without times, a source row is as new as any, and a target row sets no bound.
        """
        state = self.state
        if times is None:
            state.bound = np.inf
            return np.where(is_source, state.latest, np.inf)
        last_target = np.maximum.accumulate(np.where(is_source, -1, np.arange(len(times))))
        bounds = np.where(last_target >= 0, times[last_target], state.bound)
        bounded = np.minimum(times, bounds)
        if len(times):
            state.bound, state.latest = float(bounds[-1]), float(bounded.max(initial=state.latest))
        return bounded

    def _next_stop(
        self, values: Floats, is_source: Flags, known: Ints, start: int
    ) -> tuple[int, bool]:
        """Where the run from `start` ends, and whether a check follows it."""
        context = self.state.context
        every = context.settings.status_every
        most = min(every - context.count % every, RUN_ROWS - context.count % RUN_ROWS)
        # A run also ends before a new class, so that its rows' probabilities have one width.
        stop = min(start + most, int(known.searchsorted(context.classes, side="right")))
        run = slice(start, stop)
        if self.ready:
            rows = self.state.trigger.rows_until_check(values[run], is_source[run], context)
        else:
            rows = rows_until_first_model(is_source[run], context.count, context.new_source)
        return (stop, False) if rows is None else (start + rows, True)

    def _take(self, values: Floats, labels: Ints, times: Floats) -> tuple[Answers, Floats]:
        """Answer and remember one run. Also gives its weights, which are 1 on target rows."""
        context, rows = self.state.context, len(values)
        weights = np.empty(rows)
        weights.fill(1)
        if len(labeled := (labels != UNLABELED).nonzero()[0]):
            weights[labeled] = self.weights(values[labeled])
        if self.ready:
            said = self.state.ensemble.answer(values, labels, times, weights, context)
        else:
            said = Answers(
                np.zeros((rows, context.classes)), np.full(rows, UNLABELED), np.zeros(rows)
            )
        arrivals = np.arange(context.count, context.count + rows)
        self._unsettled.append(
            Window(values, labels, times, arrivals, said.predicted, said.confidences)
        )
        context.count += rows
        context.new_source += len(labeled)
        if context.count % RUN_ROWS == 0:
            self._settle()
            self.state.trigger.trim(context)
        return said, weights

    def _settle(self) -> None:
        if not self._unsettled:
            return
        state, context = self.state, self.state.context
        rows = Window.join(self._unsettled)
        self._unsettled = []
        source, target = rows[rows.labels != UNLABELED], rows[rows.labels == UNLABELED]
        if len(source):
            context.source = Window.join([context.source, source])
        kept = max(context.settings.target_rows, TARGET_HISTORY)
        context.target = Window.join([context.target.last(kept - len(target)), target])
        answered = target.confidences[target.predicted != UNLABELED].astype(np.float32)
        state.confidences = np.concatenate([state.confidences, answered])[-CONFIDENCE_ROWS:]

    def _check(self) -> list[Finding]:
        self._settle()
        if not self.ready:
            return [self._train()]
        verdict = self.state.trigger.check(self.state.context)
        if verdict.forget:
            self.state.ensemble.forget()
        return [*verdict.findings, self._train()] if verdict.retrain else verdict.findings

    def _train(self) -> Finding:
        started = time.perf_counter()
        state, context = self.state, self.state.context
        source, target = state.trigger.training_rows(context)
        space = Space.of_windows(source, target, context.numeric)
        with one_thread():
            state.ratio = state.trigger.fit_ratio(space, source.values, target.values, context)
            weights = self.weights(source.values)
            state.ensemble.train(TrainingSet(space, source, weights), context, self._learner)
        context.trained_at, context.new_source = context.count, 0
        self.retrain_seconds += time.perf_counter() - started
        evidence = {
            "source_rows": float(len(source)),
            "target_rows": float(len(target)),
            "effective_sample_size": effective_size(weights),
        }
        return Finding("retrain", evidence, [])
