"""Nearest labeled neighbours."""

from typing import Annotated

import numpy as np
from msgspec import Struct

from densiflow.estimators.fusion.arrays import Floats, Ints, Singles, compiled
from densiflow.estimators.fusion.kernel import by_axis, nearest, put
from densiflow.estimators.stored import Shape, require

_VOTERS = 8
# Room is added for this many rows at a time.
_GROWTH = 32
_TOUCHING = 1e-6


class Neighbours(Struct):
    """The source window as points, which every new source row joins at once."""

    layout: Annotated[Singles, Shape("axes", "room")]
    """Laid out by axis, the oldest row first, with room to spare."""
    labels: Annotated[Ints, Shape("room")]
    size: int

    @classmethod
    def of(cls, points: Singles, labels: Ints, handicaps: Floats) -> "Neighbours":
        """Each row's handicap is added to every squared distance to it."""
        layout = by_axis(points)
        layout[-1] += handicaps
        return cls(layout, labels.copy(), len(labels))

    def vote(self, points: Singles, taught: Ints, votes: Singles) -> tuple[Ints, Singles]:
        """Fill `votes` row by row; a row with a class in `taught` is then learned.

        Returns the labels of each row's neighbours and their squared distances, nearest first.
        """
        rows = (taught >= 0).nonzero()[0]
        visible = rows.searchsorted(np.arange(len(points))) + self.size
        if len(rows):
            self._add(points[rows], taught[rows])
        found, distances = nearest(points, self.layout, visible, _VOTERS)
        labels = self.labels[found]
        _vote(labels, distances, votes)
        return labels, distances

    def check_stored(self) -> None:
        require(0 < self.size <= len(self.labels), "its neighbours are miscounted")

    def _add(self, points: Singles, labels: Ints) -> None:
        size = self.size + len(points)
        if size > len(self.labels):
            room = size + -size % _GROWTH - len(self.labels)
            more = np.zeros((len(self.layout), room), np.float32)
            self.layout = np.concatenate([self.layout, more], axis=1)
            self.labels = np.concatenate([self.labels, np.zeros(room, np.int64)])
        put(points, self.layout, self.size)
        self.labels[self.size : size], self.size = labels, size


@compiled
def _vote(labels: Ints, distances: Singles, votes: Singles) -> None:
    for row in range(len(labels)):
        total = 0.0
        for place in range(labels.shape[1]):
            closeness = (distances[row, 0] + _TOUCHING) / (distances[row, place] + _TOUCHING)
            vote = closeness * closeness * closeness
            votes[row, labels[row, place]] += vote
            total += vote
        for label in range(votes.shape[1]):
            votes[row, label] /= total
