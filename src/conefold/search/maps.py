"""The affine map from the chart to every unit, on the cell that a walker is in."""

from typing import Any, NamedTuple

import numpy as np

from conefold.arrays import Floats, Integers, Words
from conefold.search.bits import bit, lowest, without_lowest
from conefold.search.chart import Chart, Planes
from conefold.search.kernels import inline, kernel
from conefold.search.lanes import (
    larger,
    largest,
    load16,
    magnitude,
    multiply_add,
    plus,
    store,
    zeros16,
)
from conefold.search.memory import Capacity, buffer, fields, integers
from conefold.search.stages import FIRST, PANEL, Layout, Stages, bound_unit
from conefold.tolerance import DOUBT

# `noise_known` is the last stage whose variance is current; `leader` is the class whose lead the
# last stage holds; `stop` is set from another thread to abandon the search.
_STATE = fields("noise_known leader stop")


class Maps(NamedTuple):
    """One walker's view of the network. A stage is current once the walker has entered it."""

    stages: Stages
    dimension: int
    leads: int  # the stage of one class's lead over each, or -1
    planes: Floats  # (dimension + 1 and spare rows, units): each unit's gradient, then its constant
    variance: Floats  # (2, units): the rounding of the gradient and of the constant; see noise.py
    bulk: Floats  # (units,): working space for the variance
    doubt: Floats  # (stages,): a value beyond this has a sure sign
    above: Words  # the units that are positive somewhere on the cell
    below: Words  # the units that are negative somewhere on it
    cuts: Integers  # (depth,): the unit that cut at each depth; depth 0 is the wall at infinity
    live: Integers  # the units that feed the stage being computed, counted from their stage's start
    inputs: Floats  # (dimension + 1 and spare rows, live): their planes after the bend
    state: Any


def make_maps(chart: Chart, layout: Layout, capacity: Capacity) -> Maps:
    """Maps with the walls and the first stage in place, which are the same on every cell."""
    stages, dimension = layout.stages, chart.dimension
    n_units, widest = len(stages.bias), int(np.max(stages.table["stop"] - stages.table["start"]))
    # Products are done up to four rows at a time. The odd width spreads rows over the cache's sets.
    planes, variance = buffer(dimension + 4, n_units + 8), buffer(2, n_units)

    def place(start: int, given: Planes) -> None:
        units = slice(start, start + len(given.coefficients))
        planes[: dimension + 1, units] = given.coefficients.T
        variance[0, units] = np.sqrt(given.variance[:, :-1]).sum(axis=1) ** 2
        variance[1, units] = given.variance[:, -1]

    place(bound_unit(dimension, 0), layout.walls)
    place(stages.table[FIRST].start, layout.first)
    for is_upper, bounds, sign in ((0, chart.lower, 1.0), (1, chart.upper, -1.0)):
        axes = np.flatnonzero(np.isfinite(bounds))
        units, sizes = bound_unit(axes, is_upper), 1 + np.abs(bounds[axes])
        planes[axes, units], planes[dimension, units] = sign / sizes, -sign * bounds[axes] / sizes
        variance[:, units] = [planes[axes, units] ** 2, planes[dimension, units] ** 2]

    state = buffer(1, dtype=_STATE)[0]
    state.noise_known = FIRST
    doubt = buffer(len(stages.table))
    doubt[:] = DOUBT
    return Maps(
        stages,
        dimension,
        len(stages.table) - 1 if layout.has_classes else -1,
        planes,
        variance,
        buffer(n_units),
        doubt,
        integers(len(stages.cuts)),
        integers(len(stages.cuts)),
        integers(capacity.depth),
        integers(widest),
        buffer(dimension + 4, widest),
        state,
    )


