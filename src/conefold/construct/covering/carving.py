"""Facets that pass close to single rows: to cut them out of a polytope, or to give them one."""

import math
from collections.abc import Iterator

import numpy as np

from conefold.arrays import Booleans, Floats, Integers
from conefold.construct.covering.cover import Cover, Facet, Part
from conefold.construct.refusals import NotSeparable, named_rows
from conefold.construct.separation import Gap, separate

_THIN = 2.0**-7  # a gap below this share of a polytope's radius would not survive float32


def carve(
    cover: Cover, points: Floats, whole: Part, members: Integers, intruders: Integers
) -> Iterator[Part]:
    """Parts of `whole` that together hold its `members`, and hold none of the `intruders`.

    An intruder outside the members' hull costs one facet. Inside it, the members are split by a
    plane through the intruder, and both halves keep the facets that were found so far.
    """
    if not len(intruders):
        yield whole
        return
    pending = [(whole.facets, members, intruders)]
    while pending:
        facets, members, intruders = pending.pop()
        inner = points[members]
        centre = inner.mean(axis=0)
        radius = float(np.linalg.norm(inner - centre) / np.sqrt(len(inner)))
        # The most central intruder is the likeliest to force a split, and makes the most even one.
        intruders = intruders[np.linalg.norm(points[intruders] - centre, axis=1).argsort()]
        while len(intruders):
            gap = separate(inner, points[intruders[:1]], share=0.5)
            if not isinstance(gap, Gap) or gap.width < _THIN * radius:
                break
            clearance = _share(whole.n_rows) * gap.width
            facet = Facet(gap.normal, gap.high - clearance, clearance / 2)
            facets = (*facets, cover.add_facet(facet))
            others = intruders[1:]
            intruders = others[points[others] @ facet.normal < facet.offset + facet.clearance]
        if len(intruders):
            half = _half(inner - centre, points[intruders[0]] - centre)
            if half.all() or not half.any():
                raise _too_close(members[0], intruders[0])
            pending += [(facets, members[side], intruders) for side in (half, ~half)]
        else:
            yield Part(whole.label, facets, len(members))


def _half(offsets: Floats, intruder: Floats) -> Booleans:
    """(rows,): one side of a cut across the rows' longest axis, through the intruder if it can."""
    axis = offsets[np.vecdot(offsets, offsets).argmax()]
    for _ in range(4):  # power iteration; any long direction will do
        axis = offsets @ (axis / (np.linalg.norm(axis) or 1.0)) @ offsets
    along, through = offsets @ axis, intruder @ axis
    is_even = 1 / 16 < np.mean(along > through) < 15 / 16
    return np.asarray(along > (through if is_even else along.mean()))


def surround(
    cover: Cover, points: Floats, strays: Integers, foreign: Integers, label: int
) -> Iterator[Part]:
    """Small polytopes that hold the `strays` of the class `label`, and no `foreign` row."""
    outer = points[foreign]
    while len(strays):
        stray = points[strays[0]]
        offsets = outer - stray
        squares = np.einsum("ij,ij->i", offsets, offsets)
        reach = _share(len(foreign)) * float(np.sqrt(squares.min()))
        if reach == 0:
            raise _too_close(strays[0], foreign[squares.argmin()])
        normals = _fence(offsets, squares, 2 * reach)
        facets = [Facet(normal, float(normal @ stray) + reach, reach / 2) for normal in normals]
        held = np.all((points[strays] - stray) @ normals.T <= reach / 2, axis=1)
        yield Part(label, tuple(map(cover.add_facet, facets)), int(held.sum()))
        strays = strays[~held]


def _fence(offsets: Floats, squares: Floats, distance: float) -> Floats:
    """(few, features): directions such that each offset goes over `distance` along one of them."""
    normals = []
    while len(offsets):
        # Facing the middle of what is left usually cuts off over half, or all from outside.
        middle = np.ones(len(offsets)) @ offsets
        normal = middle / (np.linalg.norm(middle) or 1.0)
        left = offsets @ normal <= distance
        if left.mean() > 3 / 4:
            nearest = squares.argmin()
            normal = offsets[nearest] / np.sqrt(squares[nearest])
            left = offsets @ normal <= distance
        normals.append(normal)
        offsets, squares = offsets[left], squares[left]
    return np.array(normals)


def _share(n_rows: int) -> float:
    """The share of a gap that goes to a single row, if `n_rows` of another class outvote it."""
    return max(1 / 16, 1 / (2 + math.sqrt(n_rows)))


def _too_close(*rows: int) -> NotSeparable:
    return NotSeparable(
        f"{named_rows(rows)} have different labels but differ only by rounding; round the "
        "features, so that they count as equal and get the majority label",
        rows,
        is_proof=True,
    )
