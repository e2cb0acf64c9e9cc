"""The last stage, which is filled anew for each class or condition that is tried on a region.

A *lead* is a function that must not be negative: one class's score less another's, or one row of a
condition. The part of a region that a class wins, or that meets a condition, is the region cut by
those leads.
"""

from conefold.search.bits import bit
from conefold.search.cells import Cell, enter_child, next_cut, screen, split
from conefold.search.kernels import kernel
from conefold.search.maps import Maps
from conefold.search.stages import NOTHING


@kernel
def lead_with_class(cell: Cell, maps: Maps, depth: int, leader: int) -> None:
    """Make the leads those of class `leader` over each class, and screen them on the cell."""
    scores = maps.stages.table[maps.leads - 1]
    for rival in range(scores.stop - scores.start):
        maps.terms[0, rival], maps.terms[1, rival] = scores.start + leader, scores.start + rival
    _fill_leads(cell, maps, depth, leader, scores.stop - scores.start)


@kernel
def lead_with_condition(cell: Cell, maps: Maps, depth: int, index: int) -> None:
    """Make the leads the rows of one condition, and screen them on the cell."""
    first, stop = maps.conditions.starts[index], maps.conditions.starts[index + 1]
    for row in range(first, stop):
        maps.terms[0, row - first] = maps.stages.table[maps.leads - 1].start + row
        maps.terms[1, row - first] = NOTHING
    _fill_leads(cell, maps, depth, index, stop - first)


@kernel
def _fill_leads(cell: Cell, maps: Maps, depth: int, leader: int, n_leads: int) -> None:
    leads, planes = maps.stages.table[maps.leads], maps.planes
    leads.stop, leads.stop_word = leads.start + n_leads, (leads.start + n_leads + 63) >> 6
    for word in range(leads.start >> 6, leads.stop_word):
        maps.stages.cuts[word] = -1 if word < leads.stop >> 6 else bit(leads.stop) - 1
    if not len(maps.conditions.starts):  # a class's lead over itself is known to be zero
        maps.stages.cuts[(leads.start + leader) >> 6] ^= bit(leader)
    for lead in range(n_leads):
        plus, minus = maps.terms[0, lead], maps.terms[1, lead]
        for row in range(maps.dimension + 1):
            planes[row, leads.start + lead] = planes[row, plus] - planes[row, minus]
    maps.doubt[maps.leads] = 2 * maps.doubt[maps.leads - 1]
    maps.state.leader = leader
    maps.state.noise_known = min(maps.state.noise_known, maps.leads - 1)
    screen(cell, maps, depth, maps.leads)


@kernel
def cut_by_leads(cell: Cell, maps: Maps, top: int) -> int:
    """The depth of the part of the cell at `top` on which no lead changes sign."""
    depth = top
    while True:
        unit = next_cut(cell, maps, depth, maps.leads)
        if unit < 0:
            return depth
        maps.cuts[depth] = unit
        split(cell, maps, depth, maps.leads, unit)
        enter_child(cell, maps, depth, 1, depth == top)
        depth += 1
