"""How high and how low planes get on a tableau's cell."""

import math
from typing import Any

from conefold.arrays import Floats
from conefold.search.bits import bit
from conefold.search.kernels import inline, kernel
from conefold.search.lanes import larger, load16, plus, smaller, times
from conefold.search.maps import Maps
from conefold.search.simplex.climbing import ENDLESS, SIGN, SUMMIT, climb
from conefold.search.simplex.tableau import FAR, LOWER, UPPER, SimplexCell, copy_level, load_unit


@inline
def value_somewhere(cell: SimplexCell, maps: Maps, depth: int, unit: int) -> float:
    value: float = maps.planes[maps.dimension, unit]
    for axis in range(maps.dimension):
        value += maps.planes[axis, unit] * cell.values[cell.frames[depth].level, axis]
    return value


@inline
def stays_above(cell: SimplexCell, maps: Maps, depth: int, stage: int, unit: int) -> bool:
    if maps.above[unit >> 6] & bit(unit):  # the screen has shown it for the whole box
        return True
    load_unit(cell, maps, cell.frames[depth].level, depth, stage, unit)
    return climb(cell, maps, cell.frames[depth].level, depth, -1.0, SIGN, 0.0) < 0


@kernel
def highest(
    cell: SimplexCell, maps: Maps, depth: int, stage: int, unit: int, floor: float
) -> float:
    level = cell.frames[depth].level + 1
    copy_level(cell, maps, level - 1, depth)  # so that asking changes nothing about the walk
    load_unit(cell, maps, level, depth, stage, unit)
    outcome = climb(cell, maps, level, depth, 1.0, SUMMIT, floor * cell.frames[depth].scale)
    value: float = maps.planes[maps.dimension, unit]
    for axis in range(maps.dimension):
        maps.summit[axis] = cell.values[level, axis]
        value += maps.planes[axis, unit] * maps.summit[axis]
    maps.summit[maps.dimension] = outcome != ENDLESS
    return math.inf if outcome == ENDLESS else -math.inf if outcome < 0 else value


@inline
def reach(cell: SimplexCell, maps: Maps, depth: int) -> float:
    furthest = 1.0
    for axis in range(maps.dimension):
        furthest = max(furthest, -cell.bounds[LOWER, axis], cell.bounds[UPPER, axis])
    return furthest


@inline
def list_corners(cell: SimplexCell, maps: Maps, depth: int, corners: Floats) -> int:
    return 0


@inline
def span(cell: SimplexCell, maps: Maps, depth: int, planes: Floats, unit: int) -> tuple[Any, Any]:
    """By interval arithmetic on the domain's box."""
    least = most = load16(planes, (maps.dimension, unit))
    for axis in range(maps.dimension):
        gradient = load16(planes, (axis, unit))
        at_lower = times(gradient, max(cell.bounds[LOWER, axis], -FAR))
        at_upper = times(gradient, min(cell.bounds[UPPER, axis], FAR))
        least = plus(least, smaller(at_lower, at_upper))
        most = plus(most, larger(at_lower, at_upper))
    return least, most


@inline
def possible_signs(cell: SimplexCell, maps: Maps, depth: int, word: int) -> tuple[int, int]:
    undecided = cell.undecided[depth, word]
    return maps.above[word] | undecided, maps.below[word] | undecided
