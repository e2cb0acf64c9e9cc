"""A cell's digest from its parent's.

On the child each loose unit has a shorter span, and so a new gain, lift and variable t'. The old
and the new version of its bend are both exact, which gives the *swap*

    t = ((gain' − gain)·z + lift'·t') / lift

Putting that into the later forms relaxes the child as tightly as a pass through all layers would.
"""

import math
from typing import Any

from conefold.search.bits import bit, lowest, without_lowest
from conefold.search.cells import Cell, list_corners
from conefold.search.digests.digest import (
    FAR,
    GAIN,
    LEAST,
    MOST,
    N_ROWS,
    PER_LIFT,
    REACHED,
    SLOPE,
    Digests,
)
from conefold.search.kernels import inline
from conefold.search.lanes import (
    exceeds,
    if_positive,
    larger,
    load8,
    magnitude,
    minus,
    multiply_add,
    over,
    plus,
    smaller,
    store,
    times,
    zeros8,
)
from conefold.search.maps import Maps
from conefold.search.tail import Tail
from conefold.tolerance import NEGLIGIBLE, SLACK


@inline
def inherit(cell: Cell, maps: Maps, tail: Tail, digests: Digests, depth: int) -> bool:
    """Make the digest at `depth`, and guess the scores. False if the parent has no digest."""
    parent, heading = digests.headings[depth - 1], digests.headings[depth]
    heading.n_corners = list_corners(cell, maps, depth, digests.corners) if parent.exists else 0
    heading.exists = heading.n_corners > 0
    if not heading.exists:
        return False
    heading.n_loose, heading.n_groups, heading.reach, heading.peak = 0, 0, parent.reach, parent.peak
    for group in range(parent.n_groups):
        start, stop = digests.starts[depth - 1, group], digests.starts[depth - 1, group + 1]
        n_earlier = heading.n_loose
        for column in range(start, stop, 8):
            _inherit_units(maps, digests, depth, start, column, stop, n_earlier)
        digests.starts[depth, heading.n_groups + 1] = heading.n_loose
        heading.n_groups += heading.n_loose > n_earlier
    for score in range(0, len(tail.bias), 8):
        _inherit_scores(maps, digests, depth, score)
    for score in range(len(tail.bias) - 1):
        least, most = digests.spans[LEAST, score], digests.spans[MOST, score]
        tail.guesses[0, score], tail.guesses[1, score] = (most + least) / 2, (most - least) / 2
    return True


@inline
def _inherit_scores(maps: Maps, digests: Digests, depth: int, score: int) -> None:
    n_old, n_new = digests.headings[depth - 1].n_loose, digests.headings[depth].n_loose
    down, up = _swap(maps, digests, depth, n_old + score, n_new + score, n_old, n_new)
    least, most = _extent(maps, digests, depth, n_new + score)
    store(digests.spans, (LEAST, score), plus(least, down))
    store(digests.spans, (MOST, score), plus(most, up))
    store(digests.spans, (REACHED, score), plus(most, down))


@inline
def _inherit_units(
    maps: Maps, digests: Digests, depth: int, start: int, source: int, stop: int, n_earlier: int
) -> None:
    """Bring over up to 8 columns of the parent's group `start:stop`, from `source` on."""
    heading, forms, n_rows = digests.headings[depth], digests.forms, maps.dimension + 1 + n_earlier
    target = heading.n_loose
    down, up = _swap(maps, digests, depth, source, target, start, n_earlier)
    least, most = _extent(maps, digests, depth, target)
    gains, lifts = _fit_bends(digests, depth, source, target, plus(least, down), plus(most, up))

    per_lift = load8(forms, (depth - 1, PER_LIFT, source))
    turns = times(minus(gains, load8(forms, (depth - 1, GAIN, source))), per_lift)
    for row in range(n_rows):
        store(digests.swaps, (row, source), times(load8(forms, (depth, row, target)), turns))
    store(digests.swaps, (N_ROWS, source), times(lifts, per_lift))

    loose = exceeds(magnitude(lifts), SLACK * heading.reach * heading.peak)
    loose &= bit(min(stop - source, 8)) - 1
    while loose:
        lane, loose = lowest(loose), without_lowest(loose)
        descent = digests.descents[maps.dimension + 1 + heading.n_loose]
        descent.origin, descent.since = maps.dimension + 1 + source + lane, stop
        descent.share = digests.swaps[N_ROWS, source + lane]
        _move(digests, depth, target + lane, heading.n_loose, n_rows)
        heading.n_loose += 1


@inline
def _swap(
    maps: Maps, digests: Digests, depth: int, source: int, target: int, n_old: int, n_new: int
) -> tuple[Any, Any]:
    """Rewrite 8 forms in `n_old` of the parent's t's as forms in `n_new` of the child's.

    Return lanes of the least and of the most that those t's add.
    """
    first, forms, down, up = maps.dimension + 1, digests.forms, zeros8(), zeros8()
    for row in range(first + n_new):
        descent = digests.descents[row]
        form = times(load8(forms, (depth - 1, descent.origin, source)), descent.share)
        for unit in range(descent.since, n_old):
            multiples = load8(forms, (depth - 1, first + unit, source))
            form = multiply_add(digests.swaps[row, unit], multiples, form)
        store(forms, (depth, row, target), form)
        if row >= first:
            down, up = plus(down, smaller(form, 0.0)), plus(up, larger(form, 0.0))
    return down, up


@inline
def _extent(maps: Maps, digests: Digests, depth: int, column: int) -> tuple[Any, Any]:
    """Lanes of the least and of the most of 8 forms' planes on the corners."""
    forms, least, most = digests.forms, plus(zeros8(), math.inf), plus(zeros8(), -math.inf)
    for corner in range(digests.headings[depth].n_corners):
        values = load8(forms, (depth, maps.dimension, column))
        for axis in range(maps.dimension):
            gradients = load8(forms, (depth, axis, column))
            values = multiply_add(digests.corners[corner, axis], gradients, values)
        least, most = smaller(least, values), larger(most, values)
    return least, most


@inline
def _fit_bends(
    digests: Digests, depth: int, source: int, target: int, least: Any, most: Any
) -> tuple[Any, Any]:
    """Give 8 units the traits for these spans, and return lanes of their gains and lifts."""
    forms, least, most = digests.forms, smaller(least, -NEGLIGIBLE), larger(most, NEGLIGIBLE)
    slopes = load8(forms, (depth - 1, SLOPE, source))
    gains = over(minus(most, times(slopes, least)), minus(most, least))
    lifts = minus(most, times(gains, most))
    store(forms, (depth, SLOPE, target), slopes)
    store(forms, (depth, GAIN, target), gains)
    store(forms, (depth, PER_LIFT, target), over(1.0, lifts))
    store(forms, (depth, FAR, target), if_positive(plus(least, most), most, least))
    return gains, lifts


@inline
def _move(digests: Digests, depth: int, source: int, target: int, n_rows: int) -> None:
    for row in range(n_rows):
        digests.forms[depth, row, target] = digests.forms[depth, row, source]
    for row in range(SLOPE, FAR + 1):
        digests.forms[depth, row, target] = digests.forms[depth, row, source]
