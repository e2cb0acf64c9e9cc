"""Linear bounds on the stages that a cell has not reached yet.

A unit that may take both signs, from `least` to `most`, is *loose*. It is replaced by

    bend(z) = gain·z + lift·t,    t = max(z / most, z / least),    0 ≤ t ≤ 1

which is exact, and t becomes a new variable. So each later unit has a *form*: a plane in the
chart's coordinates, plus a multiple of the t of each loose unit before it.
"""

import sys
from typing import Any, NamedTuple

import numpy as np

from conefold.arrays import Floats, Integers, Words
from conefold.search import bits
from conefold.search.bits import bit, lowest, without_lowest
from conefold.search.cells import Bounded, possible_signs, span
from conefold.search.kernels import inline, kernel
from conefold.search.lanes import (
    choose,
    exceeds,
    larger,
    largest,
    load16,
    magnitude,
    minus,
    multiply_add,
    over,
    plus,
    smaller,
    store,
    times,
    zeros16,
)
from conefold.search.maps import Maps
from conefold.search.memory import buffer, fields, integers
from conefold.search.products import Feed, make_feed, make_planes, multiply, spread
from conefold.search.stages import PANEL

LEAST, MOST, LIFT = 0, 1, 2  # rows of `spans`

# A loose `unit` has a form of `n_rows` rows. `lean` is its multiple in the function last bounded,
# and there t ≥ tilt·z stood in for it if that multiple was negative. `value` is its z at the point
# that the tilts were last fitted to.
_LOOSE = fields("unit n_rows", "tilt lean value")
# No coefficient of any form is larger than `peak`.
_STATE = fields("n_loose", "peak")


class Relaxation(NamedTuple):
    forms: Floats  # (dimension + 1 + loose and spare rows, units)
    spans: Floats  # (3, units)
    n_rows: Integers  # (stages,): how many rows the forms of each have
    loose: Any  # (most that are allowed,) records
    mix: Floats  # (dimension + 1 + loose,): working space, for a form
    point: Floats  # (dimension + 1 + loose,): working space, for the variables' values
    barred: Words  # (2, words): later units that are taken not to be positive, and not negative
    feed: Feed
    state: Any
    most_foreseen: int  # it gives up early on course for more loose units than this


def make_relaxation(maps: Maps, most_loose: int, hasty: bool = False) -> Relaxation:
    stages, most_foreseen = maps.stages, most_loose if hasty else sys.maxsize
    most_loose = min(most_loose, int(np.sum(bits.unpack(stages.cuts))))
    n_rows = maps.dimension + 1 + most_loose
    return Relaxation(
        make_planes(stages, n_rows),
        buffer(3, len(stages.bias)),
        integers(len(stages.table)),
        buffer(most_loose, dtype=_LOOSE),
        buffer(n_rows),
        buffer(n_rows),
        integers(2, len(stages.cuts)),
        make_feed(stages, n_rows),
        buffer(1, dtype=_STATE)[0],
        most_foreseen,
    )


@kernel
def relax(
    cell: Bounded, maps: Maps, relaxation: Relaxation, depth: int, first: int, last: int
) -> bool:
    """Forms and spans from the cell's own stage on to `last`. False if too many are loose."""
    entry, forms, state = maps.stages.table[first], relaxation.forms, relaxation.state
    for unit in range(entry.start, entry.stop, PANEL):
        for row in range(maps.dimension + 1):
            store(forms, (row, unit), load16(maps.planes, (row, unit)))
    state.n_loose, state.peak = 0, 1.0
    for stage in range(first, last + 1):
        n_before = state.n_loose
        if stage > first and not _pass_on(maps, relaxation, stage):
            return False
        n_foreseen = state.n_loose + (state.n_loose - n_before) * (last - stage)
        if n_foreseen > relaxation.most_foreseen:  # later stages are seldom less loose
            return False
        relaxation.n_rows[stage] = maps.dimension + 1 + state.n_loose
        _measure(cell, maps, relaxation, depth, stage, stage == first, stage == last)
    return True


