"""What each part of the default earns: the same runs with that part taken out."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import product
from unittest.mock import patch

import numpy as np
from sklearn.metrics import average_precision_score

from benchmarks.fusion import streams
from benchmarks.fusion.measure import BIASES, Options, accuracy, heading, row, run
from densiflow.estimators.fusion.drift import alarms
from densiflow.estimators.fusion.inputs import averages, window
from densiflow.estimators.fusion.voters.long_memory import LongMemory
from densiflow.estimators.fusion.voters.metric import Metric
from densiflow.estimators.fusion.voters.stack import Stack, Voter


def _silence(voter: Voter) -> AbstractContextManager:
    """The voter gives every class the same score, which moves no probability."""
    combine = Stack.combine

    def without(self, scores, *rest):
        scores[voter] = 0
        return combine(self, scores, *rest)

    return patch.object(Stack, "combine", without)


def _fixed_trust() -> AbstractContextManager:
    combine = Stack.combine
    return patch.object(Stack, "combine", lambda *args: combine(*args[:3], 0 * args[3], args[4]))


_WITHOUT: dict[str, Callable[[], AbstractContextManager]] = {
    "nothing": nullcontext,
    "the long memory": partial(patch.object, LongMemory, "learn", lambda *_: None),
    "the leaves' latest labels": partial(_silence, Voter.LATEST_LEAVES),
    "the leaves as grown": partial(_silence, Voter.GROWN_LEAVES),
    "neighbours": partial(_silence, Voter.NEIGHBOURS),
    "label propagation": partial(_silence, Voter.PROPAGATION),
    "logistic regression": partial(_silence, Voter.LOGISTIC),
    "the learned metric": partial(patch.object, Metric, "learn", lambda *_: None),
    "residuals": partial(patch.object, averages, "_LEAST_GAIN", 2.0),
    "the learned trust": _fixed_trust,
    "class reserves": partial(patch.object, window, "_RESERVED_SHARE", 0.0),
    "dropping outdated rows": partial(patch.object, alarms, "older_rows_mislead", lambda *_: False),
}


def ablation(options: Options) -> None:
    """One split seed. The real column needs --data."""
    real = [
        streams.split(options.load(n), b, 0)
        for n, b in product(options.present(streams.REAL), BIASES)
    ]
    flipped = streams.relabeled(streams.gaussians(2, seed=0, rows=11_000), 8000)
    groups = {
        "real suite": real,
        "SynRBF@0.003, hard": [streams.split(options.load("SynRBF@0.003"), "hard", 0)],
        "parabola, 50 features": [streams.parabola(50, seed=0)],
        "labels flipped": [flipped],
    }
    rare = streams.rare(streams.clusters(0), 1, oversampling=1, seed=0)
    heading("Ablation", "without", *groups, "rare class, precision x 100")
    for part, removed in _WITHOUT.items():
        with removed():
            scores = [[accuracy(s, run(s).labels) for s in group] for group in groups.values()]
            replay = run(rare)
        said = replay.probabilities[rare.scored, replay.classes.index(1)]
        means = [float(np.mean(group)) if group else "" for group in scores]
        row(part, *means, 100 * float(average_precision_score(rare.truth, said)))
