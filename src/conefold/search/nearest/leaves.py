"""The nearest point of a leaf. The kernel has shown only that the leaf may reach into the ball."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from conefold.arrays import Booleans, Floats
from conefold.search.balls.ball import EASED, TRUE, Ball
from conefold.search.chart import Chart
from conefold.search.nearest.approach import FIRM
from conefold.search.stages import Conditions
from conefold.sets.programs import SOLVER_PRECISION, maximise
from conefold.sets.projecting import least_norm
from conefold.tolerance import DOUBT, MEMBERSHIP, NOISE

_NEAR = 0.25  # in the chart: how far from a nearest point to look for one inside
_EASINGS = (0.0, NOISE / MEMBERSHIP, 1.0)  # shares of the room that the kernel leaves for rounding


class Find(NamedTuple):
    """The nearest point of a convex part of the target, and one in a direction into that part."""

    point: Floats
    inside: Floats


@dataclass(frozen=True, eq=False)
class Leaves:
    """The distance to a point u of the chart is the norm of weights·u."""

    chart: Chart
    conditions: Conditions
    norm: float
    weights: Floats

    def distance(self, point: Floats) -> float:
        return float(np.linalg.norm(self.weights * point, self.norm))

    def solve(self, ball: Ball, radius: float) -> Find | None:
        """The ball's current cell, unless it is beyond `radius` or too thin to count."""
        state, reach = ball.state, radius * (1 + DOUBT)
        cuts = np.arange(ball.frames[state.depth].n_cuts)
        A, b = -ball.normals[cuts, : self.chart.dimension], ball.constants[TRUE, cuts]
        eased, bounds = ball.constants[EASED, cuts], (self.chart.lower, self.chart.upper)
        for share in _EASINGS:  # rounding can empty a thin leaf
            limits = b + share * np.maximum(eased - b, 0.0)
            point = least_norm(A, limits, *bounds, self.norm, reach, self.weights)
            if point is not None and self.distance(point) <= reach:
                break
        else:
            return None

        is_row, is_strict = cuts >= state.first_row, b > eased
        kinds = self.conditions.strict[slice(*self.conditions.starts[state.condition :][:2])]
        if FIRM in kinds and is_row.sum() < len(kinds):
            # Classes may tie on all of the cell. Assumed sides can have left it without volume.
            inside = self._with_room(A, b, point, (cuts >= state.n_walls) & self._varies(A))
        else:
            inside = self._with_room(A, b, point, is_row)
            if inside is None:  # it is thin, which only a strict row forbids
                inside = self._with_room(A, b, point, is_strict) if is_strict.any() else point
        return None if inside is None else Find(point, inside)

    def _with_room(self, A: Floats, b: Floats, point: Floats, rows: Booleans) -> Floats | None:
        """A point of A·u ≤ b near `point` that is well clear of the marked rows, if any is."""
        lower = np.append(np.maximum(self.chart.lower, point - _NEAR), -np.inf)
        upper = np.append(np.minimum(self.chart.upper, point + _NEAR), 1.0)
        gain = np.eye(1, len(point) + 1, len(point))[0]
        limits = np.where(rows, b, np.maximum(b, A @ point))
        found = maximise(gain, np.column_stack([A, rows]), limits, lower, upper)
        return found.point[:-1] if found and found.point[-1] > 4 * SOLVER_PRECISION else None

    def _varies(self, A: Floats) -> Booleans:
        """Which of the rows, of length 1, are not constant on the domain."""
        rest = A - A @ np.linalg.pinv(self._equations) @ self._equations
        return np.asarray(np.linalg.norm(rest, axis=1) > DOUBT)

    @cached_property
    def _equations(self) -> Floats:
        """(equations, dimension): the unit normals of the walls whose opposite is a wall too."""
        walls = self.chart.walls.coefficients
        listed = set(map(tuple, walls))
        normals = walls[[tuple(-wall) in listed for wall in walls], :-1]
        return np.asarray(normals / np.linalg.norm(normals, axis=1, keepdims=True))
