"""The widest gap between two sets of points, or the points that show there is none."""

from typing import NamedTuple

import numpy as np

from conefold.arrays import Floats, Integers
from conefold.tolerance import MEMBERSHIP

_MOST_ROUNDS = 200
_BALANCE = 32.0  # the weight of the equation that gives both sets the same mass
_THIN = 2.0**-16  # below this share of the points' extent, a difference has too few digits


class Gap(NamedTuple):
    """normal·x is at most `low` on the first set and at least `high` on the second."""

    normal: Floats  # of length 1
    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2


class Overlap(NamedTuple):
    """The points that keep two sets from being separated.

    If `is_proof`, their two convex hulls share a point, to within rounding.
    """

    first: Integers
    second: Integers
    is_proof: bool


def separate(first: Floats, second: Floats, *, share: float = 0.99) -> Gap | Overlap:
    """A gap between the rows of `first` and `second` that has at least `share` of the most width.

    The hulls' nearest points are found on a small working set, which takes in the rows that reach
    furthest into the gap until none reaches far.

    >>> separate(np.array([[0.0], [1.0]]), np.array([[3.0], [5.0]]))
    Gap(normal=array([1.]), low=1.0, high=3.0)
    """
    batch = min(2 * first.shape[1] + 8, 100)
    normal, most, best = _mean(second) - _mean(first), np.inf, None
    lower = upper = np.zeros(0, dtype=np.int64)
    for _ in range(_MOST_ROUNDS):
        normal = normal / (np.linalg.norm(normal) or 1.0)
        below, above = first @ normal, second @ normal
        gap = Gap(normal, float(below.max()), float(above.min()))
        if gap.width > (best.width if best else 0.0):
            best = gap
        if best and best.width >= share * most:
            break
        lower = np.union1d(lower, _least(-below, batch))
        upper = np.union1d(upper, _least(above, batch))
        nearest = _nearest_points(first[lower], second[upper])
        if nearest is None or nearest.distance >= most:  # rounding has stopped the progress
            break
        lower, upper = lower[nearest.first], upper[nearest.second]
        normal, most = nearest.normal, nearest.distance
        if most == 0:
            return Overlap(lower, upper, is_proof=True)
    return best or Overlap(lower, upper, is_proof=False)


class _Nearest(NamedTuple):
    normal: Floats
    distance: float  # 0 if the hulls meet
    first: Integers  # the rows whose averages are the two nearest points
    second: Integers


def _nearest_points(first: Floats, second: Floats) -> _Nearest | None:
    """Where two hulls come nearest, by non-negative least squares; None if that fails."""
    from scipy.optimize import nnls

    points = np.concatenate([first, second])
    points -= points[-1]
    extent = float(np.abs(points).max()) or 1.0
    signs = np.repeat([-1.0, 1.0], [len(first), len(second)])
    signed = np.column_stack([points / extent, np.full(len(points), _BALANCE)]) * signs[:, None]
    target = np.append(np.zeros(signed.shape[1]), 1.0)
    try:
        masses, _ = nnls(np.vstack([signed.T, np.ones(len(points))]), target)
    except RuntimeError:
        return None
    ours, theirs = masses[: len(first)], masses[len(first) :]
    normal = theirs @ points[len(first) :] / theirs.sum() - ours @ points[: len(first)] / ours.sum()
    distance = float(np.linalg.norm(normal))
    if distance <= MEMBERSHIP * extent:
        distance = 0.0
    elif distance < _THIN * extent:
        support = signed[masses > 0]
        normal = np.linalg.lstsq(support, np.ones(len(support)), rcond=0)[0][:-1]
    return _Nearest(normal, distance, np.flatnonzero(ours), np.flatnonzero(theirs))


def _least(values: Floats, count: int) -> Integers:
    return np.arange(len(values)) if len(values) <= count else values.argpartition(count)[:count]


def _mean(points: Floats) -> Floats:
    return np.ones(len(points)) @ points / len(points)  # several times faster than .mean
