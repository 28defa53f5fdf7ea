"""Learns a whole source at once, for a target of which a sample is at hand."""

import numpy as np

from densiflow.estimators.fusion.arrays import Floats, Ints, one_thread
from densiflow.estimators.fusion.drift.alarms import alarm_level
from densiflow.estimators.fusion.drift.categories import new_categories
from densiflow.estimators.fusion.engine import Engine
from densiflow.estimators.fusion.inputs.labels import UNLABELED
from densiflow.estimators.fusion.inputs.window import Window, fingerprints
from densiflow.estimators.fusion.outcomes import Outcomes
from densiflow.estimators.fusion.parts import Answers
from densiflow.estimators.fusion.ratio.class_mix import ClassMix
from densiflow.estimators.fusion.results import Event
from densiflow.estimators.fusion.settings import TARGET_SAMPLE_ROWS

# A source of up to this many rows is too small to test a model on, so it is fitted only once.
_UNTESTED_ROWS = 100
# The rows that are learned last, after they have helped to estimate the class mix.
_HELD_SHARE = 0.3
_FEWEST_HELD, _MOST_HELD = 100, 15_000


def fit_whole(engine: Engine, values: Floats, labels: Ints, target: Floats) -> list[Event]:
    """The rows come shuffled, and are learned as a stream, so that each first tests the voters."""
    state, context = engine.state, engine.state.context
    engine.settle()
    target = target[shuffled(target)[:TARGET_SAMPLE_ROWS]]
    if len(target):
        context.target = Window.unlabeled(target[-context.target_kept :].copy(), context.count)
        state.target_outcomes = Outcomes.empty()
    mix, held = None, min(int(_HELD_SHARE * len(labels)), _MOST_HELD)
    if not engine.ready and len(labels) <= _UNTESTED_ROWS:
        context.classes = len(state.classes)
        engine.take(values, labels, np.full(len(labels), state.latest))
    elif len(target) and held >= _FEWEST_HELD:
        engine.replay(values[:-held], labels[:-held], None)
        mix = _mix(engine, values[-held:], labels[-held:], target, np.bincount(labels))
        engine.replay(values[-held:], labels[-held:], None)
    else:
        engine.replay(values, labels, None)
    if not context.classes:
        return []
    engine.settle()
    findings = list(new_categories(context, alarm_level(context)).values())
    with one_thread():
        findings.append(engine.train(final=True))
        _survey(engine, target, mix)
    return [finding.at(max(len(labels) - 1, 0)) for finding in findings]


def shuffled(values: Floats) -> Ints:
    """An order that depends only on the rows' values, and in which equal rows do not meet."""
    by_content = np.argsort(fingerprints(values, np.zeros(len(values), np.int64)), kind="stable")
    return by_content[np.random.default_rng(0).permutation(len(values))]


def _mix(engine: Engine, held: Floats, labels: Ints, target: Floats, counts: Ints) -> ClassMix:
    """From what one and the same model makes of both streams. `counts` are the source's."""
    state, known = engine.state, labels < engine.state.context.classes
    engine.settle()
    if not known.any():
        return ClassMix.unknown()
    source = _outcomes(engine.predict(held[known]), labels[known])
    sample = _outcomes(engine.predict(target), np.full(len(target), UNLABELED))
    with one_thread():
        mix = state.decisions.refitted(source, sample, state.classes, state.context).mix
    if mix.basis != "source" or not state.context.settings.estimates_mix:
        return mix
    if len(counts) != len(mix.source) or not counts.all():
        return mix
    # No correction is due, but the last training must not move the mean probabilities either.
    expected = counts * (mix.target + 1e-9) / (source.probabilities.mean(axis=0) + 1e-9)
    return ClassMix(
        "source", counts / counts.sum(), expected / expected.sum(), np.ones(len(counts))
    )


def _survey(engine: Engine, target: Floats, mix: ClassMix | None) -> None:
    """Fit the decisions to the target, and note how sure they are of it."""
    state = engine.state
    if not len(target):
        state.refit_decisions()
        return
    answers = engine.predict(target)
    state.target_outcomes = _outcomes(answers, np.full(len(target), UNLABELED), state.context.count)
    state.refit_decisions(mix)
    probabilities, chosen, _ = engine.say(answers, explained=slice(0))
    state.confidences = state.confidences[:0]
    state.note_confidences(answers.confidences(probabilities, chosen))


def _outcomes(answers: Answers, labels: Ints, arrival: int = 0) -> Outcomes:
    return Outcomes(answers.probabilities.astype(np.float32), labels, np.full(len(labels), arrival))
