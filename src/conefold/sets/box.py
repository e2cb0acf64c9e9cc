"""A range for each coordinate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from conefold.arrays import Booleans, Floats, as_floats, as_points, read_only
from conefold.errors import InputError
from conefold.sets.polyhedron import Polyhedron, check_same_space
from conefold.tolerance import MEMBERSHIP


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Box:
    """The set {x : lower ≤ x ≤ upper}. Bounds may be infinite; equal bounds fix a coordinate.

    One number for `lower` or `upper` serves every coordinate of the other. As a domain, a box of
    a single range serves every input.

    >>> Box([0, 0, 5], [2, 3, 5]).volume
    6.0
    """

    lower: Floats
    upper: Floats

    def __init__(self, lower: ArrayLike, upper: ArrayLike) -> None:
        low = as_floats(lower, "lower", infinite=True)
        high = as_floats(upper, "upper", infinite=True)
        if (low.ndim and high.ndim and low.size != high.size) or not (low.size and high.size):
            raise InputError(
                f"lower has {low.size} bounds and upper has {high.size}; "
                "give one of each for every coordinate"
            )
        low, high = np.broadcast_arrays(low.ravel(), high.ravel())
        for index in np.flatnonzero((low > high) | (low == np.inf) | (high == -np.inf)):
            raise InputError(
                f"the box is empty: coordinate {index} runs from {low[index]:g} to "
                f"{high[index]:g}; each lower bound must be at most its upper bound"
            )
        object.__setattr__(self, "lower", read_only(low.copy()))
        object.__setattr__(self, "upper", read_only(high.copy()))

    @property
    def n_coordinates(self) -> int:
        return len(self.lower)

    @property
    def volume(self) -> float:
        """The volume in the box's own dimension: fixed coordinates do not count."""
        return float(np.prod((self.upper - self.lower)[self.upper > self.lower]))

    def as_polyhedron(self) -> Polyhedron:
        """The same set, with one inequality for each finite bound."""
        identity = np.eye(self.n_coordinates)
        offsets = np.concatenate([0.0 - self.lower, self.upper])
        finite = np.isfinite(offsets)
        return Polyhedron(np.vstack([0.0 - identity, identity])[finite], offsets[finite])

    def contains(self, X: ArrayLike) -> Booleans:
        """(n,): whether each point of `X` (n, coordinates) is inside, or within rounding of it."""
        points, single = as_points(X, (self.n_coordinates,))
        margin = 2 * MEMBERSHIP * np.abs(points)
        within = (points >= self.lower - margin) & (points <= self.upper + margin)
        inside: Booleans = np.all(within, axis=1)
        return inside[0] if single else inside

    @overload
    def __and__(self, other: Box) -> Box: ...
    @overload
    def __and__(self, other: Polyhedron) -> Polyhedron: ...
    def __and__(self, other: Box | Polyhedron) -> Box | Polyhedron:
        if isinstance(other, Polyhedron):
            return self.as_polyhedron() & other
        if not isinstance(other, Box):
            return NotImplemented
        check_same_space(self.n_coordinates, other.n_coordinates)
        return Box(np.maximum(self.lower, other.lower), np.minimum(self.upper, other.upper))

    def __rand__(self, other: Polyhedron) -> Polyhedron:
        return other & self.as_polyhedron()

    def __repr__(self) -> str:
        if self.n_coordinates > 8:
            return f"Box({self.n_coordinates} coordinates)"
        return f"Box({self.lower.tolist()}, {self.upper.tolist()})"
