"""The cheapest point that a ball's cuts allow, found through their prices.

Prices pull the point along the cuts' normals. The least cost less what the prices earn is a lower
bound on the cost of any allowed point, and it is concave and piecewise quadratic in the prices.
Newton's method raises it, one broken cut at a time, until it is the true cost or over the budget.
"""

import math

from conefold.search.balls.ball import EASED, HIGH, LOW, POINT, PULL, TURN, Ball, respond
from conefold.search.kernels import inline, kernel
from conefold.search.lanes import (
    choose,
    exceeds,
    load8,
    magnitude,
    minus,
    multiply_add,
    store,
    times,
    total,
    zeros8,
)
from conefold.search.maps import Maps
from conefold.tolerance import MEMBERSHIP, NOISE

_SOLVED = 2.0**-36  # a cut that is broken by less than this share of the radius counts as met
_DAMPING = 2.0**-40  # gives dependent cuts a step too, whose length the line search then finds


@kernel
def find_prices(ball: Ball, maps: Maps, depth: int) -> bool:
    """Leave the cheapest allowed point in `work`. False only if the ball surely has none."""
    n_cuts, n_active = ball.frames[depth].n_cuts, 0
    for cut in range(n_cuts):
        if ball.prices[depth, cut] > 0:
            ball.active[n_active], n_active = cut, n_active + 1
    for _ in range(50 + 4 * n_cuts):
        if _apply_prices(ball, depth, n_active):
            return False
        worst, unmet, imbalance = _survey_cuts(ball, depth, n_cuts)
        if max(unmet, imbalance) <= _SOLVED * ball.state.radius:
            return True
        if unmet > imbalance and n_active < len(ball.active):
            ball.active[n_active], n_active = worst, n_active + 1
        n_active = _improve_prices(ball, maps, depth, n_active)
    for cut in range(n_cuts):  # prices that would not settle are no start for the next search
        ball.prices[depth, cut] = 0.0
    return not _apply_prices(ball, depth, 0)


@inline
def _apply_prices(ball: Ball, depth: int, n_active: int) -> bool:
    """Work out the pull, the point and the allowance. True if they prove the cell empty."""
    state, work, allowance = ball.state, ball.work, ball.state.budget * (1 + MEMBERSHIP)
    for index in range(n_active):
        cut = ball.active[index]
        constant = ball.constants[EASED, cut]
        rounding = NOISE * (abs(constant) + state.radius * work.shape[1])
        allowance += ball.prices[depth, cut] * (constant + rounding)
    state.allowance, costs = allowance, zeros8()
    for block in range(0, work.shape[1], 8):
        pull, low, high = zeros8(), load8(ball.box, (LOW, block)), load8(ball.box, (HIGH, block))
        for index in range(n_active):
            cut = ball.active[index]
            pull = multiply_add(ball.prices[depth, cut], load8(ball.normals, (cut, block)), pull)
        store(work, (PULL, block), pull)
        store(work, (POINT, block), respond(ball, pull, 1 / state.stiffness, low, high))
        point = respond(ball, pull, 1 / state.curvature, low, high)
        costs = multiply_add(point, minus(times(point, state.curvature / 2), pull), costs)
        costs = multiply_add(magnitude(point), state.threshold, costs)
    return bool(total(costs) > allowance)


@inline
def _survey_cuts(ball: Ball, depth: int, n_cuts: int) -> tuple[int, float, float]:
    """The unpriced cut that is broken most, by how much, and how far any priced one is off."""
    worst, unmet, imbalance = 0, 0.0, 0.0
    for cut in range(n_cuts):
        slack = _slack(ball, cut)
        if ball.prices[depth, cut] > 0:
            imbalance = max(imbalance, abs(slack))
        elif -slack > unmet:
            worst, unmet = cut, -slack
    return worst, unmet, imbalance


@inline
def _slack(ball: Ball, cut: int) -> float:
    terms = zeros8()
    for block in range(0, ball.work.shape[1], 8):
        normal = load8(ball.normals, (cut, block))
        terms = multiply_add(normal, load8(ball.work, (POINT, block)), terms)
    slack: float = total(terms) + ball.constants[EASED, cut]
    return slack


@inline
def _improve_prices(ball: Ball, maps: Maps, depth: int, n_active: int) -> int:
    """Take one step, and return how many cuts still have a price."""
    steps, longest, blocking = ball.system.shape[1] - 1, 0.0, -1
    while longest == 0 and n_active:
        if blocking >= 0:  # a cut without a price cannot lose any
            n_active -= 1
            ball.active[blocking] = ball.active[n_active]
        _newton_step(ball, n_active)
        longest, blocking = math.inf, -1
        for index in range(n_active):
            price, step = ball.prices[depth, ball.active[index]], ball.system[index, steps]
            if step < 0 and price / -step < longest:
                longest, blocking = price / -step, index

    length, n_kept = _best_length(ball, maps, n_active, longest), 0
    for index in range(n_active):
        cut = ball.active[n_kept] = ball.active[index]
        price = ball.prices[depth, cut] + length * ball.system[index, steps]
        ball.prices[depth, cut] = (
            0.0 if index == blocking and length == longest else max(price, 0.0)
        )
        n_kept += ball.prices[depth, cut] > 0
    return n_kept


