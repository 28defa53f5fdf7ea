"""Extremely randomized trees whose leaves keep learning."""

from typing import Annotated

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from densiflow.estimators.fusion.arrays import Bytes, Floats, Ints, Singles, compiled
from densiflow.estimators.fusion.inputs.space import Space
from densiflow.estimators.stored import Shape, require, require_indexes

TREES = 6
# Cuts tried per node, times the root of the number of axes.
_CANDIDATES = 3.0
# A split is chosen on at most this many of a node's rows of each class.
_SCORED_ROWS = 40
_DEEPEST = 60

# A leaf holds labels, not shares, so its size does not depend on the number of classes: the latest
# few to reach it, which vote with these shares, and then one training row's, which never changes.
_SHARES = (0.5, 0.25, 0.125, 0.125)
_SLOTS = len(_SHARES)
_LEAF = -1

Picks = NDArray[np.uint32]
Links = NDArray[np.int32]


class Forest(Struct, frozen=True):
    """One member of the ensemble: a few trees, grown together in one space.

    The trees share their arrays, and tree t has its root at node t.
    """

    space: Space
    links: Annotated[Links, Shape("nodes", 2)]
    """Per node: its axis and its left child, beside which stands the right; or _LEAF and a leaf."""
    thresholds: Annotated[Singles, Shape("nodes")]
    leaves: Annotated[Bytes, Shape("leaves", _SLOTS + 1)]

    @classmethod
    def grow(
        cls,
        space: Space,
        points: Singles,
        labels: Ints,
        weights: Floats,
        ages: Floats,
        rng: np.random.Generator,
    ) -> "Forest":
        """A tree may split on the rows' `ages`, and keeps the newer side. The newest come last."""
        rows, width = points.shape
        axes = np.empty((width + 1, rows), np.float32)
        axes[:-1], axes[-1] = points.T, -ages
        links = np.empty((2 * rows * TREES, 2), np.int32)
        thresholds = np.empty(len(links), np.float32)
        leaves = np.empty((rows * TREES, _SLOTS + 1), np.uint8)
        candidates = max(round(_CANDIDATES * width**0.5), 1)
        seed = rng.integers(2**62, size=1)
        nodes, used = _grow(axes, labels, weights, candidates, seed, links, thresholds, leaves)
        return cls(space, links[:nodes].copy(), thresholds[:nodes].copy(), leaves[:used].copy())

    def vote(self, values: Floats, taught: Ints, latest: Singles, grown: Singles) -> None:
        """Add each tree's two votes, row by row. A row with a class in `taught` then teaches."""
        points = self.space.points(values)
        _vote(points, taught, self.links, self.thresholds, self.leaves, latest, grown)

    def check_stored(self) -> None:
        axes, targets = self.links.T
        splits = np.flatnonzero(axes != _LEAF)
        require(len(axes) >= TREES, "a tree has no root")
        require_indexes(axes, len(self.space), "a tree's axis", _LEAF)
        require_indexes(targets[axes == _LEAF], len(self.leaves), "a leaf")
        require_indexes(targets[splits], len(axes) - 1, "a tree's child")
        require((targets[splits] > splits).all(), "a tree has a cycle")


@compiled
def _uniform(seed: Ints) -> float:
    """Knuth's 64-bit linear congruential generator."""
    seed[0] = seed[0] * 6364136223846793005 + 1442695040888963407
    return float((seed[0] >> 33) & 0x7FFFFFFF) / 0x80000000


@compiled
def _grow(
    axes: Singles,
    labels: Ints,
    weights: Floats,
    candidates: int,
    seed: Ints,
    links: Links,
    thresholds: Singles,
    leaves: Bytes,
) -> tuple[int, int]:
    order, scratch = np.empty(len(labels), np.uint32), np.empty(len(labels), np.uint32)
    axis_order = np.empty(len(axes), np.int64)
    for axis in range(len(axes)):
        axis_order[axis] = axis
    classes = 0
    for label in labels:
        classes = max(classes, label + 1)
    sums, sample = np.empty((2, classes)), np.empty(len(labels), np.float32)
    tallies, scored_weights = np.empty((2, classes), np.int64), np.empty(len(labels))
    nodes, used = TREES, 0
    for tree in range(TREES):
        for row in range(len(labels)):
            order[row] = row
        waiting = [(tree, 0, len(labels), 0, 0)]
        while waiting:
            node, start, stop, depth, constant = waiting.pop()
            rows = order[start:stop]
            axis, threshold = _LEAF, np.float32(0)
            drawn = 0
            if depth < _DEEPEST:
                drawn = _draw(labels, weights, rows, tallies, scratch, scored_weights)
            if drawn:
                scored = scratch[:drawn]
                axis, threshold, found = _best_split(
                    axes,
                    labels,
                    scored_weights,
                    scored,
                    axis_order,
                    constant,
                    candidates,
                    seed,
                    sums,
                    sample,
                )
                # An axis that is constant in a sample may still vary in the rest.
                if drawn == len(rows):
                    constant = found
            if axis == _LEAF:
                links[node, 0], links[node, 1], thresholds[node] = _LEAF, used, 0
                offset = _uniform(seed)
                for slot in range(_SLOTS):
                    age = int((slot + offset) * len(rows) / _SLOTS)
                    leaves[used, slot] = labels[rows[len(rows) - 1 - age]]
                leaves[used, _SLOTS] = labels[rows[int(offset * len(rows))]]
                used += 1
                continue
            middle = start + _partition(axes[axis], threshold, rows, scratch)
            if axis == len(axes) - 1:
                waiting.append((node, middle, stop, depth + 1, constant))
                continue
            links[node, 0], links[node, 1], thresholds[node] = axis, nodes, threshold
            waiting.append((nodes, start, middle, depth + 1, constant))
            waiting.append((nodes + 1, middle, stop, depth + 1, constant))
            nodes += 2
    return nodes, used


