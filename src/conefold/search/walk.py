"""The search itself: depth first, stage by stage, off before on.

A unit that takes both signs on the cell splits it. When no unit of a stage does, the stage's signs
give the next stage's planes; after the last stage that can cut, the cell is a region. The sides
taken at the splits are the *choices*, and they alone determine a cell, bit for bit. So a list of
choices is a task that any worker can take up.
"""

from typing import Any, NamedTuple

from conefold.arrays import Integers, Words
from conefold.search.bits import bit, lowest
from conefold.search.cells import Cell, begin, enter_child, next_cut, screen, split
from conefold.search.contest import favourite, leader_wins, list_contenders
from conefold.search.kernels import inline
from conefold.search.maps import Maps, compute_leads, compute_stage
from conefold.search.memory import OutOfDepth, TooThin, fields
from conefold.search.recording import record_cell
from conefold.search.records import Goal, Records
from conefold.search.stages import FIRST, WALLS

NOT_BEGUN = -1  # in place of a stage

# The walker is at `depth` in `stage`, and has made `n_choices` since the domain, at `top`. It
# repeats the first `n_given` choices in `sides`, and never revises the first `n_fixed`. Within a
# region it is trying contender number `contender` of `n_contenders`. A stretch has `steps` steps.
TRAIL = fields(
    "stage depth top n_choices n_given n_fixed last_cutting guide contender n_contenders steps"
)


class Trail(NamedTuple):
    """Where a walker is, and how it came there."""

    state: Any
    sides: Integers  # (choices,): 0 for off, 1 for on
    stages: Integers  # (choices,): the stage in which each was made
    contenders: Integers  # (classes,)
    guides: Words  # (n, words): if there are any, visit the regions of these patterns and no others


def advance(cell: Cell, maps: Maps, trail: Trail, records: Records) -> bool:
    """Walk on for a stretch, or until the records fill up. True if the task is done."""
    state, steps = trail.state, trail.state.steps
    while steps > 0 or state.stage > state.last_cutting:  # a region is never left half done
        steps -= 1
        on, keep = -1, False
        unit = -1 if state.stage == NOT_BEGUN else _next_cut(cell, maps, trail)
        if state.stage == NOT_BEGUN:
            begin(cell, maps)
            state.stage, state.depth, state.n_choices = WALLS, 1, 0
        elif unit >= 0:
            maps.cuts[state.depth] = unit
            split(cell, maps, state.depth, state.stage, unit)
            on, keep = _choose_side(maps, trail, unit)
        elif not _enter_next_stage(cell, maps, trail, records):
            steps *= _finish_region(records)
            if not _turn_back(maps, trail):
                return True
            if state.stage == NOT_BEGUN:
                continue
            on = 1

        if on < 0:
            screen(cell, maps, state.depth, state.stage)
        elif state.depth + 1 == len(maps.cuts):
            raise OutOfDepth
        else:
            enter_child(cell, maps, state.depth, on, keep)
            state.depth += 1
    return False


@inline
def _next_cut(cell: Cell, maps: Maps, trail: Trail) -> int:
    state = trail.state
    if state.stage == maps.leads and state.contender < 0:  # the favourite's leads only scout
        state.n_contenders = list_contenders(cell, maps, state.depth, trail.contenders)
        return -1
    return next_cut(cell, maps, state.depth, state.stage)


@inline
def _choose_side(maps: Maps, trail: Trail, unit: int) -> tuple[int, bool]:
    """The child to enter, and whether the walker will come back to its parent."""
    state, choice = trail.state, trail.state.n_choices
    if state.stage == WALLS:
        return 1, False
    if state.stage == maps.leads:
        return 1, state.depth == state.top + choice
    if len(trail.guides):
        word = (unit - maps.stages.table[FIRST].start) >> 6
        on, revisable = int(trail.guides[state.guide, word] & bit(unit) != 0), len(trail.guides) > 1
    else:
        on, revisable = trail.sides[choice] * (choice < state.n_given), choice >= state.n_fixed
    trail.sides[choice], trail.stages[choice] = on, state.stage
    state.n_choices += 1
    return on, revisable and on == 0


