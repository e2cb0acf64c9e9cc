"""The faces of a finished cell of vertices, and the units that vanish on them.

The face that is being looked at is a list of vertices, in lists[0].
"""

from conefold.arrays import Integers
from conefold.search.bits import bit, count, lowest, without_lowest
from conefold.search.kernels import inline, kernel
from conefold.search.lanes import exceeds, larger, load8, magnitude, store, zeros16
from conefold.search.maps import Maps
from conefold.search.records import TOUCHING, WHOLE
from conefold.search.stages import PANEL, WALLS
from conefold.search.vertices.cell import VertexCell, has, values_at
from conefold.search.vertices.measuring import count_on
from conefold.search.vertices.refining import careful_sign


@kernel
def list_facets(cell: VertexCell, maps: Maps, depth: int, stage: int, found: Integers) -> int:
    """A cut is a facet if no other cut holds all of its vertices."""
    frame, n_found = cell.frames[depth], 0
    for own in range((depth + 63) >> 6):
        touching = 0
        for member in range(frame.start, frame.stop):
            touching |= cell.facets[cell.members[member], own]
        touching &= -2 if own == 0 else -1  # infinity is no facet
        while touching:
            cut, touching, n_holding = 64 * own + lowest(touching), without_lowest(touching), 0
            for word in range((depth + 63) >> 6):
                holding = -1
                for member in range(frame.start, frame.stop):
                    vertex = cell.members[member]
                    holding &= cell.facets[vertex, word] | (has(cell.facets, vertex, cut) - 1)
                n_holding += count(holding)
            found[n_found] = maps.cuts[cut]
            n_found += n_holding == 1
    return n_found


@kernel
def list_face(cell: VertexCell, maps: Maps, depth: int, face: int) -> int:
    """List the vertices of a facet, the WHOLE cell or the TOUCHING face; return how many."""
    frame, cut, n_vertices = cell.frames[depth], depth - 1, 0
    if face == WHOLE:
        for at in range(0, frame.stop - frame.start, 8):  # lanes copy integers too
            store(cell.lists, (0, at), load8(cell.members, frame.start + at))
        return int(frame.stop - frame.start)
    while face >= 0 and maps.cuts[cut] != face:
        cut -= 1
    for member in range(frame.start, frame.stop):
        vertex = cell.lists[0, n_vertices] = cell.members[member]
        if face == TOUCHING:
            n_vertices += _meets_leads(cell, maps, vertex)
        else:
            n_vertices += has(cell.facets, vertex, cut)
    return n_vertices


@inline
def _meets_leads(cell: VertexCell, maps: Maps, vertex: int) -> bool:
    leads, missed = maps.stages.table[maps.leads], 0
    for word in range(leads.start >> 6, leads.stop_word):
        missed |= cell.below[vertex, word]
    return missed == 0


@inline
def common_cuts(cell: VertexCell, start: int, stop: int, word: int) -> int:
    """One word of the cuts that hold all of lists[0, start:stop]."""
    common = -1
    for index in range(start, stop):
        common &= cell.facets[cell.lists[0, index], word]
    return common


@kernel
def vanishes_on(cell: VertexCell, maps: Maps, depth: int, lead: int, facet: int) -> bool:
    for index in range(list_face(cell, maps, depth, facet)):
        vertex = cell.lists[0, index]
        if has(cell.above, vertex, lead) or has(cell.below, vertex, lead):
            return False
    return True


@inline
def find_zeros(cell: VertexCell, maps: Maps, depth: int, stage: int, facet: int) -> None:
    zeros_on_listed(cell, maps, depth, stage, 0, list_face(cell, maps, depth, facet))


@kernel
def zeros_on_listed(
    cell: VertexCell, maps: Maps, depth: int, last: int, start: int, stop: int
) -> None:
    """Put in `maps.zeros` the units up to stage `last` that vanish on lists[0, start:stop]."""
    for word in range(len(maps.zeros)):
        maps.zeros[word] = 0
    for word in range((depth + 63) >> 6):
        common = common_cuts(cell, start, stop, word)
        while common:
            unit = maps.cuts[64 * word + lowest(common)]
            maps.zeros[unit >> 6] |= bit(unit)
            common = without_lowest(common)

    for stage in range((last if cell.frames[depth].ties else WALLS) + 1):
        entry = maps.stages.table[stage]
        for word in range(entry.start >> 6, entry.stop_word):
            doubtful = maps.stages.cuts[word] & ~maps.zeros[word]
            for unit in range(64 * word, min(entry.stop, 64 * word + 64), PANEL):
                peak = zeros16()
                for index in range(start, stop):
                    peak = larger(
                        peak, magnitude(values_at(cell, maps, cell.lists[0, index], unit))
                    )
                doubtful &= ~(exceeds(peak, maps.doubt[stage]) << (unit & 63))
            while doubtful:
                unit, doubtful, index = (
                    64 * word + lowest(doubtful),
                    without_lowest(doubtful),
                    start,
                )
                while index < stop and not careful_sign(
                    cell, maps, depth, last, cell.lists[0, index], unit
                ):
                    index += 1
                maps.zeros[word] |= bit(unit) * (index == stop)


@kernel
def touching_face(cell: VertexCell, maps: Maps, depth: int) -> int:
    n_vertices = list_face(cell, maps, depth, TOUCHING)
    if common_cuts(cell, 0, n_vertices, 0) & 1:  # it is empty, or lies at infinity
        return -1
    zeros_on_listed(cell, maps, depth, maps.leads, 0, n_vertices)
    n_lines: int = cell.frames[depth].n_lines
    dimension = n_lines - 1
    while n_vertices > 2 * n_lines:
        n_vertices = _descend(cell, depth, n_vertices)
        dimension += 1
    return dimension


@inline
def _descend(cell: VertexCell, depth: int, n_vertices: int) -> int:
    """Replace the listed face by the largest face within it, which has one dimension less."""
    best, most = 0, -1
    for cut in range(depth):
        n_on = count_on(cell, 0, n_vertices, cut)
        if most < n_on < n_vertices:
            best, most = cut, n_on
    n_kept = 0
    for index in range(n_vertices):
        vertex = cell.lists[0, n_kept] = cell.lists[0, index]
        n_kept += has(cell.facets, vertex, best)
    return min(n_kept, most)
