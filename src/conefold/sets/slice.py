"""A line, plane or higher flat through the input space, with coordinates of its own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from conefold.arrays import Booleans, Floats, as_floats, as_points
from conefold.errors import InputError
from conefold.sets.box import Box
from conefold.sets.polyhedron import Polyhedron
from conefold.tolerance import INDEPENDENCE


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Slice:
    """The set {origin + u·directions : u in `within`}, with `directions` (k, inputs).

    Results on a slice are in the coordinates u. Without `within`, u is free.

    >>> plane = Slice([0, 0, 7], [[1, 0, 0], [0, 2, 0]], Box([-1, -1], [1, 1]))
    >>> plane.embed([0.5, 0.5]).tolist()
    [0.5, 1.0, 7.0]
    """

    origin: Floats
    directions: Floats
    within: Box | Polyhedron

    def __init__(
        self, origin: ArrayLike, directions: ArrayLike, within: Box | Polyhedron | None = None
    ) -> None:
        start, spans = as_floats(origin, "origin").ravel(), as_floats(directions, "directions")
        if spans.ndim < 2 or spans.size == 0 or spans[0].size != start.size:
            raise InputError(
                f"directions has shape {spans.shape}; for an origin of {start.size} inputs "
                f"it must be (k, {start.size}), one direction a row"
            )
        spans = spans.reshape(len(spans), -1)
        if not _independent(spans):
            raise InputError("the slice's directions are linearly dependent; drop or change one")
        object.__setattr__(self, "origin", start)
        object.__setattr__(self, "directions", spans)
        object.__setattr__(self, "within", as_set(within, len(spans), "within", "direction"))

    @classmethod
    def through(cls, *points: ArrayLike, margin: float = 0.25) -> Slice:
        """The line through two points, the plane through three, and so on.

        The origin is the first point and the directions are orthonormal, so distances in u are
        distances between inputs. `within` is the box around the points, widened on each side by
        `margin` times its width.
        """
        rows = [as_floats(point, "a point").ravel() for point in points]
        if len(rows) < 2 or len({len(row) for row in rows}) > 1:
            raise InputError(
                "Slice.through needs two or more points of the same size, as separate "
                "arguments: Slice.through(p, q, r)"
            )
        if not margin >= 0:
            raise InputError(f"margin is {margin}; it must be zero or more")
        offsets = np.array(rows) - rows[0]
        if not _independent(offsets[1:]):
            raise InputError(
                f"the {len(rows)} points do not span {len(rows) - 1} dimensions: some are equal "
                "or in line; pick other points, or fewer"
            )
        directions = _orthonormal(offsets[1:])
        corners = offsets @ directions.T
        room = margin * np.ptp(corners, axis=0)
        return cls(rows[0], directions, Box(corners.min(axis=0) - room, corners.max(axis=0) + room))

    @property
    def n_coordinates(self) -> int:
        return len(self.directions)

    def embed(self, U: ArrayLike) -> Floats:
        """The inputs (n, inputs) at the slice's coordinates `U` (n, k)."""
        points, single = as_points(U, (self.n_coordinates,))
        inputs: Floats = self.origin + points @ self.directions
        return inputs[0] if single else inputs

    def coordinates(self, X: ArrayLike) -> Floats:
        """The coordinates (n, k) of the slice's points nearest to the inputs `X` (n, inputs)."""
        points, single = as_points(X, self.origin.shape)
        lengths = np.linalg.norm(self.directions, axis=1)
        solution = np.linalg.lstsq(self.directions.T / lengths, (points - self.origin).T)[0]
        found: Floats = solution.T / lengths
        return found[0] if single else found

    def contains(self, U: ArrayLike) -> Booleans:
        """(n,): whether each row of the slice's own coordinates `U` (n, k) is in `within`."""
        return self.within.contains(U)

    def __and__(self, other: Box | Polyhedron) -> Slice:
        """The part of the slice whose inputs lie in `other`, in the same coordinates."""
        if isinstance(other, Slice):
            raise InputError("two slices cannot be intersected; give one as a Polyhedron")
        if not isinstance(other, Box | Polyhedron):
            return NotImplemented
        walls = as_set(other, len(self.origin), "the other set", "input").as_polyhedron()
        pulled_back = Polyhedron(walls.A @ self.directions.T, walls.b - walls.A @ self.origin)
        return Slice(self.origin, self.directions, self.within & pulled_back)

    __rand__ = __and__

    def __repr__(self) -> str:
        return f"Slice({self.n_coordinates} directions in {len(self.origin)} inputs, {self.within})"


def as_set(given: object, size: int, name: str, per: str) -> Box | Polyhedron:
    """`given` as a set in `size` coordinates: None is all of space, a single range serves all."""
    if given is None:
        given = Box(-np.inf, np.inf)
    if not isinstance(given, Box | Polyhedron):
        raise InputError(
            f"{name} is a {type(given).__name__}; pass a set, such as Box(lower, upper) "
            "or Polyhedron(A, b)"
        )
    if isinstance(given, Box) and given.n_coordinates == 1:
        return Box(np.repeat(given.lower, size), np.repeat(given.upper, size))
    if given.n_coordinates != size:
        raise InputError(
            f"{name} has {given.n_coordinates} coordinates, but needs {size}: one for each {per}"
        )
    return given


def _independent(rows: Floats) -> bool:
    """Whether the rows are linearly independent, whatever the scale of each row and column."""
    for axis in (1, 0):
        peaks = np.abs(rows).max(axis=axis, keepdims=True)
        rows = rows / np.where(peaks > 0, peaks, 1.0)
    return bool(np.linalg.matrix_rank(rows, rtol=INDEPENDENCE) == len(rows))


def _orthonormal(rows: Floats) -> Floats:
    """Gram–Schmidt. Unlike a QR routine, it keeps a coordinate that no row moves at exactly 0."""
    basis = np.zeros_like(rows)
    for index, row in enumerate(rows):
        for _ in range(2):  # the second pass removes what rounding left of the first
            row = row - (basis @ row) @ basis
        basis[index] = row / np.linalg.norm(row)
    return basis
