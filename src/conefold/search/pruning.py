"""The hook that skips a cell once linear bounds show that nothing in it can matter.

A bound must clear its mark by a million times its rounding, so skipping changes no answer.
"""

import math

from conefold.search.cells import Cell, highest, reach
from conefold.search.kernels import inline, kernel
from conefold.search.maps import Maps
from conefold.search.relaxation import LEAST, MOST, Relaxation, relax
from conefold.search.stages import NOTHING
from conefold.search.substitution import reset_tilts, retilt, substitute
from conefold.tolerance import DOUBT


def skip_cell(cell: Cell, maps: Maps, relaxation: Relaxation, depth: int, stage: int) -> int:
    # Each step of the walk adds 1 to this, so the entry before it is that of the cell's parent.
    progress, due = depth + stage, relaxation.due
    due[progress] = due[progress - 1]
    if progress < due[progress]:
        return 0
    furthest = reach(cell, maps, depth)
    if furthest < math.inf and relax(cell, maps, relaxation, depth, stage):
        margin = DOUBT * furthest * relaxation.state.peak
        if len(maps.conditions.starts):
            skipped = _meets_no_condition(cell, maps, relaxation, depth, stage, margin)
        else:
            skipped = _has_one_winner(cell, maps, relaxation, depth, stage, margin)
        if skipped:
            return 1
    due[progress] = (
        progress + 1 + int(relaxation.state.wait + relaxation.state.n_loose * relaxation.state.per)
    )
    return 0


@inline
def _meets_no_condition(
    cell: Cell, maps: Maps, relaxation: Relaxation, depth: int, stage: int, margin: float
) -> bool:
    starts, first = maps.conditions.starts, maps.stages.table[maps.leads - 1].start
    for index in range(len(starts) - 1):
        row = _most_doubtful_row(maps, relaxation, starts[index], starts[index + 1])
        mark = maps.conditions.floors[row] - margin
        if relaxation.spans[MOST, first + row] >= mark and not _stays_below(
            cell, maps, relaxation, depth, stage, first + row, NOTHING, mark
        ):
            return False
    return True


@inline
def _most_doubtful_row(maps: Maps, relaxation: Relaxation, start: int, stop: int) -> int:
    """The row of a condition that has the least of its span above its floor."""
    best, least_share, first = start, math.inf, maps.stages.table[maps.leads - 1].start
    for row in range(start, stop):
        least, most = relaxation.spans[LEAST, first + row], relaxation.spans[MOST, first + row]
        share = (most - maps.conditions.floors[row]) / (most - least)
        if share < least_share:
            best, least_share = row, share
    return best


@inline
def _has_one_winner(
    cell: Cell, maps: Maps, relaxation: Relaxation, depth: int, stage: int, margin: float
) -> bool:
    scores, spans = maps.stages.table[maps.leads - 1], relaxation.spans
    best = scores.start
    for unit in range(scores.start, scores.stop):
        if spans[LEAST, unit] + spans[MOST, unit] > spans[LEAST, best] + spans[MOST, best]:
            best = unit
    for unit in range(scores.start, scores.stop):
        if (
            unit != best
            and spans[MOST, unit] - spans[LEAST, best] >= -margin
            and not _stays_below(cell, maps, relaxation, depth, stage, unit, best, -margin)
        ):
            return False
    return True


@kernel
def _stays_below(
    cell: Cell,
    maps: Maps,
    relaxation: Relaxation,
    depth: int,
    stage: int,
    plus: int,
    minus: int,
    mark: float,
) -> bool:
    """True only if unit `plus` less unit `minus` is below `mark` on all of the cell."""
    reset_tilts(relaxation)
    for attempt in range(int(relaxation.state.tries)):
        substitute(maps, relaxation, plus, minus, maps.leads - 1)
        if highest(cell, maps, depth, stage, maps.spare, mark) < mark:
            return True
        retilt(maps, relaxation, 1 / (attempt + 2))
    return False
