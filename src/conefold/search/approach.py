"""Branch and bound for the nearest point that meets a condition.

Like the walk, it goes depth first and stage by stage. But it splits first by the unit that loosens
the bounds most, takes the side of the nearest point first, and turns the bounds into cuts: a point
that meets the condition is above every plane that is above one of its rows.
"""

import math

from conefold.search.balls.ball import POINT, Ball, add_cut, copy_frame, drop_free_cuts
from conefold.search.balls.pricing import find_prices
from conefold.search.bits import bit, lowest, without_lowest
from conefold.search.kernels import inline, kernel
from conefold.search.maps import Maps, compute_stage
from conefold.search.memory import OutOfDepth
from conefold.search.relaxation import LEAST, MOST, Relaxation, relax
from conefold.search.stages import FIRST, NOTHING, WALLS
from conefold.search.substitution import reset_tilts, retilt, substitute
from conefold.tolerance import DOUBT, MEMBERSHIP

PAUSED, FOUND, DONE = 0, 1, 2  # why a stretch ended
NOT_BEGUN = -1  # in place of a depth
CLOSED, STRICT, FIRM = 0, 1, 2  # a row may be 0; must be positive; or may be 0 only if it is flat
_FINISHED = -1  # in place of a stage
_FLAT = MEMBERSHIP / DOUBT  # a plane this small beside its doubt is zero


def approach(ball: Ball, maps: Maps, relaxation: Relaxation) -> int:
    """Search on for a stretch. After FOUND, the current cuts hold only points of the condition."""
    state = ball.state
    for _ in range(state.steps):
        if state.depth == NOT_BEGUN:
            alive = _begin(ball, maps)
        elif ball.frames[state.depth].stage == _FINISHED:
            alive = False
        elif ball.frames[state.depth].stage == maps.leads - 1:
            ball.frames[state.depth].stage = _FINISHED
            if _meets_condition(ball, maps, state.depth):
                return FOUND
            alive = False
        else:
            alive = _narrow(ball, maps, relaxation, state.depth)
        while not alive:
            while state.depth > 0 and not ball.frames[state.depth - 1].waiting:
                state.depth -= 1
            if state.depth == 0:
                return DONE
            state.depth -= 1
            fork = ball.frames[state.depth]
            fork.side, fork.waiting = -fork.side, False
            alive = _enter_child(ball, maps)
    return PAUSED


@inline
def _begin(ball: Ball, maps: Maps) -> bool:
    ball.state.depth, ball.frames[0].n_cuts, inside = 0, 0, True
    for unit in range(1 + 2 * maps.dimension, maps.stages.table[WALLS].stop):  # past the bounds
        inside &= add_cut(ball, maps, 0, unit, 1.0, DOUBT, 0.0)
    return inside and _open_stage(ball, maps, 0, FIRST)


@kernel
def _open_stage(ball: Ball, maps: Maps, depth: int, stage: int) -> bool:
    """All of the stage's units are undecided, but for those that the task has chosen a side of."""
    entry, inside = maps.stages.table[stage], True
    ball.frames[depth].stage = stage
    for word in range(entry.start >> 6, entry.stop_word):
        ball.undecided[depth, word] = maps.stages.cuts[word]
    for unit in range(entry.start, entry.stop):
        if ball.given[unit]:
            inside &= _take_side(ball, maps, depth, unit, ball.given[unit])
    return inside


@kernel
def _take_side(ball: Ball, maps: Maps, depth: int, unit: int, side: int) -> bool:
    _decide(ball, maps, depth, unit, side)
    return add_cut(ball, maps, depth, unit, 1.0 * side, maps.doubt[ball.frames[depth].stage], 0.0)


@inline
def _decide(ball: Ball, maps: Maps, depth: int, unit: int, side: int) -> None:
    word, member = unit >> 6, bit(unit)
    ball.undecided[depth, word] &= ~member
    maps.above[word] = maps.above[word] & ~member | member * (side > 0)
    maps.below[word] = maps.below[word] & ~member | member * (side < 0)


@kernel
def _enter_child(ball: Ball, maps: Maps) -> bool:
    fork = ball.frames[ball.state.depth]
    copy_frame(ball, ball.state.depth)
    ball.state.depth += 1
    return _take_side(ball, maps, ball.state.depth, fork.unit, fork.side)


@inline
def _meets_condition(ball: Ball, maps: Maps, depth: int) -> bool:
    """On a region, where the rows are planes."""
    starts, first = maps.conditions.starts, maps.stages.table[maps.leads - 1].start
    doubt, inside = maps.doubt[maps.leads - 1], True
    for row in range(starts[ball.state.condition], starts[ball.state.condition + 1]):
        size = 0.0
        for axis in range(maps.dimension + 1):
            size = max(size, abs(maps.planes[axis, first + row]))
        kind = maps.conditions.strict[row]
        margin = doubt * (kind == STRICT or (kind == FIRM and size > doubt * _FLAT))
        if kind != FIRM or margin:
            inside &= add_cut(ball, maps, depth, first + row, 1.0, doubt, margin)
    return inside and find_prices(ball, maps, depth)


