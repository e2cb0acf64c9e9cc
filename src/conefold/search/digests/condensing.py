"""The first digest on a way down, from a relaxation of the whole network."""

from conefold.search.bits import count, lowest, without_lowest
from conefold.search.digests.digest import GAIN, PER_LIFT, SLOPE, Digests
from conefold.search.kernels import inline, kernel
from conefold.search.lanes import exceeds, load16, magnitude
from conefold.search.maps import Maps
from conefold.search.relaxation import LEAST, LIFT, MOST, Relaxation
from conefold.search.stages import PANEL
from conefold.search.tail import RISE, Tail, mix_chords
from conefold.tolerance import NEGLIGIBLE


@kernel
def condense(
    maps: Maps, relaxation: Relaxation, tail: Tail, digests: Digests, depth: int, reach: float
) -> None:
    """After `guess_scores`: make the digest at `depth`, if few enough units are loose."""
    entry, n_loose = maps.stages.table[tail.stage], relaxation.state.n_loose
    for at in range(0, entry.stop - entry.start, PANEL):
        n_loose += count(_loose_in_tail(tail, at))
    if n_loose > digests.most_loose:
        return
    heading = digests.headings[depth]
    heading.exists, heading.n_loose, heading.n_groups = True, 0, 0
    heading.reach, heading.peak = reach, relaxation.state.peak
    for index in range(relaxation.state.n_loose):
        unit, n_rows = relaxation.loose[index].unit, relaxation.loose[index].n_rows
        _add_loose(maps, relaxation, digests, depth, unit, n_rows, relaxation.spans[LIFT, unit])
    _add_tail(maps, relaxation, tail, digests, depth, n_loose)
    for score in range(len(tail.bias)):
        mix_chords(maps, relaxation, tail, score)
        for row in range(relaxation.n_rows[tail.stage]):
            digests.forms[depth, row, n_loose + score] = relaxation.mix[row]


@inline
def _loose_in_tail(tail: Tail, at: int) -> int:
    return int(exceeds(magnitude(load16(tail.lines, (RISE, at))), 0.0))


@inline
def _add_tail(
    maps: Maps, relaxation: Relaxation, tail: Tail, digests: Digests, depth: int, n_loose: int
) -> None:
    """Give each loose unit of the last stage the variable that a relaxation does without."""
    entry, n_rows = maps.stages.table[tail.stage], relaxation.n_rows[tail.stage]
    for block in range(0, entry.stop - entry.start, PANEL):
        loose = _loose_in_tail(tail, block)
        while loose:
            at, loose = block + lowest(loose), without_lowest(loose)
            lift, row = tail.lines[RISE, at], maps.dimension + 1 + digests.headings[depth].n_loose
            for score in range(len(tail.bias)):
                digests.forms[depth, row, n_loose + score] = tail.weights[score, at] * lift
            _add_loose(maps, relaxation, digests, depth, entry.start + at, n_rows, lift)


@inline
def _add_loose(
    maps: Maps,
    relaxation: Relaxation,
    digests: Digests,
    depth: int,
    unit: int,
    n_rows: int,
    lift: float,
) -> None:
    heading, forms, column = digests.headings[depth], digests.forms, digests.headings[depth].n_loose
    heading.n_groups += n_rows == maps.dimension + 1 + column  # it has all t's so far
    heading.n_loose = digests.starts[depth, heading.n_groups] = column + 1
    for row in range(n_rows):
        forms[depth, row, column] = relaxation.forms[row, unit]
    least, most = relaxation.spans[LEAST, unit], relaxation.spans[MOST, unit]
    slope = forms[depth, SLOPE, column] = maps.stages.slope[unit]
    forms[depth, GAIN, column] = (most - slope * least) / (most - least)
    forms[depth, PER_LIFT, column] = 1 / lift if abs(lift) > NEGLIGIBLE else 0.0