@inline
def _enter_next_stage(cell: Cell, maps: Maps, trail: Trail, records: Records) -> bool:
    """Move on from a stage that no longer cuts. False if the region is finished instead."""
    state = trail.state
    if state.stage == WALLS:
        _check_inside_walls(maps)
        state.stage, state.top = FIRST, state.depth
        return True
    if len(trail.guides) and state.stage <= state.last_cutting:
        _impose_guide(maps, trail)
    if state.stage < max(state.last_cutting, maps.leads - 1):
        state.stage += 1
        compute_stage(maps, state.stage)
        return True

    if maps.leads < 0:
        wanted = records.state.goal != Goal.COUNT
    else:
        wanted = state.stage == maps.leads and state.contender >= 0 and leader_wins(maps)
    if wanted:
        record_cell(cell, maps, state.depth, state.stage, records)
    return maps.leads >= 0 and _try_next_class(cell, maps, trail, records)


@inline
def _try_next_class(cell: Cell, maps: Maps, trail: Trail, records: Records) -> bool:
    """Go back to the whole region, with the leads of the next class that may win a part of it."""
    state = trail.state
    state.depth = state.top + state.n_choices
    if state.stage < maps.leads:
        state.stage, state.contender = maps.leads, -1
        leader = favourite(cell, maps, state.depth)
    else:
        state.contender += 1
        unopposed = state.n_contenders == 1 and records.state.goal >= Goal.BORDERS
        if unopposed or state.contender == state.n_contenders:
            return False
        leader = trail.contenders[state.contender]
    compute_leads(maps, leader)
    return True


@inline
def _check_inside_walls(maps: Maps) -> None:
    for word in range(maps.stages.table[WALLS].stop_word):
        if maps.stages.cuts[word] & ~maps.above[word]:
            raise TooThin


@inline
def _impose_guide(maps: Maps, trail: Trail) -> None:
    """On a sliver the two kinds of cell may differ over a sign. The given pattern stands."""
    entry, first_word = maps.stages.table[trail.state.stage], maps.stages.table[FIRST].start >> 6
    for word in range(entry.start >> 6, entry.stop_word):
        maps.above[word] = trail.guides[trail.state.guide, word - first_word]


@inline
def _finish_region(records: Records) -> bool:
    """Count the region and make its records sure. False if the buffers are over half full."""
    state = records.state
    state.n_regions += 1
    state.sure_records, state.sure_points = state.n_records, state.n_points
    state.sure_facets = state.n_facets
    room: bool = 2 * state.n_records <= len(records.table) and 2 * state.n_points <= len(
        records.points
    )
    return room and 2 * state.n_facets <= len(records.facets)


@inline
def _turn_back(maps: Maps, trail: Trail) -> bool:
    """Return to the split whose on child comes next, or to the beginning. False if none is left."""
    state, choice = trail.state, trail.state.n_choices - 1
    if len(trail.guides):
        state.guide += 1
        if state.guide == len(trail.guides):
            return False
        unit = _first_difference(maps, trail)
        while choice >= 0 and (maps.cuts[state.top + choice] != unit or trail.sides[choice]):
            choice -= 1
        if choice < 0:
            state.stage = NOT_BEGUN
            return True
    else:
        while choice >= state.n_fixed and trail.sides[choice]:
            choice -= 1
        if choice < state.n_fixed:
            return False
    trail.sides[choice], state.n_choices, state.n_given = 1, choice + 1, 0
    state.stage, state.depth = trail.stages[choice], state.top + choice
    return True


@inline
def _first_difference(maps: Maps, trail: Trail) -> int:
    """The first unit on which the current guide differs from the one before, or -1."""
    for word in range(trail.guides.shape[1]):
        difference = (
            trail.guides[trail.state.guide, word] ^ trail.guides[trail.state.guide - 1, word]
        )
        if difference:
            unit: int = maps.stages.table[FIRST].start + 64 * word + lowest(difference)
            return unit
    return -1
