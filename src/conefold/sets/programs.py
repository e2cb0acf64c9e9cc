"""Linear programs outside the hot loop, solved by HiGHS."""

from typing import Any, NamedTuple

import numpy as np

from conefold.arrays import Floats
from conefold.errors import ConefoldError

SOLVER_PRECISION = 1e-9
"""HiGHS meets its constraints to about this, on a problem whose numbers are near 1."""

_ZOOM = 1e-4


class Optimum(NamedTuple):
    point: Floats  # (coordinates,)
    prices: Floats  # (rows,): the dual solution, positive on the rows that hold the optimum back


def maximise(gain: Floats, A: Floats, b: Floats, lower: Floats, upper: Floats) -> Optimum | None:
    """Maximise gain·x over A·x ≤ b and lower ≤ x ≤ upper, a set with points; None if unbounded."""
    solver = _solved(gain, A, b, lower, upper)
    return None if solver.getModelStatus().name == "kUnbounded" else _optimum(solver)


def _solved(gain: Floats, A: Any, b: Floats, lower: Floats, upper: Floats) -> Any:
    """HiGHS after its run. `A` may be sparse."""
    import highspy  # boxes, the usual domains, never need it

    solver = highspy.Highs()
    solver.setOptionValue("output_flag", False)
    solver.setOptionValue("presolve", "off")  # it cannot tell unbounded from empty
    solver.setOptionValue("small_matrix_value", 1e-12)
    solver.setOptionValue("primal_feasibility_tolerance", SOLVER_PRECISION)
    solver.setOptionValue("dual_feasibility_tolerance", SOLVER_PRECISION)
    solver.addVars(len(gain), lower, upper)
    solver.changeColsCost(len(gain), np.arange(len(gain)), -gain)
    if isinstance(A, np.ndarray):
        rows, columns = np.nonzero(A)
        starts, values = np.searchsorted(rows, np.arange(len(b))), A[rows, columns]
    else:
        A = A.tocsr()
        starts, columns, values = A.indptr[:-1], A.indices, A.data
    solver.addRows(len(b), np.full(len(b), -np.inf), b, len(values), starts, columns, values)
    solver.run()
    return solver


def _optimum(solver: Any) -> Optimum:
    status = solver.getModelStatus()
    if status.name != "kOptimal":
        raise ConefoldError(
            f"a linear program ended as {solver.modelStatusToString(status)!r}; the polyhedron "
            "is too badly conditioned, so rescale its coordinates or drop near-duplicate rows"
        )
    solution = solver.getSolution()
    return Optimum(np.array(solution.col_value), -np.array(solution.row_dual))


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
        rows = sparse.block_array([[A, None], [axes, -np.ones((2 * size, 1))]])
        gain, b = -np.eye(1, size + 1, size)[0], np.append(b, np.zeros(2 * size))
        lower, upper = np.append(lower, 0.0), np.append(upper, np.inf)
    solver = _solved(gain, rows, b, lower, upper)
    if solver.getModelStatus().name == "kInfeasible":
        return None
    point = _optimum(solver).point
    return point[:size] - point[size:] if norm == 1 else point[:size]


def _least_squares(A: Floats, b: Floats, lower: Floats, upper: Floats) -> Floats | None:
    """Lawson and Hanson's least distance program. Bounds become rows only once they are broken."""
    from scipy.optimize import nnls

    size = A.shape[1]
    bounds, used = np.append(-lower, upper), np.zeros(2 * size, bool)
    while True:
        sides, axes = np.divmod(np.flatnonzero(used), size)
        walls = np.zeros((len(axes), size))
        walls[np.arange(len(axes)), axes] = 2 * sides - 1
        rows, limits = np.vstack([A, walls]), np.append(b, bounds[used])
        point = np.zeros(size)
        if np.any(limits < 0):
            columns, aim = -np.vstack([rows.T, limits]), np.eye(1, size + 1, size)[0]
            weights = nnls(columns, aim, maxiter=30 * len(rows) + 100)[0]
            point = np.linalg.lstsq(rows[weights > 0], limits[weights > 0])[0]
        margin = SOLVER_PRECISION * max(1.0, np.abs(point).max(initial=0.0))
        if np.any(rows @ point - limits > margin):
            return None
        broken = ~used & (np.append(-point, point) > bounds)
        if not broken.any():
            return np.clip(point, lower, upper)
        used |= broken


def deepest_point(A: Floats, b: Floats) -> Optimum:
    """The point whose least slack in A·x ≤ b is largest, for rows of unit length.

    The slack is negative for an empty set and zero for a flat one; then the prices single out the
    rows to blame. While it is too small for the solver to be sure of, the set is magnified around
    the last answer and solved again.
    """
    size = A.shape[1]
    with_depth = np.column_stack([A, np.ones(len(A))])
    gain = np.append(np.zeros(size), 1.0)
    centre, unit, reach = np.zeros(size), max(1.0, _ZOOM * np.max(-b, initial=0.0)), np.inf
    for _ in range(4):
        limits = np.full(size, reach)
        slack = (b - A @ centre) / unit
        optimum = maximise(
            gain, with_depth, slack, -np.append(limits, np.inf), np.append(limits, 1)
        )
        assert optimum is not None  # the depth has an upper bound
        centre, prices = centre + unit * optimum.point[:-1], optimum.prices
        if abs(optimum.point[-1]) > _ZOOM:
            break
        unit, reach = unit * _ZOOM, 1 / _ZOOM
    return Optimum(centre, prices)
