"""The edges of a cell that a plane crosses.

The ends of an edge share all but one of the facets that a vertex needs, and no third vertex lies on
all of those. A *simple* vertex, on no more facets than it needs, has an edge along every choice.
"""

from conefold.search.bits import bit, count
from conefold.search.kernels import inline, kernel
from conefold.search.lanes import lacking, load8
from conefold.search.maps import Maps
from conefold.search.vertices.cell import VertexCell, count_shared

ABOVE, BELOW = 0, 1  # rows of `cell.lists` while a cell is split
TILE = 8  # this many vertices above are paired with as many below, in the bits of one word


@inline
def note_facets(cell: VertexCell, depth: int, first_low: int) -> None:
    """Lay the facets of a tile's vertices BELOW side by side, for `crossed_edges`."""
    for word in range((depth + 63) >> 6):
        for index in range(TILE):
            cell.tile[word, index] = cell.facets[cell.lists[BELOW, first_low + index], word]


@inline
def crossed_edges(
    cell: VertexCell, maps: Maps, depth: int, highs: tuple[int, int], lows: tuple[int, int]
) -> int:
    """The edges between two runs of the lists ABOVE and BELOW, each given as (first, how many).

    Bit TILE·i + j is set if an edge joins vertex i of the first run to vertex j of the second.
    """
    edges, n_needed = 0, maps.dimension - cell.frames[depth].n_lines
    for index in range(highs[1]):
        high = cell.lists[ABOVE, highs[0] + index]
        off_one, off_two = lacking(cell.facets[high, 0], load8(cell.tile, (0, 0)))
        n_facets = count(cell.facets[high, 0])
        for word in range(1, (depth + 63) >> 6):
            one, two = lacking(cell.facets[high, word], load8(cell.tile, (word, 0)))
            off_one, off_two = off_one | one, off_two | two | (off_one & one)
            n_facets += count(cell.facets[high, word])
        ends = ~off_two & (bit(lows[1]) - 1)
        if n_facets != n_needed:
            ends = _tested_one_by_one(cell, depth, high, lows[0], lows[1], n_needed - 1)
        edges |= ends << (TILE * index)
    return edges


@kernel
def _tested_one_by_one(
    cell: VertexCell, depth: int, high: int, first: int, n_lows: int, n_shared: int
) -> int:
    lows = 0
    for index in range(n_lows):
        low = cell.lists[BELOW, first + index]
        if count_shared(cell, depth, high, low) >= n_shared and _is_edge(cell, depth, high, low):
            lows |= bit(index)
    return lows


@inline
def _is_edge(cell: VertexCell, depth: int, first: int, second: int) -> bool:
    """Whether no third vertex lies on all the facets that the two share."""
    frame, n_on_all = cell.frames[depth], 0
    for member in range(frame.start + 2 * frame.n_lines, frame.stop):
        missing = 0
        for word in range((depth + 63) >> 6):
            shared = cell.facets[first, word] & cell.facets[second, word]
            missing |= shared & ~cell.facets[cell.members[member], word]
        n_on_all += missing == 0
    return n_on_all == 2
