"""Dropping the thin parts of a preimage that lie within other parts.

Each region around a fold finds a touch on that fold, and so may each set of a union.
"""

from collections.abc import Iterator

import numpy as np

from conefold.arrays import Integers
from conefold.queries.conditions.targets import Target
from conefold.queries.convex.faces import Faces
from conefold.queries.convex.lookup import Lookup, first_occurrences
from conefold.queries.convex.region import Convex
from conefold.queries.problem import VERTEX_LIMIT
from conefold.search.records import TOUCHING
from conefold.tolerance import MEMBERSHIP


def largest_parts(faces: Faces, *, united: bool) -> Faces:
    """The parts that no other covers. Those of different conditions can if these are `united`."""
    winners, dimensions = faces.batch.table["winner"], faces.dimensions
    compares = united and faces.problem.chart.dimension <= VERTEX_LIMIT and winners.any()
    keep = np.ones(len(faces), bool)
    for row, holders in _holders(faces, on_folds_only=not compares):
        alike, larger = winners[holders] == winners[row], dimensions[holders] > dimensions[row]
        # Under one condition the part is a face of each holder's, so it is smaller or the same.
        if np.any(alike & (larger | (holders < row))):
            keep[row] = False
        elif compares:
            keep[row] = not any(_lies_within(faces, row, other) for other in holders[larger])
    return faces if keep.all() else faces.take(np.flatnonzero(keep))


def _holders(faces: Faces, on_folds_only: bool) -> Iterator[tuple[int, Integers]]:
    """Each thin part with all parts in the regions that hold it.

    A region holds the part if it has the same signs wherever the part's are not zero.
    """
    patterns, zeros = faces.batch.patterns, faces.batch.zeros
    is_thin = zeros.any(axis=1) if on_folds_only else faces.batch.table["face"] == TOUCHING
    thin = np.flatnonzero(is_thin)
    for free in zeros[thin][first_occurrences(zeros[thin])]:
        rows = thin[(zeros[thin] == free).all(axis=1)]
        groups = Lookup(patterns[rows] & ~free).find(patterns & ~free)
        members = np.flatnonzero(groups >= 0)
        members = members[np.argsort(groups[members])]
        ends = np.searchsorted(groups[members], [groups[rows], groups[rows] + 1]).T
        for row, (start, stop) in zip(rows, ends, strict=True):
            yield row, members[start:stop]


def _lies_within(faces: Faces, row: int, other: int) -> bool:
    """For a part that the other's region holds."""
    part, condition = Convex(faces, row), faces.batch.table["winner"][other]
    if not Target(faces.problem).in_closure(part.vertices, condition).all():
        return False
    return not len(part.rays) or bool(np.all(faces.polyhedron(other).A @ part.rays.T <= MEMBERSHIP))
