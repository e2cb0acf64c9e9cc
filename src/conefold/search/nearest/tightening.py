"""Linear bounds as cuts of a ball.

A point that meets a condition is above zero on every plane that is above one of its rows. The same
goes for a later unit whose side is assumed.
"""

import math

from conefold.search.balls.ball import POINT, Ball, add_cut, drop_free_cuts
from conefold.search.balls.pricing import find_prices
from conefold.search.kernels import inline, kernel
from conefold.search.maps import Maps
from conefold.search.relaxation import Relaxation, assumed_side
from conefold.search.substitution import reset_tilts, retilt, substitute
from conefold.tolerance import DOUBT

_ROUNDS = 3  # more of them hardly ever save a split


@inline
def cut_by_bounds(ball: Ball, maps: Maps, relaxation: Relaxation, depth: int) -> bool:
    """Cut off the nearest point while bounds show that it fails. False if no point is left."""
    n_before, doubt = ball.frames[depth].n_cuts, DOUBT * relaxation.state.peak
    reset_tilts(relaxation)
    for _ in range(_ROUNDS):
        for axis in range(maps.dimension):
            maps.summit[axis] = ball.work[POINT, axis]
        maps.summit[maps.dimension], n_cuts, inside = 1.0, ball.frames[depth].n_cuts, True
        for stage in range(ball.frames[depth].stage + 1, maps.leads - 1):
            for unit in range(maps.stages.table[stage].start, maps.stages.table[stage].stop):
                side = assumed_side(relaxation, unit)
                if side and _bound_at_summit(maps, relaxation, stage, unit, side) < -doubt:
                    inside &= add_cut(ball, maps, depth, maps.spare, 1.0, doubt, False)
        if _worst_row(ball, maps, relaxation) < -doubt:
            inside &= add_cut(ball, maps, depth, maps.spare, 1.0, doubt, False)
        if inside and ball.frames[depth].n_cuts == n_cuts:
            break
        if not (inside and find_prices(ball, maps, depth)):
            return False
    drop_free_cuts(ball, maps, depth, n_before)
    return True


@inline
def _worst_row(ball: Ball, maps: Maps, relaxation: Relaxation) -> float:
    """`_bound_at_summit` for the row of the condition whose bound is lowest."""
    starts, first = maps.conditions.starts, maps.stages.table[maps.leads - 1].start
    start, stop = first + starts[ball.state.condition], first + starts[ball.state.condition + 1]
    worst, least = start, math.inf
    for unit in range(start, stop if stop > start + 1 else start):
        value = _bound_at_summit(maps, relaxation, maps.leads - 1, unit, 1)
        if value < least:
            worst, least = unit, value
    return _bound_at_summit(maps, relaxation, maps.leads - 1, worst, 1)


@kernel
def _bound_at_summit(maps: Maps, relaxation: Relaxation, stage: int, unit: int, side: int) -> float:
    """Make the spare unit a plane above side·unit that is low at the summit; its value there."""
    for attempt in range(2):
        if attempt:
            retilt(maps, relaxation, 1.0)
        for row in range(maps.dimension + 1 + relaxation.state.n_loose):
            is_used = row < relaxation.n_rows[stage]
            relaxation.mix[row] = side * relaxation.forms[row, unit] if is_used else 0.0
        substitute(maps, relaxation)
    return value_at_summit(maps, maps.spare)


@kernel
def value_at_summit(maps: Maps, unit: int) -> float:
    value: float = maps.planes[maps.dimension, unit]
    for axis in range(maps.dimension):
        value += maps.planes[axis, unit] * maps.summit[axis]
    return value
