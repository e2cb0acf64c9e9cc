"""Which classes win within a region.

The part that a class wins is the region cut by that class's lead over each other class. Few classes
are worth trying: a winner must somewhere be level with any class one picks, and picking the winner
at one point rules out nearly all.
"""

from conefold.arrays import Integers
from conefold.search.bits import bit
from conefold.search.cells import Cell, stays_above, value_somewhere
from conefold.search.kernels import inline
from conefold.search.maps import Maps


@inline
def favourite(cell: Cell, maps: Maps, depth: int) -> int:
    """The class that wins at some point of the cell."""
    scores = maps.stages.table[maps.leads - 1]
    best, top = 0, value_somewhere(cell, maps, depth, scores.start)
    for unit in range(scores.start + 1, scores.stop):
        score = value_somewhere(cell, maps, depth, unit)
        if score > top:
            best, top = unit - scores.start, score
    return best


@inline
def list_contenders(cell: Cell, maps: Maps, depth: int, contenders: Integers) -> int:
    """List the leader and each class that may draw level with it, and return how many."""
    leads, n_contenders = maps.stages.table[maps.leads], 0
    for rival in range(leads.stop - leads.start):
        contenders[n_contenders] = rival
        if rival == maps.state.leader or not stays_above(
            cell, maps, depth, maps.leads, leads.start + rival
        ):
            n_contenders += 1
    return n_contenders


@inline
def leader_wins(maps: Maps) -> bool:
    """On a cell that no lead cuts: whether the leader wins. A tie goes to the lowest class."""
    leads = maps.stages.table[maps.leads]
    for rival in range(leads.stop - leads.start):
        word, member = (leads.start + rival) >> 6, bit(leads.start + rival)
        if maps.below[word] & member or (
            rival < maps.state.leader and not maps.above[word] & member
        ):
            return False
    return True