@inline
def _narrow(ball: Ball, maps: Maps, relaxation: Relaxation, depth: int) -> bool:
    """Tighten the cell, and then enter a child or the next stage. False if it is empty."""
    frame = ball.frames[depth]
    ball.state.n_nodes += 1
    if not find_prices(ball, maps, depth):
        return False
    relaxed = False
    if _has_undecided(ball, maps, depth):
        relaxed = relax(ball, maps, relaxation, depth, frame.stage)
        if relaxed and not _cut_by_bounds(ball, maps, relaxation, depth):
            return False
        _settle_by_spans(ball, maps, relaxation, depth)

    for axis in range(maps.dimension):  # probing moves the point
        maps.summit[axis] = ball.work[POINT, axis]
    while _has_undecided(ball, maps, depth):
        if depth + 1 == len(ball.frames):
            raise OutOfDepth
        unit = _loosest_unit(ball, maps, relaxation, depth, relaxed)
        value = _value_at_summit(maps, unit)
        side = 1 if value > 0 else -1
        if not _reaches(ball, maps, depth, unit, -side):
            _decide(ball, maps, depth, unit, side)
        elif abs(value) <= maps.doubt[frame.stage] and not _reaches(ball, maps, depth, unit, side):
            _decide(ball, maps, depth, unit, -side)
        else:
            frame.unit, frame.side, frame.waiting = unit, side, True
            return _enter_child(ball, maps)
    compute_stage(maps, frame.stage + 1)
    return _open_stage(ball, maps, depth, frame.stage + 1)


@inline
def _has_undecided(ball: Ball, maps: Maps, depth: int) -> bool:
    entry, undecided = maps.stages.table[ball.frames[depth].stage], 0
    for word in range(entry.start >> 6, entry.stop_word):
        undecided |= ball.undecided[depth, word]
    return undecided != 0


@inline
def _cut_by_bounds(ball: Ball, maps: Maps, relaxation: Relaxation, depth: int) -> bool:
    """Cut off the nearest point while a bound shows that it fails a row. False if none is left."""
    starts, first = maps.conditions.starts, maps.stages.table[maps.leads - 1].start
    n_before, doubt = ball.frames[depth].n_cuts, DOUBT * relaxation.state.peak
    reset_tilts(relaxation)
    for _ in range(ball.state.rounds):
        for axis in range(maps.dimension):
            maps.summit[axis] = ball.work[POINT, axis]
        maps.summit[maps.dimension], worst, least = 1.0, first, math.inf
        for row in range(starts[ball.state.condition], starts[ball.state.condition + 1]):
            value = _bound_at_summit(maps, relaxation, first + row)
            if value < least:
                worst, least = first + row, value
        if starts[ball.state.condition + 1] - starts[ball.state.condition] > 1:
            _bound_at_summit(maps, relaxation, worst)
        if least > -doubt:
            break
        if not (
            add_cut(ball, maps, depth, maps.spare, 1.0, doubt, 0.0)
            and find_prices(ball, maps, depth)
        ):
            return False
    drop_free_cuts(ball, maps, depth, n_before)
    return True


@kernel
def _bound_at_summit(maps: Maps, relaxation: Relaxation, unit: int) -> float:
    """Make the spare unit the plane above `unit` that is lowest at the summit; its value there."""
    substitute(maps, relaxation, unit, NOTHING)
    retilt(maps, relaxation, 1.0)
    substitute(maps, relaxation, unit, NOTHING)
    return _value_at_summit(maps, maps.spare)


@kernel
def _value_at_summit(maps: Maps, unit: int) -> float:
    value: float = maps.planes[maps.dimension, unit]
    for axis in range(maps.dimension):
        value += maps.planes[axis, unit] * maps.summit[axis]
    return value


@inline
def _settle_by_spans(ball: Ball, maps: Maps, relaxation: Relaxation, depth: int) -> None:
    entry = maps.stages.table[ball.frames[depth].stage]
    for unit in range(entry.start, entry.stop):
        if ball.undecided[depth, unit >> 6] & bit(unit):
            if relaxation.spans[MOST, unit] <= 0:
                _decide(ball, maps, depth, unit, -1)
            elif relaxation.spans[LEAST, unit] >= 0:
                _decide(ball, maps, depth, unit, 1)


@inline
def _loosest_unit(ball: Ball, maps: Maps, relaxation: Relaxation, depth: int, relaxed: bool) -> int:
    """The undecided unit whose relaxation costs the last bound most; without one, the widest."""
    entry, best, top, index = maps.stages.table[ball.frames[depth].stage], 0, -1.0, 0
    for word in range(entry.start >> 6, entry.stop_word):
        members = ball.undecided[depth, word]
        while members:
            unit, members = 64 * word + lowest(members), without_lowest(members)
            least, most = relaxation.spans[LEAST, unit], relaxation.spans[MOST, unit]
            score = most * least / (least - most)
            if relaxed:
                while relaxation.loose[index].unit != unit:
                    index += 1
                score = _harm(maps, relaxation, index)
            if not score <= top:
                best, top = unit, score
    return best


@inline
def _harm(maps: Maps, relaxation: Relaxation, index: int) -> float:
    """What a loose unit adds to the last bound: itself, and by widening later units' spans."""
    loose, spans, row = relaxation.loose, relaxation.spans, maps.dimension + 1 + index
    harm: float = max(loose[index].lean, 0.0) + relaxation.state.wait * max(-loose[index].lean, 0.0)
    for later in range(index + 1, relaxation.state.n_loose):
        unit = loose[later].unit
        if loose[later].n_rows > row:
            widening = abs(relaxation.forms[row, unit]) / (spans[MOST, unit] - spans[LEAST, unit])
            harm += relaxation.state.per * max(loose[later].lean, 0.0) * widening
    return harm


@kernel
def _reaches(ball: Ball, maps: Maps, depth: int, unit: int, side: int) -> bool:
    """Whether the cell goes beyond doubt to that side of the unit's plane."""
    copy_frame(ball, depth)
    doubt = maps.doubt[ball.frames[depth].stage]
    inside = add_cut(ball, maps, depth + 1, unit, 1.0 * side, doubt, doubt)
    return inside and find_prices(ball, maps, depth + 1)