@inline
def compute_stage(maps: Maps, stage: int) -> None:
    """Work out the stage's planes from those of the stage before, and their signs."""
    n_live = gather_inputs(maps, stage)
    entry, before = maps.stages.table[stage], maps.stages.table[stage - 1]
    if entry.sparse:
        _multiply_sparse(maps, stage, n_live)
    else:
        row = 0
        while row <= maps.dimension:
            left = maps.dimension + 1 - row
            if left == 4 or left > 6:
                _multiply_rows(maps, entry, before.stop - before.start, n_live, row, True)
                row += 4
            else:
                _multiply_rows(maps, entry, before.stop - before.start, n_live, row, False)
                row += 3

    peak = zeros16()
    for unit in range(entry.start, entry.stop, PANEL):
        constant = (maps.dimension, unit)
        store(
            maps.planes,
            constant,
            plus(load16(maps.planes, constant), load16(maps.stages.bias, unit)),
        )
        for row in range(maps.dimension + 1):
            peak = larger(peak, magnitude(load16(maps.planes, (row, unit))))
    maps.doubt[stage] = max(maps.doubt[stage - 1], DOUBT * largest(peak))
    maps.state.noise_known = min(maps.state.noise_known, stage - 1)


@inline
def gather_inputs(maps: Maps, stage: int) -> int:
    """List the units that feed `stage`, with their bent planes, and return how many there are."""
    before, n_live = maps.stages.table[stage - 1], 0
    for word in range(before.start >> 6, before.stop_word):
        members = maps.above[word] | maps.stages.leaks[word]
        while members:
            unit = 64 * word + lowest(members)
            members = without_lowest(members)
            gain = gain_of(maps, unit)
            maps.live[n_live] = unit - before.start
            for row in range(maps.dimension + 1):
                maps.inputs[row, n_live] = gain * maps.planes[row, unit]
            n_live += 1
    return n_live


@inline
def gain_of(maps: Maps, unit: int) -> float:
    """What the unit's bend multiplies by on the current cell."""
    slope: float = maps.stages.slope[unit]
    return 1.0 if maps.above[unit >> 6] & bit(unit) else slope


@inline
def _multiply_rows(
    maps: Maps, entry: Any, n_inputs: int, n_live: int, row: int, four: bool
) -> None:
    """Three or four rows of planes = inputs · weights, a panel at a time, all in registers."""
    for offset in range(0, entry.stop - entry.start, PANEL):
        panel, unit = entry.weights + offset * n_inputs, entry.start + offset
        first = second = third = fourth = zeros16()
        for index in range(n_live):
            weights = load16(maps.stages.weights, panel + PANEL * maps.live[index])
            first = multiply_add(maps.inputs[row, index], weights, first)
            second = multiply_add(maps.inputs[row + 1, index], weights, second)
            third = multiply_add(maps.inputs[row + 2, index], weights, third)
            if four:
                fourth = multiply_add(maps.inputs[row + 3, index], weights, fourth)
        store(maps.planes, (row, unit), first)
        store(maps.planes, (row + 1, unit), second)
        store(maps.planes, (row + 2, unit), third)
        if four:
            store(maps.planes, (row + 3, unit), fourth)


@kernel
def _multiply_sparse(maps: Maps, stage: int, n_live: int) -> None:
    stages = maps.stages
    entry, before = stages.table[stage], stages.table[stage - 1]
    for row in range(maps.dimension + 1):
        for unit in range(entry.start, entry.stop, PANEL):
            store(maps.planes, (row, unit), zeros16())
        for index in range(n_live):
            source, value = before.start + maps.live[index], maps.inputs[row, index]
            if value != 0:
                for at in range(stages.pointers[source], stages.pointers[source + 1]):
                    maps.planes[row, stages.targets[at]] += value * stages.weights[at]


@inline
def compute_leads(maps: Maps, leader: int) -> None:
    """Fill the last stage with the lead of class `leader` over each class."""
    leads, scores = maps.stages.table[maps.leads], maps.stages.table[maps.leads - 1]
    for row in range(maps.dimension + 1):
        own = maps.planes[row, scores.start + leader]
        for rival in range(leads.stop - leads.start):
            maps.planes[row, leads.start + rival] = own - maps.planes[row, scores.start + rival]
    maps.doubt[maps.leads] = 2 * maps.doubt[maps.leads - 1]
    maps.state.leader = leader
    maps.state.noise_known = min(maps.state.noise_known, maps.leads - 1)
