"""The edges of a cell that a plane crosses.

The ends of an edge share all but one of the facets that a vertex needs, and no third vertex lies on
all of those. A *simple* vertex, on no more facets than it needs, has an edge along every choice.
"""

from conefold.search.bits import bit, count, lowest, without_lowest
from conefold.search.kernels import inline, kernel
from conefold.search.maps import Maps
from conefold.search.memory import OutOfCells
from conefold.search.vertices.cell import VertexCell, count_shared

ABOVE, BELOW, HIGHS, LOWS = 0, 1, 2, 3  # rows of `cell.lists` while a cell is split


@inline
def list_edges(cell: VertexCell, maps: Maps, depth: int, n_above: int, n_below: int) -> int:
    """List the ends of each edge from a vertex ABOVE to one BELOW; return how many there are."""
    n_edges, n_needed = 0, maps.dimension - cell.frames[depth].n_lines
    for first in range(0, n_below, 64):
        n_lows = min(n_below - first, 64)
        _note_holders(cell, depth, first, n_lows)
        for index in range(n_above):
            high = cell.lists[ABOVE, index]
            if n_edges + 64 > cell.lists.shape[1]:
                raise OutOfCells
            lows, n_facets = _on_all_but_one(
                cell, depth, high, -1 if n_lows == 64 else bit(n_lows) - 1
            )
            if n_facets != n_needed:
                lows = _tested_one_by_one(cell, depth, high, first, n_lows, n_needed - 1)
            while lows:
                cell.lists[HIGHS, n_edges] = high
                cell.lists[LOWS, n_edges] = cell.lists[BELOW, first + lowest(lows)]
                lows, n_edges = without_lowest(lows), n_edges + 1
    return n_edges


@inline
def _note_holders(cell: VertexCell, depth: int, first: int, n_lows: int) -> None:
    for cut in range(depth):
        cell.holders[cut] = 0
    for word in range((depth + 63) >> 6):
        for index in range(n_lows):
            facets = cell.facets[cell.lists[BELOW, first + index], word]
            while facets:
                cell.holders[64 * word + lowest(facets)] |= bit(index)
                facets = without_lowest(facets)


@inline
def _on_all_but_one(cell: VertexCell, depth: int, vertex: int, listed: int) -> tuple[int, int]:
    """Which of the listed vertices miss at most one of the vertex's facets; and how many it has."""
    on_all, on_most, n_facets = listed, listed, 0
    for word in range((depth + 63) >> 6):
        facets = cell.facets[vertex, word]
        n_facets += count(facets)
        while facets:
            holders = cell.holders[64 * word + lowest(facets)]
            on_all, on_most = on_all & holders, on_all | on_most & holders
            facets = without_lowest(facets)
    return on_most, n_facets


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
