"""Data that does not drift, where a batch learner with all the labels is the one to beat."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score

from benchmarks.fusion import streams
from benchmarks.fusion.baselines import cached
from benchmarks.fusion.measure import Options, heading, row
from benchmarks.fusion.streams import Labeled
from densiflow.estimators import Fusion

_LABELS = (2000, 10_000, 60_000)
_TESTED_ROWS = 20_000
_FEWEST_TESTED_ROWS = 3000
_ALL_ROWS = 200_000
_SETS = ("covertype", "electricity", "weather", "shuttle", "insects_abrupt", "kdd")
# One class against the rest: its number, and its share is about 2%.
_RARE_CLASSES = {"covertype": 4}
PEERS = {"boosted trees": HistGradientBoostingClassifier, "extra trees": ExtraTreesClassifier}


class Task(NamedTuple):
    name: str
    rare: bool
    source: Labeled
    target: Labeled

    def score(self, probabilities: np.ndarray) -> float:
        """Average precision for a rare class, and otherwise accuracy; in percent."""
        truth = self.target[1]
        if self.rare:
            return 100 * float(average_precision_score(truth, probabilities[:, 1]))
        return 100 * float(np.mean(probabilities.argmax(axis=1) == truth))

    def by_class(self, probabilities: np.ndarray, classes: list) -> np.ndarray:
        ordered = np.zeros((len(probabilities), max(classes) + 1), np.float32)
        ordered[:, classes] = probabilities
        return ordered


def tasks(options: Options, seed: int, sizes: tuple[int, ...] = _LABELS) -> Iterator[Task]:
    whole = options._replace(rows=_ALL_ROWS)
    sets = [(name, False, whole.load(name)) for name in options.present(_SETS)]
    for name in options.present(_RARE_CLASSES):
        X, y = whole.load(name)
        sets.append((f"{name}, one class", True, (X, 1 * (y == _RARE_CLASSES[name]))))
    if not options.only or "payments" in options.only:
        sets.append(("payments", True, streams.payments(seed, 80_000)))
    for name, rare, (X, y) in sets:
        order = np.random.default_rng(seed).permutation(len(y))
        for labels in (size for size in sizes if size + _FEWEST_TESTED_ROWS <= len(y)):
            source, target = order[:labels], order[labels:][-_TESTED_ROWS:]
            yield Task(name, rare, (X[source], y[source]), (X[target], y[target]))


def peer(name: str, task: Task, options: Options) -> float:
    def answer() -> np.ndarray:
        X, y = task.source
        # Boosting's held-out split refuses a class of one row.
        kept = np.bincount(y)[y] > 1
        model = PEERS[name](random_state=0).fit(X[kept], y[kept])
        return task.by_class(model.predict_proba(task.target[0]), model.classes_.tolist())

    return task.score(cached(answer, options.cache, name, *task.source, task.target[0]))


def ours(task: Task, whole: bool) -> float:
    fusion = Fusion()
    if whole:
        fusion.fit(*task.source, task.target[0])
        replay = fusion.answer(task.target[0])
    else:
        fusion.learn_source(*task.source)
        replay = fusion.replay(*task.target, np.zeros(len(task.target[1]), bool))
    return task.score(task.by_class(replay.probabilities, replay.classes))


def stationary(options: Options) -> None:
    """Shuffled data at 2,000, 10,000 and 60,000 labels, beside scikit-learn's defaults."""
    heading("Stationary data", "data", "labels", "measure", "stream", "`fit`", *PEERS, "lead")
    methods = [partial(ours, whole=False), partial(ours, whole=True)]
    methods += [partial(peer, name, options=options) for name in PEERS]
    runs: dict[tuple[str, str, str], list[list[float]]] = {}
    for seed in range(options.seeds):
        for task in tasks(options, seed):
            key = task.name, f"{len(task.source[1]):,}", "precision" if task.rare else "accuracy"
            runs.setdefault(key, []).append([method(task) for method in methods])
    means = {key: np.mean(scores, axis=0).tolist() for key, scores in runs.items()}
    for key, scores in means.items():
        row(*key, *scores, min(scores[:2]) - max(scores[2:]))
    for measure in dict.fromkeys(key[2] for key in means):
        kind = [scores for key, scores in means.items() if key[2] == measure]
        lead = np.mean([min(scores[:2]) - max(scores[2:]) for scores in kind])
        row("**mean**", "", measure, *np.mean(kind, axis=0).tolist(), float(lead))


def _flagged(task: Task, seed: int, order: np.ndarray, whole: bool) -> set[int]:
    fusion, X = Fusion(seed=seed, threshold=0.1), task.target[0][order]
    if whole:
        fusion.fit(*task.source, X)
    else:
        fusion.learn_source(*task.source)
    labels = fusion.predict(X) if whole else fusion.classify_target(X)
    return set(order[np.array(labels) == 1].tolist())


def stability(options: Options) -> None:
    """How many of the rows over 0.1 stay there in another order, and under another seed."""
    heading("The same flagged rows, in %", "data", "way", "rows", "another order", "another seed")
    for task, whole in product(
        filter(lambda t: t.rare, tasks(options, 0, (10_000,))), (False, True)
    ):
        plain = np.arange(len(task.target[1]))
        first = _flagged(task, 0, plain, whole)
        reordered = _flagged(task, 0, np.random.default_rng(0).permutation(plain), whole)
        kept = [
            100 * len(first & s) / len(first) for s in (reordered, _flagged(task, 1, plain, whole))
        ]
        row(task.name, "`fit`" if whole else "stream", len(first), *kept)
