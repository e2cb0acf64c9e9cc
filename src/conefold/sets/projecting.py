"""The point of a polyhedron that is nearest to the origin."""

from typing import Any

import numpy as np

from conefold.arrays import Floats
from conefold.sets.programs import SOLVER_PRECISION, optimum_of, solved

_GUESSES = 20  # at which bounds hold, before they are all treated as rows


def least_norm(A: Floats, b: Floats, lower: Floats, upper: Floats, norm: float) -> Floats | None:
    """The point of least 1-, 2- or max-norm with A·x ≤ b and lower ≤ x ≤ upper, if there is any.

    Rows have length 1, and the answer is most accurate if its norm is near 1.
    """
    size = A.shape[1]
    if norm == 2:
        return _least_squares(A, b, lower, upper)
    if norm == 1:  # x is the difference of two points that are not negative
        gain, rows = -np.ones(2 * size), np.hstack([A, -A])
        lower, upper = np.append(lower, -upper).clip(min=0), np.append(upper, -lower).clip(min=0)
    else:  # a further coordinate is at least the magnitude of each
        from scipy import sparse

        axes = sparse.vstack([sparse.eye_array(size), -sparse.eye_array(size)])
        blocks: Any = [[A, None], [axes, -np.ones((2 * size, 1))]]
        rows = sparse.block_array(blocks)
        gain, b = -np.eye(1, size + 1, size)[0], np.append(b, np.zeros(2 * size))
        lower, upper = np.append(lower, 0.0), np.append(upper, np.inf)
    solver = solved(gain, rows, b, lower, upper)
    if solver.getModelStatus().name == "kInfeasible":
        return None
    point = optimum_of(solver).point
    return point[:size] - point[size:] if norm == 1 else point[:size]


def _least_squares(A: Floats, b: Floats, lower: Floats, upper: Floats) -> Floats | None:
    """An image has hundreds of coordinates at their bounds. As rows they would be slow."""
    point, free = np.zeros(A.shape[1]), np.ones(A.shape[1], bool)
    for _ in range(_GUESSES):
        prices = _least_distance(A[:, free], b - A[:, ~free] @ point[~free])
        if prices is None:
            break
        pull = -prices @ A
        clipped = np.clip(pull, lower, upper)
        if np.array_equal(clipped, np.where(free, pull, point)):
            return clipped
        point, free = clipped, clipped == pull

    axes, bounds = np.eye(A.shape[1]), np.append(-lower, upper)
    rows = np.vstack([A, np.vstack([-axes, axes])[np.isfinite(bounds)]])
    prices = _least_distance(rows, np.append(b, bounds[np.isfinite(bounds)]))
    return None if prices is None else np.clip(-prices @ rows, lower, upper)


def _least_distance(A: Floats, b: Floats) -> Floats | None:
    """Prices (rows,) such that -prices·A is the shortest x with A·x ≤ b, by Lawson and Hanson."""
    from scipy.optimize import nnls

    if np.all(b >= 0):
        return np.zeros(len(b))
    columns, aim = -np.vstack([A.T, b]), np.eye(1, A.shape[1] + 1, A.shape[1])[0]
    weights, misfit = nnls(columns, aim, maxiter=30 * len(b) + 100)
    if misfit <= SOLVER_PRECISION:
        return None
    prices = weights / misfit**2
    point = -prices @ A
    margin = SOLVER_PRECISION * max(1.0, np.abs(point).max(initial=0.0))
    return np.asarray(prices) if np.all(A @ point - b <= margin) else None
