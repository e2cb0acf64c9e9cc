"""How near each row is to its own class and to the others, without a matrix of all distances."""

from typing import NamedTuple

import numpy as np

from conefold.arrays import Booleans, Floats, Integers, blocks
from conefold.sets.scales import power_of_two
from conefold.tolerance import DOUBT, MEMBERSHIP

TREES_ARE_FASTER = 5  # up to this many coordinates
PROBES = 256  # points that give a first bound on the distance between two sides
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

    own, other = _nearest(points, np.flatnonzero(np.diff(classes, prepend=-1, append=-1)))
    error = MEMBERSHIP * np.einsum("ij,ij->i", points, points)
    error += MEMBERSHIP * np.where(np.isfinite(other), np.abs(other), 0.0)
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


def _nearest(points: Floats, starts: Integers) -> tuple[Floats, Floats]:
    """Each point's squared distance from its own class and from the others, given their `starts`.

    The second may be left infinite where it is neither less than the first nor the least of all.
    """
    from scipy.spatial import KDTree

    own, other = np.full((2, len(points)), np.inf)
    use_trees = points.shape[1] <= TREES_ARE_FASTER
    for members in map(slice, starts[:-1], starts[1:]):
        if use_trees:  # the nearest point to each is itself, so ask for the second
            distances = KDTree(points[members]).query(points[members], k=[2])[0]
            own[members] = np.ravel(distances) ** 2
        else:
            _search_tiles(points, members, members, own)
    waiting = [starts]
    while waiting:  # halving the list of classes meets each pair of them once
        if len(starts := waiting.pop()) > 2:
            half = len(starts) // 2
            waiting += [starts[: half + 1], starts[half:]]
            left, right = slice(starts[0], starts[half]), slice(starts[half], starts[-1])
            if use_trees:
                _search_tree(points[left], points[right], own[left], other[left])
                _search_tree(points[right], points[left], own[right], other[right])
            else:
                _search_tiles(points, left, right, other)
    return own, other


def _search_tree(points: Floats, targets: Floats, own: Floats, nearest: Floats) -> None:
    """Lower `nearest` to the squared distance from the targets, where that can matter."""
    from scipy.spatial import KDTree

    # A tree is slow to answer for far points, so each is asked only about as far as its own class.
    tree = KDTree(targets)
    closest = np.min(tree.query(points[:: 1 + len(points) // PROBES])[0])
    limits = np.maximum(np.sqrt(own), closest)
    bands = np.where(np.isfinite(limits), np.frexp(limits)[1], 1000)
    for band in np.unique(bands):
        rows = np.flatnonzero(bands == band)
        limit = 1.01 * limits[rows].max() or np.inf
        distances = tree.query(points[rows], distance_upper_bound=limit)[0]
        nearest[rows] = np.minimum(nearest[rows], distances**2)


def _search_tiles(points: Floats, left: slice, right: slice, nearest: Floats) -> None:
    """Lower `nearest` on both sides, from ‖p − q‖² = ‖p‖² + ‖q‖² − 2 p·q, a tile at a time."""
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