@inline
def _newton_step(ball: Ball, n_active: int) -> None:
    """Solve for the change of prices that would meet the active cuts, in `system`'s last column."""
    system, steps = ball.system, ball.system.shape[1] - 1
    for row in range(n_active):  # Cholesky's factor and the forward solve, a row at a time
        target = -_slack(ball, ball.active[row]) * ball.state.stiffness
        for column in range(row + 1):
            entry = _coupling(ball, ball.active[row], ball.active[column])
            for inner in range(column):
                entry -= system[row, inner] * system[column, inner]
            if column < row:
                system[row, column] = entry / system[column, column]
                target -= system[row, column] * system[column, steps]
            else:
                system[row, row] = math.sqrt(max(entry, 0.0) + _DAMPING)
        system[row, steps] = target / system[row, row]
    for row in range(n_active - 1, -1, -1):
        for later in range(row + 1, n_active):
            system[row, steps] -= system[later, row] * system[later, steps]
        system[row, steps] /= system[row, row]


@inline
def _coupling(ball: Ball, first: int, second: int) -> float:
    """The product of two normals, over the coordinates that are free to follow the pull."""
    terms = zeros8()
    for block in range(0, ball.work.shape[1], 8):
        point = load8(ball.work, (POINT, block))
        free = exceeds(point, load8(ball.box, (LOW, block)))
        free &= exceeds(load8(ball.box, (HIGH, block)), point)
        free &= ~exceeds(ball.state.threshold, magnitude(load8(ball.work, (PULL, block))))
        normal = choose(free, load8(ball.normals, (first, block)), 0.0)
        terms = multiply_add(normal, load8(ball.normals, (second, block)), terms)
    product: float = total(terms)
    return product


@inline
def _best_length(ball: Ball, maps: Maps, n_active: int, longest: float) -> float:
    """How far to go along the step: to where the bound, whose slope is piecewise linear, peaks."""
    steps, drift = ball.system.shape[1] - 1, 0.0
    for block in range(0, ball.work.shape[1], 8):
        turn = zeros8()
        for index in range(n_active):
            normal = load8(ball.normals, (ball.active[index], block))
            turn = multiply_add(ball.system[index, steps], normal, turn)
        store(ball.work, (TURN, block), turn)
    for index in range(n_active):
        drift += ball.system[index, steps] * ball.constants[EASED, ball.active[index]]

    near, near_slope, far = 0.0, _slope(ball, drift, 0.0), min(longest, 1.0)
    far_slope = _slope(ball, drift, far)
    if near_slope <= 0 or abs(far_slope) <= _SOLVED * near_slope:
        return far * (near_slope > 0)
    if far_slope > 0:  # past every kink the slope is constant, so some way on will do for ever
        near, near_slope, far = far, far_slope, min(longest, 1024.0)
        far_slope = _slope(ball, drift, far)
        if far_slope >= 0:
            return far

    n_kinks = _list_kinks(ball, maps, near, far)
    while n_kinks:
        middle = ball.kinks[n_kinks >> 1]
        slope = _slope(ball, drift, middle)
        if slope > 0:
            near, near_slope = middle, slope
        else:
            far, far_slope = middle, slope
        n_listed, n_kinks = n_kinks, 0
        for index in range(n_listed):
            kink = ball.kinks[n_kinks] = ball.kinks[index]
            n_kinks += (near < kink) & (kink < far)
    return near + (far - near) * near_slope / (near_slope - far_slope)


@kernel
def _slope(ball: Ball, drift: float, length: float) -> float:
    terms = zeros8()
    for block in range(0, ball.work.shape[1], 8):
        turn = load8(ball.work, (TURN, block))
        pull = multiply_add(turn, length, load8(ball.work, (PULL, block)))
        low, high = load8(ball.box, (LOW, block)), load8(ball.box, (HIGH, block))
        terms = multiply_add(turn, respond(ball, pull, 1 / ball.state.stiffness, low, high), terms)
    slope: float = -total(terms) - drift
    return slope


@inline
def _list_kinks(ball: Ball, maps: Maps, near: float, far: float) -> int:
    """List the lengths between `near` and `far` at which a coordinate starts or stops moving."""
    state, n_kinks = ball.state, 0
    for axis in range(maps.dimension):
        pull, pace = ball.work[PULL, axis], 1 / ball.work[TURN, axis]
        for which in range(4 if state.threshold else 2):
            place = ball.box[LOW + which, axis] if which < 2 else 0.0
            threshold = math.copysign(state.threshold, place if which < 2 else which - 2.5)
            kink = ball.kinks[n_kinks] = (threshold + state.stiffness * place - pull) * pace
            n_kinks += (near < kink) & (kink < far)
    return n_kinks
