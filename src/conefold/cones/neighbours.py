"""How near each row is to its own class and to the others, without a matrix of all distances."""

from typing import NamedTuple

import numpy as np

from conefold.arrays import Booleans, Floats, Integers
from conefold.cones.points import blocks
from conefold.sets.scales import power_of_two
from conefold.tolerance import DOUBT, MEMBERSHIP

TREES_ARE_FASTER = 5  # up to this many coordinates
TILE = 512  # rows of each side that are compared at once


class Neighbours(NamedTuple):
    pair: tuple[int, int]  # the closest two rows of different classes
    distance: float
    confused: Booleans  # (n,): the rows that are surely nearer to another class than to their own


def neighbours(values: Floats, rows: Integers, classes: Integers, *, measure: bool) -> Neighbours:
    """Search the given `rows` (n,) of `values`, whose `classes` (n,) are sorted and not all equal.

    Without `measure` the closest pair is not looked for, and the distance is 0.
    """
    points = values[rows]
    points -= points.mean(axis=0)
    points /= power_of_two(np.maximum(points.max(), -points.min()))
    varying = np.flatnonzero(points.max(axis=0) > points.min(axis=0))
    if 0 < len(varying) <= points.shape[1] // 2:  # many dead units: worth a copy
        points = points[:, varying]

    # Squared distances. Halving the list of classes meets each pair of rows once.
    own, other = np.full((2, len(rows)), np.inf)
    starts = np.append(np.flatnonzero(np.diff(classes, prepend=-1)), len(rows))
    search = _search_trees if points.shape[1] <= TREES_ARE_FASTER else _search_tiles
    waiting = [starts]
    while waiting:
        starts = waiting.pop()
        half = len(starts) // 2
        left, right = slice(starts[0], starts[half]), slice(starts[half], starts[-1])
        if len(starts) == 2:
            search(points, left, left, own)
        else:
            search(points, left, right, other)
            waiting += [starts[: half + 1], starts[half:]]

    error = MEMBERSHIP * (np.einsum("ij,ij->i", points, points) + np.abs(other))
    confused = other + 2 * error < own
    if not measure:
        return Neighbours((0, 0), 0.0, confused)
    # Products lose the digits of short distances, so the likely ends are measured again.
    likely = np.flatnonzero(other - error <= np.min(other + error))
    best = likely[[other[likely].argmin()]]
    sources = best if error[likely].max() <= DOUBT * other[best] else likely  # any tie will do
    pair = _closest(values, rows[sources], rows[likely], classes[sources], classes[likely])
    distance = float(np.hypot.reduce(values[pair[0]] - values[pair[1]], initial=0.0))
    return Neighbours((min(pair), max(pair)), distance, confused)


def _search_trees(points: Floats, left: slice, right: slice, nearest: Floats) -> None:
    """Lower `nearest` for the rows of each side to their least squared distance from the other."""
    from scipy.spatial import KDTree

    for here, there in [(left, left)] if left == right else [(left, right), (right, left)]:
        # Within one class, the nearest row to each is itself.
        distances = KDTree(points[there]).query(points[here], k=[1 + (left == right)])[0]
        np.minimum(nearest[here], np.ravel(distances) ** 2, out=nearest[here])


def _search_tiles(points: Floats, left: slice, right: slice, nearest: Floats) -> None:
    """The same from ‖p − q‖² = ‖p‖² + ‖q‖² − 2 p·q, a tile at a time."""
    lengths = np.einsum("ij,ij->i", points[right], points[right])
    for start in range(left.start, left.stop, TILE):
        here = slice(start, min(start + TILE, left.stop))
        doubled, own_lengths = -2 * points[here], np.einsum("ij,ij->i", points[here], points[here])
        for first in range(start if left == right else right.start, right.stop, TILE):
            there = slice(first, min(first + TILE, right.stop))
            squares = doubled @ points[there].T
            squares += lengths[there.start - right.start : there.stop - right.start]
            squares += own_lengths[:, None]
            if here == there:
                np.fill_diagonal(squares, np.inf)
            np.minimum(nearest[here], squares.min(axis=1), out=nearest[here])
            np.minimum(nearest[there], squares.min(axis=0), out=nearest[there])


def _closest(
    values: Floats, first: Integers, second: Integers, labels: Integers, other_labels: Integers
) -> tuple[int, int]:
    """The closest of the `first` rows to one of the `second` with another label, by differences."""
    from scipy.spatial.distance import cdist

    scale = power_of_two(np.abs(values[second]).max())
    targets, best = values[second] / scale, (np.inf, 0, 0)
    for rows in blocks(len(first), len(second)):
        distances = cdist(values[first[rows]] / scale, targets, "sqeuclidean")
        distances[labels[rows, None] == other_labels] = np.inf
        i, j = divmod(int(distances.argmin()), len(second))
        best = min(best, (distances[i, j], int(first[rows][i]), int(second[j])))
    return best[1:]
