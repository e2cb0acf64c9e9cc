"""What a finished tableau's cell can say about itself."""

import math

from conefold.arrays import Integers
from conefold.search.bits import bit
from conefold.search.kernels import inline, kernel
from conefold.search.maps import Maps
from conefold.search.noise import noise_at, update_noise
from conefold.search.records import Records
from conefold.search.simplex.climbing import climb
from conefold.search.simplex.tableau import SimplexCell, copy_level, load_unit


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
    return climb(cell, maps, cell.frames[depth].level, depth, -1.0, False) < 0


@kernel
def list_facets(cell: SimplexCell, maps: Maps, depth: int, stage: int, found: Integers) -> int:
    """A bound is a facet if the cell reaches past it once it is lifted."""
    size, level, n_found = maps.dimension, cell.frames[depth].level, 0
    for variable in range(size + depth):
        for side in range(2 if variable != size else 0):
            bound = cell.bounds[side, variable]
            if math.isinf(bound):
                continue
            is_axis = variable < size  # a bound's unit points inwards on both sides
            unit = 1 + 2 * variable + side if is_axis else maps.cuts[variable - size]
            copy_level(cell, maps, level, depth)
            load_unit(cell, maps, level + 1, depth, stage, unit)
            cell.bounds[side, variable] = math.inf if side else -math.inf
            if (
                climb(cell, maps, level + 1, depth, 1.0 if side and not is_axis else -1.0, False)
                > 0
            ):
                found[n_found] = unit
                n_found += 1
            cell.bounds[side, variable] = bound
    return n_found


@kernel
def vanishes_on(
    cell: SimplexCell, maps: Maps, depth: int, stage: int, unit: int, facet: int
) -> bool:
    """It does if its plane is a multiple of the facet's, to within the noise of both."""
    update_noise(maps, stage)
    size, planes, steepest = maps.dimension, maps.planes, 0
    for axis in range(size):
        steepest = axis if abs(planes[axis, facet]) > abs(planes[steepest, facet]) else steepest
    ratio = planes[steepest, unit] / planes[steepest, facet]
    distance = abs(planes[size, facet] / planes[steepest, facet])
    for row in range(size + 1):
        reach, weight = (distance, 1.0) if row == size else (1.0, 0.0)
        noise = noise_at(maps, unit, reach, weight) + abs(ratio) * noise_at(
            maps, facet, reach, weight
        )
        if abs(planes[row, unit] - ratio * planes[row, facet]) > 2 * noise:
            return False
    return True


@inline
def describe_face(cell: SimplexCell, maps: Maps, depth: int, facet: int, records: Records) -> None:
    """A tableau does not know its vertices. Whoever wants them walks there with the other cell."""
