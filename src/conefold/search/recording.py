"""Writing down a finished cell, or those of its facets that lie on a decision boundary."""

from conefold.search.bits import bit
from conefold.search.cells import Cell, describe_face, list_facets, vanishes_on
from conefold.search.kernels import inline, kernel
from conefold.search.maps import Maps
from conefold.search.memory import OutOfRecords
from conefold.search.records import UNKNOWN, WHOLE, Goal, Records
from conefold.search.stages import FIRST


@kernel
def record_cell(cell: Cell, maps: Maps, depth: int, stage: int, records: Records) -> None:
    """Write what the goal asks about a region, or about the part of it that the leader wins."""
    state = records.state
    if state.goal >= Goal.BORDERS or state.wants_facets:
        state.n_found = list_facets(cell, maps, depth, stage, records.found)
    if state.goal < Goal.BORDERS or (state.goal == Goal.LEVEL_SET and _is_tied(maps)):
        _write(cell, maps, depth, records, WHOLE, UNKNOWN)
        return

    first_lead = maps.stages.table[maps.leads].start
    for index in range(state.n_found):
        facet = records.found[index]
        n_level = _count_level_rivals(cell, maps, depth, facet)
        if n_level == 1 and facet >= first_lead:
            if maps.state.leader < facet - first_lead:  # else the other class records it
                _write(cell, maps, depth, records, facet, facet - first_lead)
        elif n_level:
            _write(cell, maps, depth, records, facet, UNKNOWN)


@kernel
def _write(cell: Cell, maps: Maps, depth: int, records: Records, facet: int, other: int) -> None:
    state = records.state
    if state.n_records == len(records.table):
        raise OutOfRecords
    record = records.table[state.n_records]
    record.winner, record.other, record.facet = maps.state.leader, other, facet
    first_word = maps.stages.table[FIRST].start >> 6
    for word in range(records.patterns.shape[1]):
        records.patterns[state.n_records, word] = maps.above[first_word + word]

    points_before, facets_before = state.n_points, state.n_facets
    if facet != WHOLE:
        _add_facet(maps, records, facet)
    for index in range(state.n_found * state.wants_facets):
        _add_facet(maps, records, records.found[index])
    describe_face(cell, maps, depth, facet, records)
    record.n_points = state.n_points - points_before
    record.n_facets = state.n_facets - facets_before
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
