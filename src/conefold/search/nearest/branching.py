"""Which unit to split a ball's cell by."""

from conefold.search.balls.ball import Ball
from conefold.search.bits import bit
from conefold.search.kernels import inline
from conefold.search.maps import Maps
from conefold.search.nearest.tightening import value_at_summit
from conefold.search.relaxation import LEAST, MOST, Relaxation

_FIT = 0.9  # a unit whose relaxation is exact at the nearest point still counts for a little
_TIE = 1e-3  # and so does one that bends the helpful way, which costs the bound next to nothing


@inline
def choose_unit(
    ball: Ball, maps: Maps, relaxation: Relaxation, depth: int, relaxed: bool
) -> tuple[int, float]:
    """The unit that costs the last bound most, or without one the widest; and its summit value."""
    entry, spans = maps.stages.table[ball.frames[depth].stage], relaxation.spans
    best, top, value = -1, -1.0, 0.0
    for index in range(relaxation.state.n_loose if relaxed else 0):
        unit = relaxation.loose[index].unit
        if unit >= entry.stop or ball.undecided[depth, unit >> 6] & bit(unit):
            harm = _harm(maps, relaxation, index)
            if harm > top:
                best, top, value = unit, harm, relaxation.loose[index].value
    for unit in range(entry.start, entry.stop if best < 0 else 0):
        if ball.undecided[depth, unit >> 6] & bit(unit):
            width = min(spans[MOST, unit], -spans[LEAST, unit])
            if best < 0 or width > top:
                best, top = unit, width
    return best, value_at_summit(maps, best) if best < entry.stop else value


@inline
def _harm(maps: Maps, relaxation: Relaxation, index: int) -> float:
    """What a loose unit adds to the last bound: itself, and by widening later units' spans."""
    loose, spans, row = relaxation.loose, relaxation.spans, maps.dimension + 1 + index
    harm: float = _gap(relaxation, index) + _TIE * abs(loose[index].lean)
    for later in range(index + 1, relaxation.state.n_loose):
        unit = loose[later].unit
        if loose[later].n_rows > row:
            widening = abs(relaxation.forms[row, unit]) / (spans[MOST, unit] - spans[LEAST, unit])
            harm += _gap(relaxation, later) * widening
    return harm


@inline
def _gap(relaxation: Relaxation, index: int) -> float:
    """How far the bound is above the truth at the summit, for taking this unit's t to be 1."""
    loose = relaxation.loose[index]
    true = loose.value / relaxation.spans[MOST if loose.value > 0 else LEAST, loose.unit]
    gap: float = max(loose.lean, 0.0) * (1 - _FIT * min(true, 1.0))
    return gap
