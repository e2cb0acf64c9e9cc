"""Bounds on planes over a ball and its cuts, from the prices that were last found.

Every point of the cell has cost(u) − pull·u ≤ allowance. So for any weight w > 0,

    a·u ≤ (allowance + max over the box of ((pull + w·a)·u − cost(u))) / w

and a few halvings find a good w. The nearer the cell is to being empty, the tighter this gets.
"""

import math
from typing import Any

from conefold.arrays import Floats
from conefold.search.balls.ball import HIGH, LOW, PULL, Ball, respond
from conefold.search.kernels import inline
from conefold.search.lanes import (
    choose,
    exceeds,
    load16,
    magnitude,
    minus,
    multiply_add,
    over,
    plus,
    smaller,
    times,
    zeros16,
)
from conefold.search.maps import Maps

_HALVINGS = 7
_TINY = 1e-100


@inline
def span(ball: Ball, maps: Maps, depth: int, planes: Floats, unit: int) -> tuple[Any, Any]:
    sizes, strength = plus(zeros16(), _TINY), ball.state.threshold * maps.dimension / 4 + _TINY
    for axis in range(maps.dimension):
        sizes = plus(sizes, magnitude(load16(planes, (axis, unit))))
        strength += abs(ball.work[PULL, axis]) + ball.state.radius / maps.dimension
    least = most = zeros16()
    for side in range(2):
        least = most
        most = _highest(ball, maps, planes, unit, 2.0 * side - 1.0, over(strength, sizes))
    constants = load16(planes, (maps.dimension, unit))
    return minus(constants, least), plus(constants, most)


@inline
def _highest(ball: Ball, maps: Maps, planes: Floats, unit: int, sign: float, weights: Any) -> Any:
    """Lanes of upper bounds on sign·a·u, for the gradients a of 16 planes."""
    state, best, stride = ball.state, plus(zeros16(), math.inf), 16.0
    softness, half = 1 / state.curvature, state.curvature / 2
    for _ in range(_HALVINGS):
        gains, spare, signed = zeros16(), plus(zeros16(), state.allowance), times(weights, sign)
        for axis in range(maps.dimension):
            gradient, pull = load16(planes, (axis, unit)), ball.work[PULL, axis]
            low, high = ball.box[LOW, axis], ball.box[HIGH, axis]
            point = respond(ball, multiply_add(signed, gradient, pull), softness, low, high)
            gains = multiply_add(gradient, point, gains)
            spare = multiply_add(point, multiply_add(point, -half, pull), spare)
            spare = multiply_add(magnitude(point), -state.threshold, spare)
        best = smaller(multiply_add(gains, sign, over(spare, weights)), best)
        weights = choose(exceeds(spare, 0.0), times(weights, stride), times(weights, 1 / stride))
        stride = math.sqrt(stride)
    return best


@inline
def possible_signs(ball: Ball, maps: Maps, depth: int, word: int) -> tuple[int, int]:
    undecided = ball.undecided[depth, word]
    return maps.above[word] | undecided, maps.below[word] | undecided
