"""The hook that records which classes win within a region, or where they meet.

Few classes are worth trying: a winner must somewhere be level with any class one picks, and picking
the winner at one point rules out nearly all.
"""

from conefold.search.bits import has_bit
from conefold.search.cells import Cell, list_facets, stays_above, value_somewhere, vanishes_on
from conefold.search.kernels import inline, kernel
from conefold.search.leads import cut_by_leads, lead_with_class
from conefold.search.maps import Maps
from conefold.search.recording import close_region, list_wanted_facets, write
from conefold.search.records import WHOLE, Goal, Records, Seen


def record_classes(cell: Cell, maps: Maps, records: Records, depth: int, stage: int) -> int:
    lead_with_class(cell, maps, depth, _favourite(cell, maps, depth))
    n_contenders = _list_contenders(cell, maps, records, depth)
    wants_parts = records.state.goal == Goal.CLASS_CELLS
    is_duel = n_contenders == 2 and not wants_parts
    for index in range(n_contenders if n_contenders > 1 or wants_parts else 0):
        if index or maps.state.leader != records.contenders[0]:
            lead_with_class(cell, maps, depth, records.contenders[index])
        bottom = cut_by_leads(cell, maps, depth)
        if is_duel and index == 0 and _is_parted(maps, records, depth, bottom):
            list_wanted_facets(cell, maps, records, bottom, maps.leads)
            facet, other = maps.cuts[depth], records.contenders[1]
            write(cell, maps, records, bottom, maps.leads, facet, other, Seen.ONCE)
            break
        if not _leader_wins(maps):
            continue
        if wants_parts:
            list_wanted_facets(cell, maps, records, bottom, maps.leads)
            write(cell, maps, records, bottom, maps.leads, WHOLE, 0, Seen.ONCE)
        else:
            _record_borders(cell, maps, records, bottom)
    return close_region(records)


@inline
def _favourite(cell: Cell, maps: Maps, depth: int) -> int:
    """The class that wins at some point of the cell."""
    scores = maps.stages.table[maps.leads - 1]
    best, top = 0, value_somewhere(cell, maps, depth, scores.start)
    for unit in range(scores.start + 1, scores.stop):
        score = value_somewhere(cell, maps, depth, unit)
        if score > top:
            best, top = unit - scores.start, score
    return best


@inline
def _list_contenders(cell: Cell, maps: Maps, records: Records, depth: int) -> int:
    """List the leader and each class that may draw level with it, and return how many."""
    leads, n_contenders = maps.stages.table[maps.leads], 0
    for rival in range(leads.stop - leads.start):
        records.contenders[n_contenders] = rival
        if rival == maps.state.leader or not stays_above(
            cell, maps, depth, maps.leads, leads.start + rival
        ):
            n_contenders += 1
    return n_contenders


@inline
def _is_parted(maps: Maps, records: Records, depth: int, bottom: int) -> bool:
    """Whether the lead over the other contender made the only cut. Then that is the only border."""
    lead = maps.stages.table[maps.leads].start + records.contenders[1]
    return bool(bottom == depth + 1 and maps.cuts[depth] == lead)


@inline
def _leader_wins(maps: Maps) -> bool:
    """On a cell that no lead cuts: whether the leader wins. A tie goes to the lowest class."""
    leads = maps.stages.table[maps.leads]
    for rival in range(leads.stop - leads.start):
        is_ahead = has_bit(maps.above, leads.start + rival)
        if has_bit(maps.below, leads.start + rival) or (rival < maps.state.leader and not is_ahead):
            return False
    return True


@kernel
def _record_borders(cell: Cell, maps: Maps, records: Records, depth: int) -> None:
    """Record each facet of the leader's part on which another class is level with it."""
    leads, n_behind = maps.stages.table[maps.leads], 0
    for unit in range(leads.start, leads.stop):
        n_behind += has_bit(maps.above, unit)
    tied = n_behind < leads.stop - leads.start - 1
    records.state.n_found = list_facets(cell, maps, depth, maps.leads, records.found)
    if tied and records.state.goal == Goal.LEVEL_SET:
        write(cell, maps, records, depth, maps.leads, WHOLE, maps.state.leader, Seen.ONCE)

    for index in range(records.state.n_found):
        facet, other, n_level = records.found[index], 0, 0
        for unit in range(leads.start, leads.stop):
            if has_bit(maps.above, unit) and vanishes_on(cell, maps, depth, unit, facet):
                other, n_level = unit - leads.start, n_level + 1
        if n_level == 1 and facet >= leads.start and not tied:
            if maps.state.leader < other:  # else the other class records it
                write(cell, maps, records, depth, maps.leads, facet, other, Seen.ONCE)
        elif n_level or tied:
            seen = Seen.FROM_A_TIE if tied else Seen.FROM_EACH_SIDE
            write(cell, maps, records, depth, maps.leads, facet, other, seen)
