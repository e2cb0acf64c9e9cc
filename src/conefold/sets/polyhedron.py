"""The solutions of finitely many linear inequalities."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from conefold.arrays import Booleans, Floats, as_floats, as_points
from conefold.errors import InputError
from conefold.tolerance import MEMBERSHIP


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Polyhedron:
    """The set {x : A·x ≤ b}, with `A` (rows, coordinates) and `b` (rows,).

    It may be unbounded, flat or empty. Write an equation as two opposite rows.

    >>> triangle = Polyhedron([[-1, 0], [0, -1], [1, 1]], [0, 0, 1])
    >>> triangle.contains([[0.5, 0.5], [1.0, 1.0]]).tolist()
    [True, False]
    """

    A: Floats
    b: Floats

    def __init__(self, A: ArrayLike, b: ArrayLike) -> None:
        normals, offsets = as_floats(A, "A"), np.atleast_1d(as_floats(b, "b"))
        if normals.ndim != 2 or normals.shape[1] == 0 or offsets.shape != normals.shape[:1]:
            raise InputError(
                f"A has shape {normals.shape} and b {offsets.shape}; "
                "a Polyhedron needs A (rows, coordinates) and b (rows,)"
            )
        object.__setattr__(self, "A", normals)
        object.__setattr__(self, "b", offsets)

    @property
    def n_coordinates(self) -> int:
        return int(self.A.shape[1])

    def as_polyhedron(self) -> Polyhedron:
        return self

    def contains(self, X: ArrayLike) -> Booleans:
        """(n,): whether each point of `X` (n, coordinates) is inside, or within rounding of it."""
        points, single = as_points(X, (self.n_coordinates,))
        margin = MEMBERSHIP * (np.abs(points) @ np.abs(self.A).T + np.abs(self.b))
        inside: Booleans = np.all(points @ self.A.T - self.b <= margin, axis=1)
        return inside[0] if single else inside

    def __and__(self, other: Polyhedron) -> Polyhedron:
        if not isinstance(other, Polyhedron):
            return NotImplemented
        check_same_space(self.n_coordinates, other.n_coordinates)
        return Polyhedron(np.vstack([self.A, other.A]), np.concatenate([self.b, other.b]))

    def __repr__(self) -> str:
        return f"Polyhedron({len(self.b)} inequalities in {self.n_coordinates} coordinates)"


def unchecked_polyhedron(A: Floats, b: Floats) -> Polyhedron:
    """From read-only arrays that are known to be sound, for results of many polyhedra."""
    made = object.__new__(Polyhedron)
    vars(made).update(A=A, b=b)
    return made


def check_same_space(first: int, second: int) -> None:
    """Refuse to intersect sets with different numbers of coordinates."""
    if first != second:
        raise InputError(
            f"cannot intersect a set in {first} coordinates with one in {second}; "
            "give both the same number"
        )
