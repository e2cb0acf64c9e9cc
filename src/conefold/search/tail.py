"""Bounds on the scores, from the forms of the last stage that can cut.

All that follows that stage is affine, and is folded into one matrix, the *tail*. Its loose units
need no variables of their own: each is replaced at once by a line above or below its bend.
"""

from typing import NamedTuple

from conefold.arrays import Floats
from conefold.search.kernels import inline, kernel
from conefold.search.lanes import (
    choose,
    exceeds,
    larger,
    load16,
    magnitude,
    minus,
    multiply_add,
    plus,
    store,
    times,
    total,
    zeros16,
)
from conefold.search.maps import Maps
from conefold.search.memory import buffer
from conefold.search.relaxation import LEAST, MOST, Relaxation, chords_of
from conefold.search.stages import PANEL, Layout

_CHORD, RISE, _TANGENT, _FACTOR = 0, 1, 2, 3  # rows of `lines`


class Tail(NamedTuple):
    stage: int
    weights: Floats  # (scores + 1, units): the last row is zero, to subtract from a lone score
    bias: Floats  # (scores + 1,)
    lines: Floats  # (4, units): a unit's chord and lift, a tangent's gain, and working space
    guesses: Floats  # (2, scores): about where each score lies, and how far it may be from there


def make_tail(layout: Layout) -> Tail:
    assert layout.tail is not None
    weights, bias = layout.tail
    return Tail(
        layout.last_cutting, weights, bias, buffer(4, weights.shape[1]), buffer(2, len(bias))
    )


@kernel
def guess_scores(maps: Maps, relaxation: Relaxation, tail: Tail) -> None:
    """Fit the last stage's chords, and guess the scores by interval arithmetic."""
    entry, lines = maps.stages.table[tail.stage], tail.lines
    for unit in range(entry.start, entry.stop, PANEL):
        least, most = (
            load16(relaxation.spans, (LEAST, unit)),
            load16(relaxation.spans, (MOST, unit)),
        )
        loose, gains = chords_of(maps, least, most, unit)
        at, middle = unit - entry.start, times(plus(least, most), 0.5)
        lifts = choose(loose, multiply_add(times(gains, -1.0), most, most), 0.0)
        store(lines, (_CHORD, at), gains)
        store(lines, (RISE, at), lifts)
        store(lines, (_TANGENT, at), multiply_add(gains, middle, times(lifts, 0.5)))
        store(lines, (_FACTOR, at), times(gains, minus(most, middle)))
    for score in range(len(tail.bias) - 1):
        middle = reach = zeros16()
        for at in range(0, entry.stop - entry.start, PANEL):
            weights = load16(tail.weights, (score, at))
            middle = multiply_add(weights, load16(lines, (_TANGENT, at)), middle)
            reach = plus(reach, magnitude(times(weights, load16(lines, (_FACTOR, at)))))
        tail.guesses[0, score], tail.guesses[1, score] = (
            total(middle) + tail.bias[score],
            total(reach),
        )


@inline
def reset_tangents(maps: Maps, relaxation: Relaxation, tail: Tail) -> None:
    """Take each unit to be on the side where most of its span lies."""
    entry = maps.stages.table[tail.stage]
    for unit in range(entry.start, entry.stop, PANEL):
        middle = plus(
            load16(relaxation.spans, (LEAST, unit)), load16(relaxation.spans, (MOST, unit))
        )
        gains = choose(exceeds(middle, 0.0), 1.0, load16(maps.stages.slope, unit))
        store(tail.lines, (_TANGENT, unit - entry.start), gains)


@inline
def move_tangents(maps: Maps, relaxation: Relaxation, tail: Tail, share: float) -> None:
    """Move them by `share` of the way to those that are tightest at the relaxation's point."""
    entry = maps.stages.table[tail.stage]
    for unit in range(entry.start, entry.stop, PANEL):
        values, old = zeros16(), load16(tail.lines, (_TANGENT, unit - entry.start))
        for row in range(relaxation.n_rows[tail.stage]):
            values = multiply_add(
                relaxation.point[row], load16(relaxation.forms, (row, unit)), values
            )
        new = choose(exceeds(values, 0.0), 1.0, load16(maps.stages.slope, unit))
        store(tail.lines, (_TANGENT, unit - entry.start), multiply_add(minus(new, old), share, old))


@inline
def mix_scores(maps: Maps, relaxation: Relaxation, tail: Tail, first: int, second: int) -> None:
    """Put in the relaxation's `mix` a form that is above the first score less the second."""
    entry, lines, lifted = maps.stages.table[tail.stage], tail.lines, zeros16()
    for at in range(0, entry.stop - entry.start, PANEL):
        weights = minus(load16(tail.weights, (first, at)), load16(tail.weights, (second, at)))
        lifts = times(weights, load16(lines, (RISE, at)))
        gains = choose(
            exceeds(0.0, lifts), load16(lines, (_TANGENT, at)), load16(lines, (_CHORD, at))
        )
        store(lines, (_FACTOR, at), times(weights, gains))
        lifted = plus(lifted, larger(lifts, 0.0))
    _mix_forms(maps, relaxation, tail)
    relaxation.mix[maps.dimension] += total(lifted) + tail.bias[first] - tail.bias[second]


@inline
def mix_chords(maps: Maps, relaxation: Relaxation, tail: Tail, score: int) -> None:
    """Put in the relaxation's `mix` the score's form, but for the lifts of the last stage."""
    entry, lines = maps.stages.table[tail.stage], tail.lines
    for at in range(0, entry.stop - entry.start, PANEL):
        factors = times(load16(tail.weights, (score, at)), load16(lines, (_CHORD, at)))
        store(lines, (_FACTOR, at), factors)
    _mix_forms(maps, relaxation, tail)
    relaxation.mix[maps.dimension] += tail.bias[score]


@inline
def _mix_forms(maps: Maps, relaxation: Relaxation, tail: Tail) -> None:
    """Sum the last stage's forms, each times its factor."""
    entry = maps.stages.table[tail.stage]
    for row in range(relaxation.n_rows[tail.stage]):
        terms = zeros16()
        for at in range(0, entry.stop - entry.start, PANEL):
            forms = load16(relaxation.forms, (row, entry.start + at))
            terms = multiply_add(load16(tail.lines, (_FACTOR, at)), forms, terms)
        relaxation.mix[row] = total(terms)
