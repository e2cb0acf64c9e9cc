"""The signs of the current stage's units at a cell's vertices.

Each vertex holds them as two bit sets. So the units that cut a cell are a union and an intersection
away, and a new vertex inherits most of its signs.
"""

from conefold.search.bits import bit, lowest, without_lowest
from conefold.search.kernels import inline, kernel
from conefold.search.lanes import exceeds, larger, smaller
from conefold.search.maps import NEW_STAGE, Maps
from conefold.search.stages import PANEL, WALLS
from conefold.search.vertices.cell import VertexCell, unsettled_value_at, values_at
from conefold.search.vertices.refining import ask_referee, careful_sign


@inline
def screen(cell: VertexCell, maps: Maps, depth: int, stage: int) -> None:
    """Evaluate the whole stage at each vertex. Most units have one sign at all of them."""
    if maps.referee[0]:
        ask_referee(cell, maps, depth, stage, 0, NEW_STAGE)
    frame, entry, doubt = cell.frames[depth], maps.stages.table[stage], maps.doubt[stage]
    for word in range(entry.start >> 6, entry.stop_word):
        cuts, above, below = maps.stages.cuts[word], 0, 0
        for unit in range(64 * word, min(entry.stop, 64 * word + 64) if cuts else 0, PANEL):
            least = most = values_at(cell, maps, cell.members[frame.start], unit)
            for member in range(frame.start + 1, frame.stop):
                values = values_at(cell, maps, cell.members[member], unit)
                least, most = smaller(least, values), larger(most, values)
            above |= exceeds(least, doubt) << (unit & 63)
            below |= exceeds(-doubt, most) << (unit & 63)
        above, below, unsure = above & cuts, below & cuts, cuts & ~(above | below)
        _note_unsettled(cell, maps, word, unsure)
        for member in range(frame.start, frame.stop):
            give_signs(cell, maps, depth, stage, cell.members[member], word, above, below, unsure)


@inline
def _note_unsettled(cell: VertexCell, maps: Maps, word: int, units: int) -> None:
    maps.unsettled[word] = units
    while units:
        unit, units = 64 * word + lowest(units), without_lowest(units)
        for row in range(maps.dimension + 1):
            cell.planes[unit, row] = maps.planes[row, unit]


@inline
def give_signs(
    cell: VertexCell,
    maps: Maps,
    depth: int,
    stage: int,
    vertex: int,
    word: int,
    above: int,
    below: int,
    unsure: int,
) -> None:
    """Give the vertex one word of signs: those that are known, and the `unsure` ones afresh."""
    left, doubt = unsure, maps.doubt[stage]
    while left:
        unit, left = 64 * word + lowest(left), without_lowest(left)
        value = unsettled_value_at(cell, maps, vertex, unit)
        above, below = above | bit(unit) * (value > doubt), below | bit(unit) * (value < -doubt)
    cell.above[vertex, word], cell.below[vertex, word] = above, below
    if unsure & ~(above | below):
        _settle(cell, maps, depth, stage, vertex, word, unsure & ~(above | below))


@kernel
def _settle(
    cell: VertexCell, maps: Maps, depth: int, stage: int, vertex: int, word: int, doubtful: int
) -> None:
    """Give the vertex its signs for the `doubtful` units of one word."""
    while doubtful:
        unit = 64 * word + lowest(doubtful)
        doubtful = without_lowest(doubtful)
        sign = careful_sign(cell, maps, depth, stage, vertex, unit)
        cell.above[vertex, word] |= bit(unit) * (sign > 0)
        cell.below[vertex, word] |= bit(unit) * (sign < 0)
        cell.frames[depth].ties |= sign == 0 and stage != WALLS