@inline
def _measure(
    cell: Bounded,
    maps: Maps,
    relaxation: Relaxation,
    depth: int,
    stage: int,
    is_own: bool,
    is_last: bool,
) -> None:
    """Fill in the stage's spans. The signs that the cell knows for its own stage stand."""
    entry, forms, peak = maps.stages.table[stage], relaxation.forms, zeros16()
    above = below = -1
    for unit in range(entry.start, entry.stop, PANEL):
        if unit & 63 == 0:
            above, below = ~relaxation.barred[0, unit >> 6], ~relaxation.barred[1, unit >> 6]
            if is_own:
                above, below = possible_signs(cell, maps, depth, unit >> 6)
        bends = (maps.stages.cuts[unit >> 6] >> (unit & 63)) & 0xFFFF
        least = most = zeros16()
        if bends or is_last:
            least, most = span(cell, maps, depth, forms, unit)
        for row in range(maps.dimension + 1):
            peak = larger(peak, magnitude(load16(forms, (row, unit))))
        for row in range(maps.dimension + 1, maps.dimension + 1 + relaxation.state.n_loose):
            multiples = load16(forms, (row, unit))
            least, most = plus(least, smaller(multiples, 0.0)), plus(most, larger(multiples, 0.0))
        peak = larger(peak, minus(most, least))
        least = choose(below >> (unit & 63), least, larger(least, 0.0))
        most = choose(above >> (unit & 63), most, smaller(most, 0.0))
        store(relaxation.spans, (LEAST, unit), least)
        store(relaxation.spans, (MOST, unit), most)
    relaxation.state.peak = max(relaxation.state.peak, largest(peak))


@inline
def _pass_on(maps: Maps, relaxation: Relaxation, stage: int) -> bool:
    """The stage's forms from the forms and spans before it. False if too many are loose."""
    stages, forms, state = maps.stages, relaxation.forms, relaxation.state
    n_old, size = state.n_loose, maps.dimension
    n_live = _bend(maps, relaxation, stage - 1)
    if n_live < 0:
        return False
    multiply(stages, stage, relaxation.feed, n_live, size + 1 + n_old, forms, None)
    for index in range(n_old, state.n_loose):
        unit = relaxation.loose[index].unit
        spread(stages, stage, unit, relaxation.spans[LIFT, unit], forms, size + 1 + index)
    for unit in range(stages.table[stage].start, stages.table[stage].stop, PANEL):
        store(forms, (size, unit), plus(load16(forms, (size, unit)), load16(stages.bias, unit)))
    return True


@inline
def _bend(maps: Maps, relaxation: Relaxation, stage: int) -> int:
    """Fill the feed from the stage and list its loose units. Return how many are live, or -1."""
    entry, feed, state = maps.stages.table[stage], relaxation.feed, relaxation.state
    n_rows, n_live = maps.dimension + 1 + state.n_loose, 0
    for unit in range(entry.start, entry.stop, PANEL):
        least, most = (
            load16(relaxation.spans, (LEAST, unit)),
            load16(relaxation.spans, (MOST, unit)),
        )
        loose, gains = chords_of(maps, least, most, unit)
        store(relaxation.spans, (LIFT, unit), multiply_add(times(gains, -1.0), most, most))
        for row in range(n_rows):
            bent = times(gains, load16(relaxation.forms, (row, unit)))
            store(feed.rows, (row, unit - entry.start), bent)

        # The lanes past the stage's last unit have no weights to be multiplied by.
        live = exceeds(magnitude(gains), 0.0) & (bit(min(entry.stop - unit, PANEL)) - 1)
        while live:
            feed.live[n_live] = unit - entry.start + lowest(live)
            live, n_live = without_lowest(live), n_live + 1
        while loose:
            if state.n_loose == len(relaxation.loose):
                return -1
            record = relaxation.loose[state.n_loose]
            record.unit, record.n_rows = unit + lowest(loose), n_rows
            loose, state.n_loose = without_lowest(loose), state.n_loose + 1
    return n_live


@inline
def chords_of(maps: Maps, least: Any, most: Any, unit: int) -> tuple[int, Any]:
    """For 16 units with these spans: which are loose, and lanes of their gains."""
    slopes, bends = load16(maps.stages.slope, unit), maps.stages.cuts[unit >> 6] >> (unit & 63)
    loose = exceeds(most, 0.0) & exceeds(0.0, least) & bends
    chords = over(minus(most, times(slopes, least)), minus(most, least))
    return loose, choose(loose, chords, choose(exceeds(most, 0.0), 1.0, slopes))


@inline
def assume(relaxation: Relaxation, unit: int, side: int) -> None:
    """Bound only where a later unit is on (1) or off (-1); or everywhere again (0)."""
    for row in range(2):
        others = relaxation.barred[row, unit >> 6] & ~bit(unit)
        relaxation.barred[row, unit >> 6] = others | bit(unit) * (side == 2 * row - 1)


@inline
def assumed_side(relaxation: Relaxation, unit: int) -> int:
    barred, word = relaxation.barred, unit >> 6
    return int(barred[1, word] & bit(unit) != 0) - int(barred[0, word] & bit(unit) != 0)
