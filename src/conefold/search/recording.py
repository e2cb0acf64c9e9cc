"""Writing down a finished cell, or those of its facets that lie on a decision boundary."""

from conefold.search.bits import bit
from conefold.search.cells import Cell, describe_face, list_facets, vanishes_on
from conefold.search.compilation import inline, kernel
from conefold.search.maps import Maps
from conefold.search.memory import OutOfRecords
from conefold.search.records import UNKNOWN, WHOLE, Goal, Records
from conefold.search.stages import FIRST


@kernel
def record_cell(cell: Cell, maps: Maps, depth: int, stage: int, records: Records, guide: int) -> None:
    """Write what the goal asks about a region, or about the part of it that the leader wins."""
    state = records.state
    on_border = state.goal >= Goal.BORDERS
    n_facets = list_facets(cell, maps, depth, stage, records.found) if on_border or state.wants_facets else 0
    whole = not on_border or (state.goal == Goal.LEVEL_SET and _is_tied(maps))
    for index in range(1 if whole else n_facets):
        facet, other = WHOLE, UNKNOWN
        if not whole:
            facet = records.found[index]
            n_level = _count_level_rivals(cell, maps, depth, facet)
            if n_level == 1 and facet >= maps.stages.table[maps.leads].start:
                other = facet - maps.stages.table[maps.leads].start
            if n_level == 0 or 0 <= other < maps.state.leader:  # the other class records that one
                continue

        if state.n_records == len(records.table):
            raise OutOfRecords
        record, points_before, facets_before = records.table[state.n_records], state.n_points, state.n_facets
        record.guide, record.winner, record.other, record.facet = guide, maps.state.leader, other, facet
        first_word = maps.stages.table[FIRST].start >> 6
        for word in range(records.patterns.shape[1]):
            records.patterns[state.n_records, word] = maps.above[first_word + word]
        for listed in range(0 if whole else -1, n_facets * state.wants_facets):
            _add_facet(maps, records, facet if listed < 0 else records.found[listed])
        describe_face(cell, maps, depth, facet, records)
        record.n_points, record.n_facets = state.n_points - points_before, state.n_facets - facets_before
        state.n_records += 1


@inline
def _is_tied(maps: Maps) -> bool:
    """Whether the leader's lead over some other class is zero on the whole cell."""
    leads, n_tied = maps.stages.table[maps.leads], 0
    for unit in range(leads.start, leads.stop):
        n_tied += maps.above[unit >> 6] & bit(unit) == 0
    return n_tied > 1


@inline
def _count_level_rivals(cell: Cell, maps: Maps, depth: int, facet: int) -> int:
    """How many classes are behind the leader inside the cell, but level with it on the facet."""
    leads, n_level = maps.stages.table[maps.leads], 0
    for unit in range(leads.start, leads.stop):
        if maps.above[unit >> 6] & bit(unit):
            n_level += vanishes_on(cell, maps, depth, maps.leads, unit, facet)
    return n_level


@inline
def _add_facet(maps: Maps, records: Records, unit: int) -> None:
    at = records.state.n_facets
    if at == len(records.facets):
        raise OutOfRecords
    sign = -1.0 if maps.below[unit >> 6] & bit(unit) else 1.0
    records.facets[at] = unit
    for row in range(maps.dimension + 1):
        records.planes[at, row] = sign * maps.planes[row, unit]
    records.state.n_facets += 1
