"""FUSION: labels a target stream from a biased source stream (Haque et al., ICDE 2017)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from densiflow.estimators.fusion.arrays import Flags, Floats
from densiflow.estimators.fusion.engine import Engine, rows_until_first_model
from densiflow.estimators.fusion.inputs.columns import Columns
from densiflow.estimators.fusion.inputs.labels import number_labels
from densiflow.estimators.fusion.paper.vote import check_learner
from densiflow.estimators.fusion.results import Label, Replay, Status
from densiflow.estimators.fusion.rows import Rows
from densiflow.estimators.fusion.settings import FusionSettings
from densiflow.estimators.fusion.state import State, pack, unpack


class Fusion:
    """Learns from labeled source rows, weighted to look like the target rows that it labels.

    It assumes that a row's label depends on its features in the same way in both streams. It
    cannot label what the source never shows, and weights do not mend a change in the classes'
    shares alone. Memory is bounded by the windows.

    X is a list of rows or of dicts, an array, a data frame or `Rows`, in raw units. A column of
    text is categorical; None and NaN are missing. The keywords are those of `FusionSettings`.
    `learner` is any scikit-learn classifier that takes sample weights.

    >>> x = np.random.default_rng(0).normal(size=(500, 2))
    >>> f = Fusion(seed=0)
    >>> f.learn_source(x, np.where(x[:, 0] > 0, "right", "left"))
    >>> f.classify_target([[1.5, 0.0], [-1.5, 0.0]])
    ['right', 'left']
    """

    def __init__(self, *, learner: Any = None, **settings: Any) -> None:
        if learner is not None:
            check_learner(learner)
        self._settings = FusionSettings(**settings)
        self._learner = learner
        # Made when the features are known.
        self._engine: Engine | None = None

    @classmethod
    def paper(cls, *, learner: Any = None, **settings: Any) -> "Fusion":
        """FUSION as published."""
        return cls(learner=learner, estimator="paper", **settings)

    @classmethod
    def from_settings(
        cls,
        settings: FusionSettings,
        numeric: Sequence[str] = (),
        categorical: Sequence[str] = (),
    ) -> "Fusion":
        """A classifier of the named features; without names it takes those of its first input."""
        fusion = cls()
        fusion._settings = settings
        if numeric or categorical:
            columns = Columns(list(numeric), list(categorical), [*numeric, *categorical])
            fusion._engine = Engine(State.start(settings, columns, own_learner=False))
        return fusion

    @property
    def settings(self) -> FusionSettings:
        return self._settings

    @property
    def ready(self) -> bool:
        """Whether the first model has been trained."""
        return self._engine is not None and self._engine.ready

    @property
    def count(self) -> int:
        """Rows seen, of both streams."""
        return self._engine.state.context.count if self._engine else 0

    @property
    def classes(self) -> list[Label]:
        """The labels seen, in the order of their first appearance."""
        return list(self._engine.state.classes) if self._engine else []

    @property
    def nbytes(self) -> int:
        """An estimate of the memory held."""
        return self._engine.nbytes if self._engine else 0

    @property
    def retrain_seconds(self) -> float:
        """Wall time that this object has spent retraining. It is not stored."""
        return self._engine.retrain_seconds if self._engine else 0.0

    def retune(self, settings: FusionSettings) -> None:
        """Go on under new settings, which must agree with the old on `FusionSettings.fixed`."""
        before = self._settings.fixed()
        for name, value in settings.fixed().items():
            if value != before[name]:
                raise ValueError(
                    f"{name} cannot change from {before[name]!r} to {value!r} under stored state"
                )
        self._settings = settings
        if self._engine:
            self._engine.state.context.settings = settings

    def rows_until_ready(self, is_source: Any) -> int | None:
        """How many of these coming rows bring the first model; None if they do not suffice."""
        if self.ready:
            return 0
        labeled = self._engine.state.context.new_source if self._engine else 0
        return rows_until_first_model(_flags(is_source, None), self.count, labeled)

    def replay(self, X: Any, y: Any, is_source: Any, times: Any = None) -> Replay:
        """Take interleaved rows in order: learn the source rows and label the target rows.

        `y` is not read on target rows. `times` are seconds: when a source row happened, which may
        be long before it came, and when a target row came. Bad input changes nothing.
        """
        engine = self._engine_for(X)
        values, category_names = engine.state.context.columns.read(X)
        is_source = _flags(is_source, len(values))
        labels, classes = number_labels(y, is_source, engine.state.classes)
        times = _seconds(times, len(values))
        if len(values):
            self._engine = engine
        return engine.replay(values, labels, times, classes, category_names)

    def learn_source(self, X: Any, y: Any, times: Any = None) -> None:
        self.replay(X, y, np.ones(_row_count(X), dtype=bool), times)

    def classify_target(self, X: Any, times: Any = None) -> list[Label | None]:
        """Label rows, which also enter the target window. None before the first model."""
        count = _row_count(X)
        return self.replay(X, [None] * count, np.zeros(count, dtype=bool), times).labels

    def predict_proba(self, X: Any) -> Floats:
        """Rows by `classes`. Changes nothing.

        Before the first model, it answers from one fitted to the source rows so far.
        """
        engine = self._engine_for(X)
        return engine.predict(engine.state.context.columns.read(X)[0])

    def predict(self, X: Any) -> list[Label | None]:
        """The most probable labels; None if no source row has come. Changes nothing."""
        probabilities, classes = self.predict_proba(X), self.classes
        if not classes:
            return [None] * len(probabilities)
        return [classes[best] for best in probabilities.argmax(axis=1).tolist()]

    def weights(self, X: Any) -> Floats:
        """The density ratio of target to source at each row; about 1 on average over the source."""
        engine = self._engine_for(X)
        return engine.weights(engine.state.context.columns.read(X)[0])

    def status(self) -> Status:
        """The present health, with `row` 0. Changes nothing."""
        return (self._engine or self._engine_for([])).status(0)

    def to_bytes(self) -> bytes:
        if self._learner is not None:
            raise TypeError(
                f"the learner {type(self._learner).__name__} cannot be saved without pickle, which "
                "is unsafe to load; use the built-in learners, or pickle this object yourself"
            )
        return pack(self._settings, self._engine.settled() if self._engine else None)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Fusion":
        settings, state = unpack(data)
        fusion = cls.from_settings(settings)
        fusion._engine = Engine(state) if state else None
        return fusion

    def _engine_for(self, X: Any) -> Engine:
        if self._engine:
            return self._engine
        # An empty list tells nothing of the features, and an engine made for it is not kept.
        columns = Columns.of([[0.0]] if isinstance(X, list) and not X else X)
        state = State.start(self._settings, columns, own_learner=self._learner is not None)
        return Engine(state, self._learner)


def _row_count(X: Any) -> int:
    return len(X.numbers if isinstance(X, Rows) else X)


def _flags(is_source: Any, count: int | None) -> Flags:
    flags = np.asarray(is_source)
    if flags.ndim != 1 or count not in (None, len(flags)):
        raise ValueError(f"is_source must hold one flag per row; it has shape {flags.shape}")
    if flags.dtype != bool and not np.isin(flags, (0, 1)).all():
        raise ValueError("is_source must hold True or False")
    return flags.astype(bool, copy=False)


def _seconds(times: Any, count: int) -> Floats | None:
    if times is None:
        return None
    seconds = np.asarray(times)
    if seconds.dtype.kind == "M":
        seconds = (seconds - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    if (
        seconds.dtype.kind not in "fiu"
        or seconds.shape != (count,)
        or not np.isfinite(seconds).all()
    ):
        raise ValueError(
            f"times must hold one finite number of seconds for each of the {count} rows"
        )
    return seconds.astype(np.float64)
