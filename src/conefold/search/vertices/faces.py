"""What a finished cell of vertices can say about itself: its facets, their corners and sizes."""

import math

from conefold.arrays import Floats, Integers
from conefold.search.bits import count
from conefold.search.kernels import inline, kernel
from conefold.search.maps import Maps
from conefold.search.memory import OutOfRecords
from conefold.search.records import WHOLE, Records
from conefold.search.vertices.cell import VertexCell, count_shared, has, value_at
from conefold.search.vertices.measuring import measure_face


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
def list_facets(cell: VertexCell, maps: Maps, depth: int, stage: int, found: Integers) -> int:
    """A cut is a facet if no other cut holds all of its vertices."""
    frame, n_found = cell.frames[depth], 0
    for cut in range(1, depth):
        n_holding = 0
        for word in range((depth + 63) >> 6):
            holding = -1
            for member in range(frame.start, frame.stop):
                vertex = cell.members[member]
                holding &= cell.facets[vertex, word] if has(cell.facets, vertex, cut) else -1
            n_holding += count(holding)
        if n_holding == 1:
            found[n_found] = maps.cuts[cut]
            n_found += 1
    return n_found


@kernel
def vanishes_on(
    cell: VertexCell, maps: Maps, depth: int, stage: int, unit: int, facet: int
) -> bool:
    for index in range(_list_face(cell, maps, depth, facet)):
        vertex = cell.lists[0, index]
        if has(cell.above, vertex, unit) or has(cell.below, vertex, unit):
            return False
    return True


@kernel
def describe_face(cell: VertexCell, maps: Maps, depth: int, facet: int, records: Records) -> None:
    size, state = maps.dimension, records.state
    n_vertices = _list_face(cell, maps, depth, facet)
    dimension, bounded = size - (facet != WHOLE), True
    for index in range(n_vertices):
        bounded &= cell.points[cell.lists[0, index], size] > 0

    if state.wants_vertices:
        if state.n_points + n_vertices > len(records.points):
            raise OutOfRecords
        if bounded and dimension == 2:
            _put_in_cycle(cell, depth, n_vertices, facet != WHOLE)
        for index in range(n_vertices):
            vertex = cell.lists[0, index]
            weight = cell.points[vertex, size] or 1.0
            for row in range(size + 1):
                records.points[state.n_points + index, row] = cell.points[vertex, row] / weight
        state.n_points += n_vertices
        if bounded and size == 2 and facet == WHOLE:
            _turn_left(records.points, state.n_points - n_vertices, state.n_points)
    if state.wants_measure:
        measure = measure_face(cell, maps, depth, n_vertices, dimension) if bounded else math.inf
        records.table[state.n_records].measure = measure


@inline
def _list_face(cell: VertexCell, maps: Maps, depth: int, facet: int) -> int:
    """Put the vertices of a facet, or of the WHOLE cell, in lists[0]; return how many."""
    frame, cut, n_vertices = cell.frames[depth], depth - 1, 0
    while facet != WHOLE and maps.cuts[cut] != facet:
        cut -= 1
    for member in range(frame.start, frame.stop):
        vertex = cell.lists[0, n_vertices] = cell.members[member]
        n_vertices += facet == WHOLE or has(cell.facets, vertex, cut)
    return n_vertices


@inline
def _put_in_cycle(cell: VertexCell, depth: int, n_vertices: int, is_facet: bool) -> None:
    """Order a polygon's vertices. Neighbours share a cut, besides the polygon's own plane."""
    for index in range(1, n_vertices - 1):
        last = cell.lists[0, index - 1]
        for other in range(index, n_vertices):
            vertex = cell.lists[0, other]
            if count_shared(cell, depth, last, vertex) > is_facet:
                cell.lists[0, other], cell.lists[0, index] = cell.lists[0, index], vertex
                break


@inline
def _turn_left(points: Floats, start: int, stop: int) -> None:
    """Make the cycle points[start:stop] run counter-clockwise."""
    area, x, y = 0.0, points[start, 0], points[start, 1]
    for at in range(start + 1, stop - 1):
        area += (points[at, 0] - x) * (points[at + 1, 1] - y)
        area -= (points[at, 1] - y) * (points[at + 1, 0] - x)
    for step in range((stop - start) // 2 if area < 0 else 0):
        first, last = start + step, stop - 1 - step
        for axis in range(2):
            points[first, axis], points[last, axis] = points[last, axis], points[first, axis]
