"""A stream of several dimensions: each is a lane, and joint densities score them together."""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from densiflow.estimators.gleam.gleam import Gleam
from densiflow.estimators.gleam.inputs import within
from densiflow.estimators.gleam.numerics import SMALLEST_DENSITY, Floats, Indices
from densiflow.estimators.gleam.parts import limits
from densiflow.estimators.gleam.schedule import warm_up
from densiflow.estimators.gleam.scores import Scores, warming_up
from densiflow.estimators.gleam.settings import MAX_COMPONENTS, GleamSettings
from densiflow.estimators.monitor.results import Alert, MonitorScores
from densiflow.estimators.monitor.settings import AlertSettings, MonitorSettings
from densiflow.estimators.monitor.steps.clock import MINUTE
from densiflow.estimators.monitor.steps.expecting import ADVANTAGE_RATE, LEAST_ADVANTAGE
from densiflow.estimators.monitor.steps.learning import REFUSED_SHARE
from densiflow.estimators.monitor.steps.records import Records

# The densities are reviewed after this many values, or once there are as many again.
REVIEW_EVERY = 256
# Dimensions that disagree add -log(p) less this to the evidence, which healthy values wear down.
USUAL_SURPRISE = 4.0
# The evidence stops at this many times its threshold, so that an incident closes soon after.
MOST_EVIDENCE = 2.0
FARTHEST_ERROR = 1e6


class Course(msgspec.Struct):
    """What a joint stream carries from one value to the next, besides its lanes and densities."""

    count: int = 0
    next_review: int = 0
    advantage: float = 0.0
    # The dimensions that are counters.
    counters: list[int] = []
    # The densities start afresh at the next review, for a new normal or a new counter.
    accepted: bool = False
    # That the dimensions disagree: its sum, its first value's count and time, and if it is enough.
    evidence: float = 0.0
    since_count: int = 0
    since_time: float = math.nan
    disagree: bool = False
    # The lanes whose incidents are open, and the stream's own alert, whose `row` is a count.
    open_lanes: int = 0
    incidents: int = 0
    opened: Alert | None = None


class Block(NamedTuple):
    """A call's input, its lanes' scores and alerts by index, and the result being filled in."""

    values: Floats
    times: Floats
    lanes: Records
    lane_alerts: dict[int, list[Alert]]
    result: MonitorScores