@compiled
def _draw(
    labels: Ints, weights: Floats, rows: Picks, tallies: Ints, scored: Picks, scored_weights: Floats
) -> int:
    """Pick the rows to score a split on, and say how many; none if the node is pure.

    Each class is thinned on its own, so that a rare one is never left out.
    """
    sizes, waits = tallies[0], tallies[1]
    for label in range(len(sizes)):
        sizes[label] = waits[label] = 0
    for row in rows:
        sizes[labels[row]] += 1
    if sizes[labels[rows[0]]] == len(rows):
        return 0
    for label in range(len(sizes)):
        sizes[label] = 1 + sizes[label] // _SCORED_ROWS
    count = 0
    for index in range(len(rows) - 1, -1, -1):
        row = rows[index]
        label = labels[row]
        due = waits[label] == 0
        scored[count], scored_weights[count] = row, weights[row] * sizes[label]
        waits[label] = (sizes[label] if due else waits[label]) - 1
        count += due
    return count


@compiled
def _best_split(
    axes: Singles,
    labels: Ints,
    scored_weights: Floats,
    scored: Picks,
    axis_order: Ints,
    constant: int,
    candidates: int,
    seed: Ints,
    sums: Floats,
    sample: Singles,
) -> tuple[int, np.float32, int]:
    """The best by weighted Gini of random cuts on random axes.

    The first `constant` axes of `axis_order` do not vary in these rows; more may join them.
    """
    whole, left = sums[0], sums[1]
    for label in range(len(whole)):
        whole[label] = 0
    for index in range(len(scored)):
        whole[labels[scored[index]]] += scored_weights[index]
    best, best_axis, best_threshold = -1.0, _LEAF, np.float32(0)
    untried = len(axis_order)
    while candidates and constant < untried:
        pick = constant + int(_uniform(seed) * (untried - constant))
        axis = axis_order[pick]
        column = axes[axis]
        low = high = column[scored[0]]
        for index in range(len(scored)):
            sample[index] = place = column[scored[index]]
            low, high = min(low, place), max(high, place)
        if low == high:
            axis_order[pick], axis_order[constant] = axis_order[constant], axis
            constant += 1
            continue
        untried -= 1
        axis_order[pick], axis_order[untried] = axis_order[untried], axis
        threshold = np.float32(low + _uniform(seed) * (high - low))
        if threshold >= high:
            continue
        candidates -= 1
        for label in range(len(left)):
            left[label] = 0
        for index in range(len(scored)):
            left[labels[scored[index]]] += scored_weights[index] * (sample[index] <= threshold)
        purity = _purity(whole, left)
        if purity > best:
            best, best_axis, best_threshold = purity, axis, threshold
    return best_axis, best_threshold, constant


@compiled
def _purity(whole: Floats, left: Floats) -> float:
    left_sum = left_squares = right_sum = right_squares = 0.0
    for label in range(len(whole)):
        right = whole[label] - left[label]
        left_sum, left_squares = left_sum + left[label], left_squares + left[label] * left[label]
        right_sum, right_squares = right_sum + right, right_squares + right * right
    return left_squares / left_sum + right_squares / right_sum


@compiled
def _partition(column: Singles, threshold: np.float32, rows: Picks, scratch: Picks) -> int:
    """Move the rows at or under the threshold to the front, keeping the order on both sides."""
    left = right = 0
    for index in range(len(rows)):
        row = rows[index]
        rows[left] = scratch[right] = row
        above = int(column[row] > threshold)
        left, right = left + 1 - above, right + above
    for index in range(right):
        rows[left + index] = scratch[index]
    return left


@compiled
def _vote(
    points: Singles,
    taught: Ints,
    links: Links,
    thresholds: Singles,
    leaves: Bytes,
    latest: Singles,
    grown: Singles,
) -> None:
    nodes = np.empty(TREES, np.uint32)
    for row in range(len(points)):
        for tree in range(TREES):
            nodes[tree] = tree
        # The trees descend in step, so that the processor overlaps their loads.
        descending = True
        while descending:
            descending = False
            for tree in range(TREES):
                node = nodes[tree]
                axis = links[node, 0]
                if axis != _LEAF:
                    above = points[row, np.uint32(axis)] > thresholds[node]
                    nodes[tree], descending = links[node, 1] + above, True
        for tree in range(TREES):
            leaf = np.uint32(links[nodes[tree], 1])
            for slot in range(_SLOTS):
                latest[row, leaves[leaf, slot]] += np.float32(_SHARES[slot])
            grown[row, leaves[leaf, _SLOTS]] += 1
            if taught[row] >= 0:
                for slot in range(_SLOTS - 1, 0, -1):
                    leaves[leaf, slot] = leaves[leaf, slot - 1]
                leaves[leaf, 0] = taught[row]
