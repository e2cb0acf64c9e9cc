"""How high and how low planes get on a cell of vertices."""

import math
from typing import Any

from conefold.arrays import Floats
from conefold.search.kernels import inline, kernel
from conefold.search.lanes import (
    larger,
    load4,
    load16,
    multiply_add,
    over,
    plus,
    smaller,
    store,
    times,
    zeros16,
)
from conefold.search.maps import Maps
from conefold.search.vertices.cell import VertexCell, has, value_at
from conefold.search.vertices.refining import careful_sign


@inline
def value_somewhere(cell: VertexCell, maps: Maps, depth: int, unit: int) -> float:
    return value_at(cell, maps, cell.members[cell.frames[depth].stop - 1], unit)


@inline
def stays_above(cell: VertexCell, maps: Maps, depth: int, stage: int, unit: int) -> bool:
    frame, n_above = cell.frames[depth], 0
    for member in range(frame.start, frame.stop):
        n_above += has(cell.above, cell.members[member], unit)
    everywhere: bool = n_above == frame.stop - frame.start
    return everywhere


@kernel
def highest(cell: VertexCell, maps: Maps, depth: int, stage: int, unit: int, floor: float) -> float:
    frame, size, top, best = cell.frames[depth], maps.dimension, -math.inf, 0
    for member in range(frame.start, frame.stop):
        vertex = cell.members[member]
        weight = cell.points[vertex, size]
        if weight > 0:
            value = value_at(cell, maps, vertex, unit) / weight
        else:
            value = math.inf if careful_sign(cell, maps, depth, stage, vertex, unit) > 0 else top
        if value > top:
            top, best = value, vertex
    for row in range(size + 1):
        maps.summit[row] = cell.points[best, row] / (cell.points[best, size] or 1.0)
    return top


@inline
def reach(cell: VertexCell, maps: Maps, depth: int) -> float:
    frame, least = cell.frames[depth], 1.0
    for member in range(frame.start, frame.stop):
        least = min(least, cell.points[cell.members[member], maps.dimension])
    return 1 / least  # no entry of a vertex is above 1


@inline
def list_corners(cell: VertexCell, maps: Maps, depth: int, corners: Floats) -> int:
    frame = cell.frames[depth]
    n_corners: int = frame.stop - frame.start
    if n_corners > len(corners):
        return 0
    for index in range(n_corners):
        vertex = cell.members[frame.start + index]
        for axis in range(0, maps.dimension, 4):
            point = over(load4(cell.points, (vertex, axis)), cell.points[vertex, maps.dimension])
            store(corners, (index, axis), point)
    return n_corners


@inline
def span(cell: VertexCell, maps: Maps, depth: int, planes: Floats, unit: int) -> tuple[Any, Any]:
    frame, least, most = cell.frames[depth], plus(zeros16(), math.inf), plus(zeros16(), -math.inf)
    for member in range(frame.start, frame.stop):
        vertex, values = cell.members[member], zeros16()
        for row in range(maps.dimension + 1):
            values = multiply_add(cell.points[vertex, row], load16(planes, (row, unit)), values)
        values = times(values, 1 / cell.points[vertex, maps.dimension])
        least, most = smaller(least, values), larger(most, values)
    return least, most


@inline
def possible_signs(cell: VertexCell, maps: Maps, depth: int, word: int) -> tuple[int, int]:
    frame, above, below = cell.frames[depth], 0, 0
    for member in range(frame.start, frame.stop if maps.unsettled[word] else frame.start + 1):
        above |= cell.above[cell.members[member], word]
        below |= cell.below[cell.members[member], word]
    return above, below
