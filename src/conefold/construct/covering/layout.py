"""Groups of rows, the planes between them, and how well their polytopes classify."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from conefold.arrays import Floats, Integers
from conefold.construct.refusals import too_many_units
from conefold.construct.soft import SoftPlane, soft_plane


@dataclass(frozen=True, eq=False)
class Layout:
    """A polytope for each group of rows, bounded by the planes that part it from other classes.

    A row's *height* over a polytope is its largest value on the planes, turned outwards: below −1
    well inside, and above 1 well outside. Heights leave the row itself out of each plane's fit.
    """

    labels: Integers  # (groups,)
    weights: Floats  # (planes, features)
    biases: Floats  # (planes,)
    sides: Integers  # (planes, 2): the group on the negative side, and that on the positive
    own: Floats  # (groups, rows): heights over the polytopes of the row's class, else infinity
    foreign: Floats  # (groups, rows): heights over the other polytopes, else infinity

    @property
    def planes_by_side(self) -> dict[tuple[int, ...], Floats]:
        """Each plane's weight and bias (features + 1,), by the two groups that it parts."""
        planes = np.column_stack([self.weights, self.biases])
        return dict(zip(map(tuple, self.sides.tolist()), planes, strict=True))

    @cached_property
    def homes(self) -> Integers:
        """(rows,): the group of its own class in whose polytope each row lies deepest."""
        return np.asarray(self.own.argmin(axis=0))

    @cached_property
    def rivals(self) -> Integers:
        """(rows,): the group of another class whose polytope comes nearest to holding each row."""
        return np.asarray(self.foreign.argmin(axis=0))

    @cached_property
    def margins(self) -> Floats:
        """(rows,): positive where a row is classified rightly, and 1 or more where safely so."""
        return margins(self.own, self.foreign)

    @cached_property
    def error(self) -> float:
        """An estimate of how many of as many new rows would be misclassified."""
        return float(errors(self.margins).sum())


def margins(own: Floats, foreign: Floats) -> Floats:
    """(rows,): half the lead of each row's best own polytope over its best foreign one."""
    return np.asarray((foreign.min(axis=0) - own.min(axis=0)) / 2)


def errors(margins: Floats) -> Floats:
    """1 for a misclassified row and 0 for the others, with a ramp that makes the sum steadier."""
    return np.clip(0.5 - margins, 0.0, 1.0)


class Surveyor:
    """Lays out one set of rows for many groupings, and fits each pair of groups only once."""

    def __init__(self, points: Floats, labels: Integers, max_units: int) -> None:
        self.points, self.labels, self._max_units = points, labels, max_units
        self._planes: dict[tuple[bytes, bytes, float], SoftPlane] = {}

    def lay_out(self, groups: Integers, ridge: float, like: Layout | None = None) -> Layout:
        """The layout for `groups` (rows,), each of which holds rows of one class.

        Groups that are numbered as in the layout `like` start from its planes.
        """
        order = np.argsort(groups, kind="stable")
        starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
        spans = list(map(slice, starts, [*starts[1:], len(order)]))
        points, labels = self.points[order], self.labels[order[starts]]
        keys = [order[span].tobytes() for span in spans]
        numbers, guesses = groups[order[starts]].tolist(), like.planes_by_side if like else {}
        known, self._planes = self._planes, {}
        heights = np.full((len(spans), len(points)), -np.inf)
        excludes = np.zeros((len(spans), len(spans)), dtype=bool)
        sides = []
        for i, j in _nearest_first(points, spans, labels):
            if excludes[i, j] and excludes[j, i]:
                continue
            first, second, key = points[spans[i]], points[spans[j]], (keys[i], keys[j], ridge)
            guess = guesses.get((numbers[i], numbers[j]))
            plane = self._planes[key] = known.get(key) or soft_plane(first, second, ridge, guess)
            values = points @ plane.weight + plane.bias
            values[spans[i]] = plane.values[: len(first)]
            values[spans[j]] = plane.values[len(first) :]
            for group, outwards in ((i, values), (j, -values)):
                np.maximum(heights[group], outwards, out=heights[group])
                excludes[group] = np.minimum.reduceat(heights[group], starts) >= 1
            sides.append((i, j))
            if not known and 2 * len(sides) > self._max_units:  # no later layout is smaller
                raise too_many_units(self._max_units, f"just to part the {len(labels):,} classes")
        heights = heights[:, np.argsort(order)]
        is_own = labels[:, None] == self.labels
        return Layout(
            labels,
            np.array([plane.weight for plane in self._planes.values()]),
            np.array([plane.bias for plane in self._planes.values()]),
            np.array(sides),
            np.where(is_own, heights, np.inf),
            np.where(is_own, np.inf, heights),
        )


def _nearest_first(points: Floats, spans: list[slice], labels: Integers) -> list[list[int]]:
    """The pairs of groups of different classes. A plane for a near pair often serves far ones."""
    means = np.array([points[span].mean(axis=0) for span in spans])
    lengths = np.vecdot(means, means)
    distances = lengths[:, None] + lengths - 2 * means @ means.T
    pairs = np.argwhere(np.triu(labels[:, None] != labels))
    return list(pairs[np.argsort(distances[tuple(pairs.T)], kind="stable")].tolist())
