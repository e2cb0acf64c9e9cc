"""The tableau of a cell, and the steps that keep it true.

The variables are the chart's axes, which keep the domain's box as their bounds, and then one for
each cut: the cutting unit's value, scaled to a gradient near 1 and bounded by 0 on one side. There
is a row for each cut and a column for each axis. A row says how its *basic* variable changes with
the *nonbasic* ones, which name the columns. The row after the cuts holds the unit under test.

A child works in its parent's tableau, or in a copy one *level* up if the parent is needed again.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from conefold.arrays import Floats, Integers, Words
from conefold.search.chart import Chart
from conefold.search.kernels import inline, kernel
from conefold.search.lanes import (
    larger,
    largest,
    load8,
    magnitude,
    multiply_add,
    store,
    times,
    zeros8,
)
from conefold.search.maps import Maps
from conefold.search.memory import Capacity, OutOfCells, buffer, fields, integers, round_up
from conefold.tolerance import NEGLIGIBLE, WEAR

# At each depth: the `level` of its tableau; the `stage`, `scale` and scaled `doubt` of the unit
# under test or cutting; and the largest doubt of the cuts before it.
_FRAME = fields("level stage", "scale doubt cut_doubt")
# For each level, since its tableau was last rebuilt: the error that pivots may have left in an
# entry, and the largest distance that its point has been at or moved by.
_WEAR = fields("", "error reach")


class SimplexCell(NamedTuple):
    frames: Any  # (depth,) records
    wear: Any  # (levels,) records
    table: Floats  # (levels, depth, columns)
    names: Integers  # (levels, variables): the variable of each column, then of each row
    values: Floats  # (levels, variables): the current point, a vertex or on the way to one
    bounds: Floats  # (5, variables): lower, upper, the point to begin at, and a copy of the two
    undecided: Words  # (depth, words): the current stage's units that may still cut
    girth: Floats  # (1,): no variable can change by more than this within the domain's box
    work: Floats  # (7, variables): working space


LOWER, UPPER, _START, KEPT = 0, 1, 2, 3
FAR = 1e150  # stands for infinity where it may be multiplied by 0


def make_cell(chart: Chart, n_words: int, capacity: Capacity) -> SimplexCell:
    n_levels, n_columns = 4 * capacity.cells, round_up(max(chart.dimension, 1), 8)
    n_variables = n_columns + capacity.depth
    bounds = buffer(5, n_variables)
    bounds[:KEPT, : chart.dimension] = (
        chart.lower,
        chart.upper,
        np.clip(chart.start, chart.lower, chart.upper),
    )
    return SimplexCell(
        buffer(capacity.depth + 1, dtype=_FRAME),
        buffer(n_levels, dtype=_WEAR),
        buffer(n_levels, capacity.depth, n_columns),
        integers(n_levels, n_variables),
        buffer(n_levels, n_variables),
        bounds,
        integers(capacity.depth + 1, n_words),
        np.minimum([np.sum(chart.upper - chart.lower)], FAR),
        buffer(7, n_variables),
    )


@inline
def reset(cell: SimplexCell, maps: Maps) -> None:
    """Level 0 becomes the box, at the point to begin at."""
    cell.wear[0].error, cell.wear[0].reach = 0.0, 1.0
    for axis in range(maps.dimension):
        cell.names[0, axis], cell.values[0, axis] = axis, cell.bounds[_START, axis]
        cell.wear[0].reach = max(cell.wear[0].reach, abs(cell.values[0, axis]))


@inline
def copy_level(cell: SimplexCell, maps: Maps, level: int, n_rows: int) -> None:
    """Copy the tableau at `level` to the level above."""
    if level + 1 == len(cell.table):
        raise OutOfCells
    cell.wear[level + 1] = cell.wear[level]
    for row in range(1, n_rows):
        for column in range(0, maps.dimension, 8):
            store(cell.table, (level + 1, row, column), load8(cell.table, (level, row, column)))
    for at in range(0, maps.dimension + n_rows, 8):  # lanes copy integers too, bit for bit
        store(cell.values, (level + 1, at), load8(cell.values, (level, at)))
        store(cell.names, (level + 1, at), load8(cell.names, (level, at)))


@kernel
def load_unit(cell: SimplexCell, maps: Maps, level: int, depth: int, stage: int, unit: int) -> None:
    """Put the unit in row `depth`, as a variable without bounds."""
    size, gradient, frame = maps.dimension, cell.work, cell.frames[depth]
    value, steepest = maps.planes[size, unit], NEGLIGIBLE
    for axis in range(size):
        gradient[0, axis] = maps.planes[axis, unit]
        value += gradient[0, axis] * cell.values[level, axis]
        steepest = max(steepest, abs(gradient[0, axis]))
    for at in range(size, size + depth, 8):  # a cut's variable has no share of its own in the unit
        store(gradient, (0, at), zeros8())
    for column in range(size):
        cell.table[level, depth, column] = gradient[0, cell.names[level, column]]
    for column in range(0, size, 8):
        costs = load8(cell.table, (level, depth, column))
        for row in range(1, depth):
            share = gradient[0, cell.names[level, size + row]]
            costs = multiply_add(share, load8(cell.table, (level, row, column)), costs)
        store(cell.table, (level, depth, column), times(costs, 1 / steepest))

    variable = cell.names[level, size + depth] = size + depth
    cell.values[level, variable] = value / steepest
    cell.bounds[LOWER, variable], cell.bounds[UPPER, variable] = -math.inf, math.inf
    frame.stage, frame.scale, frame.doubt = stage, 1 / steepest, maps.doubt[stage] / steepest
    maps.cuts[depth] = unit


@inline
def move(cell: SimplexCell, maps: Maps, level: int, depth: int, column: int, step: float) -> float:
    """Add `step` to the column's variable and carry the rows along; return the fastest's rate."""
    fastest = 1.0
    cell.values[level, cell.names[level, column]] += step
    for row in range(1, depth + 1):
        rate = cell.table[level, row, column]
        cell.values[level, cell.names[level, maps.dimension + row]] += step * rate
        fastest = max(fastest, abs(rate))
    cell.wear[level].reach = max(cell.wear[level].reach, abs(step) * fastest)
    return fastest


@inline
def exchange(
    cell: SimplexCell, maps: Maps, level: int, depth: int, row: int, column: int, target: float
) -> None:
    """Move along the column until the row's variable is at `target`, then swap their roles."""
    size, table = maps.dimension, cell.table
    leaving, inverse = cell.names[level, size + row], 1 / table[level, row, column]
    fastest = move(
        cell, maps, level, depth, column, (target - cell.values[level, leaving]) * inverse
    )
    cell.values[level, leaving] = target
    cell.names[level, size + row], cell.names[level, column] = cell.names[level, column], leaving

    # The new row is the old one solved for the column's variable. The others substitute it.
    table[level, row, column], peak = -1.0, zeros8()
    for block in range(0, size, 8):
        solved = times(load8(table, (level, row, block)), -inverse)
        store(table, (level, row, block), solved)
        peak = larger(peak, magnitude(solved))
    for other in range(1, depth + 1):
        if other != row:
            share = table[level, other, column]
            for block in range(0, size, 8):
                before, solved = (
                    load8(table, (level, other, block)),
                    load8(table, (level, row, block)),
                )
                store(table, (level, other, block), multiply_add(share, solved, before))
            table[level, other, column] = share * inverse
    cell.wear[level].error += WEAR * fastest * largest(peak)