class Joint:
    """Without forecasts, in any number of dimensions, this scores exactly as its `Gleam` does."""

    def __init__(
        self, values: Gleam, errors: Gleam | None = None, course: Course | None = None
    ) -> None:
        self.values, self.errors, self.course = values, errors, course or Course()
        self.counted_bytes = 0

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + (self.errors.nbytes if self.errors else 0)

    def take(self, settings: MonitorSettings, row: int, block: Block, own: Indices) -> None:
        """Fills in the result at this stream's indexes."""
        if not settings.forecasts:
            self.values.retune(settings.model)
            scores = self.values.score_then_learn(
                block.values[own], np.nan_to_num(block.times[own])
            )
            _put(block.result, own, scores)
            for index in own.tolist() if block.values.ndim > 1 else ():
                self._merge_alerts(row, block, index, None)
            return
        course, counters = self.course, ~np.isnan(block.result.rate[own])
        switches = np.flatnonzero((counters[1:] != counters[:-1]).any(axis=1)) + 1
        for run in np.split(own, switches):
            counting = np.flatnonzero(~np.isnan(block.result.rate[run[0]])).tolist()
            if counting != course.counters:
                course.counters, course.accepted, course.next_review = counting, True, course.count
            while len(run):
                if course.count >= course.next_review:
                    self._review(settings.model)
                room = course.next_review - course.count
                self._take_run(settings, row, block, run[:room])
                run = run[room:]

    def _review(self, model: GleamSettings) -> None:
        """The densities change only here, so that it does not matter where blocks are cut."""
        if self.course.accepted:
            self.values, self.errors, self.course.accepted = Gleam.from_settings(model), None, False
        for gleam in (self.values, self.errors):
            if gleam and gleam.count and gleam.state.schedule.due:
                gleam.refit()
        wanted = warm_up(model) - self.values.count
        longest = min(REVIEW_EVERY, (model.window or model.half_life or 4 * REVIEW_EVERY) // 4)
        self.course.next_review += wanted if wanted > 0 else min(self.values.count, longest)

    def _take_run(self, settings: MonitorSettings, row: int, block: Block, run: Indices) -> None:
        model, lanes, course = settings.model, block.lanes[run], self.course
        seen = np.where(np.isnan(lanes["rate"]), block.values[run], lanes["rate"])
        errors = np.clip(lanes["error"], -FARTHEST_ERROR, FARTHEST_ERROR)
        plain, by_error = _score(self.values, seen, model), _score(self.errors, errors, model)
        gains = _in_units(by_error, lanes, plain)
        gains[~within(block.values[run], limits(model))] = math.nan
        withheld, chosen = lanes["withheld"].any(axis=1), np.zeros(len(run), bool)
        warm = course.count + np.arange(len(run)) >= warm_up(model)
        refused = 0.0 if model.learn_outliers else REFUSED_SHARE * model.outlier_rate
        for k, (index, gain) in enumerate(zip(run.tolist(), gains.tolist(), strict=True)):
            if not math.isnan(gain):
                chosen[k] = withheld[k] or course.advantage >= LEAST_ADVANTAGE
                if not (withheld[k] or course.disagree):
                    course.advantage += ADVANTAGE_RATE * (gain - course.advantage)
            p_value = (by_error if chosen[k] else plain).p_value[k]
            judged = 1.0 if withheld[k] or course.accepted else p_value
            self._merge_alerts(
                row, block, index, self._weigh(settings.alerts, block, index, judged)
            )
            withheld[k] |= course.disagree or p_value < refused
        _put(block.result, run, plain)
        _put(block.result, run[chosen], Scores(*(column[chosen] for column in by_error)))
        times = np.nan_to_num(block.times[run])
        model = msgspec.structs.replace(model, learn_outliers=True)
        self.values.retune(model)
        self.values.learn_many(seen[~withheld], times[~withheld])
        if model.components is None and seen.shape[1] <= MAX_COMPONENTS and warm.any():
            model = msgspec.structs.replace(model, bounds=None)
            self.errors = self.errors or Gleam.from_settings(model)
            self.errors.retune(model)
            self.errors.learn_many(errors[warm & ~withheld], times[warm & ~withheld])

    def _weigh(
        self, settings: AlertSettings, block: Block, index: int, p_value: float
    ) -> float | None:
        """Adds to the evidence that the dimensions disagree. Returns any alert's severity."""
        course, time = self.course, float(block.times[index])
        threshold = math.log(10 * settings.false_alarm_every)
        if not course.evidence:
            course.since_count, course.since_time = course.count, time
        surprise = 0.0 if math.isnan(p_value) else -math.log(max(p_value, SMALLEST_DENSITY))
        # No single value is enough: a wild one is for the lanes to judge.
        added = min(surprise - USUAL_SURPRISE, threshold / 3)
        course.evidence = min(max(course.evidence + added, 0.0), MOST_EVIDENCE * threshold)
        course.disagree = course.evidence > (0.0 if course.disagree else threshold)
        if not course.disagree:
            return None
        lasted = time - course.since_time
        lasted = MINUTE * (course.count - course.since_count) if math.isnan(lasted) else lasted
        if lasted >= settings.accept_after_seconds:
            course.evidence, course.disagree, course.accepted = 0.0, False, True
            return None
        lane = block.lanes[index, block.result.dimension[index]]
        offset = lane["error"] * lane["spread"]
        wanted = settings.side in ("both", "high" if offset > 0 else "low")
        merits = wanted and lasted >= settings.min_seconds and abs(offset) >= settings.min_size
        return max(course.evidence / threshold, 1.0) if merits else None

    def _merge_alerts(self, row: int, block: Block, index: int, severity: float | None) -> None:
        """The stream's incident is open while any lane's is, or its dimensions disagree."""
        course, result = self.course, block.result
        course.count += 1
        raised = block.lane_alerts.get(index, ())
        if not (raised or course.opened or severity):
            return
        course.open_lanes += sum(1 if alert.state == "open" else -1 for alert in raised)
        worst = max(raised, key=lambda alert: alert.severity, default=None)
        time = None if math.isnan(block.times[index]) else float(block.times[index])
        if course.opened is None:
            course.incidents += 1
            alert = msgspec.structs.replace(
                worst or self._disagreement(block, index, severity or 1.0),
                row=index,
                stream=row,
                time=time,
                incident=course.incidents,
                **_sighting(block, index, worst),
            )
            course.opened = msgspec.structs.replace(alert, row=course.count)
            result.alerts.append(alert)
            return
        if worst and worst.severity > course.opened.severity:
            course.opened = msgspec.structs.replace(course.opened, severity=worst.severity)
        if not (course.open_lanes or course.disagree):
            opened, course.opened = course.opened, None
            ending = worst.ending if worst else "new_normal" if course.accepted else "recovered"
            length = opened.length + course.count - opened.row
            result.alerts.append(
                msgspec.structs.replace(
                    opened,
                    row=index,
                    stream=row,
                    time=time,
                    state="closed",
                    length=length,
                    ending=ending,
                    quantiles=(),
                )
            )

    def _disagreement(self, block: Block, index: int, severity: float) -> Alert:
        course, dimension = self.course, int(block.result.dimension[index])
        return Alert(
            row=index,
            stream=0,
            time=None,
            state="open",
            kind="departure",
            incident=0,
            started=None if math.isnan(course.since_time) else course.since_time,
            length=course.count - course.since_count,
            severity=severity,
            side="high" if block.lanes["error"][index, dimension] > 0 else "low",
            dimension=dimension,
        )


def _sighting(block: Block, index: int, of_lane: Alert | None) -> dict[str, list[float]]:
    """All dimensions of a value, with what a lane's alert says of its own."""
    lanes = block.lanes[index]
    seen = np.where(np.isnan(lanes["rate"]), block.values[index], lanes["rate"])
    fields = {"value": seen.tolist()} | {
        name: lanes[name].tolist() for name in ("expected", "low", "high")
    }
    if of_lane and of_lane.dimension is not None:
        for name, point in fields.items():
            point[of_lane.dimension] = getattr(of_lane, name)
    return fields


def _in_units(by_error: Scores, lanes: Records, plain: Scores) -> Floats:
    """Turns scores of errors into those of values. Returns their bounded gains over `plain`."""
    by_error.mode[:] = lanes["expected"] + lanes["spread"] * by_error.mode
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        log_density = np.log(by_error.density) - np.log(lanes["spread"]).sum(axis=1)
        by_error.density[:] = np.clip(np.exp(log_density), SMALLEST_DENSITY, 1 / SMALLEST_DENSITY)
        gains: Floats = 2 * np.tanh((log_density - np.log(plain.density)) / 2)
    return gains


def _score(gleam: Gleam | None, points: Floats, model: GleamSettings) -> Scores:
    density = gleam.scoring_density if gleam else None
    return density.score(points, model.outlier_rate) if density else warming_up(points)


def _put(result: MonitorScores, indexes: Indices, scores: Scores) -> None:
    for name, part in zip(Scores._fields, scores, strict=True):
        getattr(result, name)[indexes] = part
