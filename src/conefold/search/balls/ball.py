"""The storage of a ball and its cuts.

The ball is centred on the chart's origin. It is the part of a box where the *cost*

    Σ threshold·|u[i]| + curvature·u[i]² / 2

is within a budget. That form covers all three norms, and it separates by coordinate: the point at
which the cost less a linear *pull* is least can be read off one coordinate at a time.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from conefold.arrays import Floats, Integers, Words
from conefold.search.chart import Chart
from conefold.search.kernels import inline, kernel
from conefold.search.lanes import larger, minus, smaller, times
from conefold.search.maps import Maps
from conefold.search.memory import Capacity, OutOfCells, buffer, fields, integers, round_up
from conefold.tolerance import DOUBT, MEMBERSHIP

LOWER, UPPER, LOW, HIGH = 0, 1, 2, 3  # rows of `box`: the domain's bounds, then the ball's
PULL, POINT, TURN = 0, 1, 2  # rows of `work`
EASED, TRUE = 0, 1  # rows of `constants`

# A trace of curvature makes the 1-norm's nearest point move continuously with the pull.
_SMOOTHING = 2.0**-12
_FLAT = 1e-100  # in place of no curvature at all
_LEAST_MARGIN = 2.0**6 * MEMBERSHIP / DOUBT

# At each depth: how many cuts there are; the `stage`; the `unit` that splits there, the `side`
# that is being searched, and whether the other is still `waiting`.
_FRAME = fields("n_cuts stage unit side waiting")
# The first `n_walls` cuts are the domain's; at a leaf, those from `first_row` are the condition's.
# In the max-norm the ball is just the box, and `stiffness` stands in for the curvature while
# prices are sought. `allowance` is the budget plus the cuts' constants at the last prices.
_STATE = fields(
    "depth condition steps n_walls first_row",
    "norm radius threshold curvature stiffness budget allowance",
)


class Ball(NamedTuple):
    box: Floats  # (4, columns)
    normals: Floats  # (cuts, columns), of length 1: a cut keeps normal·u + constant ≥ 0
    constants: Floats  # (2, cuts): with room for rounding or a margin, and without
    prices: Floats  # (depth, cuts)
    frames: Any  # (depth,) records
    undecided: Words  # (depth, words): the current stage's units that may still cut
    work: Floats  # (3, columns)
    active: Integers  # working space, for the cuts that have a price
    system: Floats  # (active, active + 2): working space, for Newton's step
    kinks: Floats  # (4 columns,): working space, for its length
    state: Any


def make_ball(chart: Chart, maps: Maps, norm: float, capacity: Capacity) -> Ball:
    n_columns = round_up(max(chart.dimension, 1), 8)
    n_cuts = 4 * capacity.depth * capacity.cells + len(chart.walls.coefficients)
    n_active = min(n_cuts, chart.dimension + 8)
    box, state = buffer(4, n_columns), buffer(1, dtype=_STATE)[0]
    box[:LOW, : chart.dimension] = chart.lower, chart.upper
    state.norm, state.threshold = norm, norm == 1
    state.curvature = {1: _SMOOTHING, 2: 1.0, math.inf: _FLAT}[norm]
    state.stiffness = _SMOOTHING if norm == 1 else 1.0
    return Ball(
        box,
        buffer(n_cuts, n_columns),
        buffer(2, n_cuts),
        buffer(capacity.depth + 1, n_cuts),
        buffer(capacity.depth + 1, dtype=_FRAME),
        integers(capacity.depth + 1, len(maps.above)),
        buffer(3, n_columns),
        integers(n_active),
        buffer(n_active, n_active + 2),
        buffer(4 * n_columns),
        state,
    )


def set_radius(ball: Ball, radius: float, weights: Floats) -> bool:
    """Make it hold every u whose weights·u is within `radius`. False if it misses the domain's box.

    An axis whose weight is under 1 must be short, for the budget grows by the cost of all of it.
    """
    state, box, reach = ball.state, ball.box[:, : len(weights)], radius / weights
    box[LOW], box[HIGH] = np.maximum(box[LOWER], -reach), np.minimum(box[UPPER], reach)
    lengths = np.append(radius, np.maximum(-box[LOW], box[HIGH])[weights < 1])
    state.radius = lengths.max()
    state.budget = state.threshold * lengths.sum() + state.curvature * (lengths @ lengths) / 2
    if state.norm == math.inf:
        state.budget *= ball.box.shape[1]
    return bool((box[LOW] <= box[HIGH]).all())


@inline
def respond(ball: Ball, pull: Any, softness: float, low: Any, high: Any) -> Any:
    """Lanes of the point at which the cost, of curvature 1 / softness, less pull·u is least."""
    threshold = ball.state.threshold
    excess = minus(pull, smaller(larger(pull, -threshold), threshold))
    return smaller(larger(times(excess, softness), low), high)


@kernel
def add_cut(
    ball: Ball, maps: Maps, depth: int, unit: int, sign: float, doubt: float, is_strict: bool
) -> bool:
    """Keep only where sign·unit ≥ 0, or if it `is_strict`, clearly more. False if plainly nowhere.

    `doubt` is that of the unit's stage.
    """
    frame, size, squares, steepness = ball.frames[depth], maps.dimension, 0.0, 0.0
    for axis in range(size):
        squares += maps.planes[axis, unit] ** 2
        steepness += abs(maps.planes[axis, unit])
    constant = sign * maps.planes[size, unit]
    # Where the constants dwarf the slopes, all of the doubt would be much of the ball.
    margin = min(doubt, max(doubt * _LEAST_MARGIN, DOUBT * steepness)) * is_strict
    eased = constant + doubt * (MEMBERSHIP / DOUBT) - margin
    if abs(eased) > steepness * ball.state.radius or squares == 0:
        return bool(eased >= 0)
    cut, scale = frame.n_cuts, 1 / math.sqrt(squares)
    if cut == len(ball.normals):
        raise OutOfCells
    for axis in range(size):
        ball.normals[cut, axis] = sign * scale * maps.planes[axis, unit]
    ball.constants[EASED, cut], ball.constants[TRUE, cut] = scale * eased, scale * constant
    ball.prices[depth, cut], frame.n_cuts = 0.0, cut + 1
    return True


@kernel
def drop_free_cuts(ball: Ball, maps: Maps, depth: int, start: int) -> None:
    """Forget the cuts from `start` on that have no price."""
    frame, kept = ball.frames[depth], start
    for cut in range(start, frame.n_cuts):
        if ball.prices[depth, cut] > 0:
            for axis in range(maps.dimension):
                ball.normals[kept, axis] = ball.normals[cut, axis]
            for row in range(2):
                ball.constants[row, kept] = ball.constants[row, cut]
            ball.prices[depth, kept] = ball.prices[depth, cut]
            kept += 1
    frame.n_cuts = kept


@kernel
def copy_frame(ball: Ball, depth: int) -> None:
    """Make the cell at depth + 1 the same as that at `depth`."""
    parent, child = ball.frames[depth], ball.frames[depth + 1]
    child.n_cuts, child.stage = parent.n_cuts, parent.stage
    for cut in range(parent.n_cuts):
        ball.prices[depth + 1, cut] = ball.prices[depth, cut]
    for word in range(ball.undecided.shape[1]):
        ball.undecided[depth + 1, word] = ball.undecided[depth, word]
