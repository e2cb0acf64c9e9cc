"""The storage of the digests between the domain and the current cell.

A digest has a column for each loose unit, in *groups* that were stages; then one for each score,
and one of zeros. A column holds a form, and below it the unit's traits.
"""

from typing import Any, NamedTuple

from conefold.arrays import Floats, Integers
from conefold.search.maps import Maps
from conefold.search.memory import buffer, fields, integers, round_up
from conefold.search.tail import Tail

N_ROWS = 64  # of a form, at most
# PER_LIFT is 1 / lift, and FAR is the end of the unit's span that is further from 0.
SLOPE, GAIN, PER_LIFT, FAR = range(N_ROWS, N_ROWS + 4)
LEAST, MOST, REACHED = range(3)  # rows of `spans`; a score is at least REACHED somewhere
_MOST_SCORES, _MOST_CORNERS, _MOST_AXES = 128, 256, 8

# The digest at a depth, if it `exists`. No coordinate is beyond `reach`, and no coefficient `peak`.
_HEADING = fields("exists n_loose n_groups n_corners", "reach peak")
# A row of a child's forms is `share` times the parent's row `origin`, plus what the swaps of the
# parent's loose units add, from the column `since` on.
_DESCENT = fields("origin since", "share")


class Digests(NamedTuple):
    headings: Any  # (depth,) records
    starts: Integers  # (depth, groups + 1): the first column of each group, and of the scores
    forms: Floats  # (depth, rows and traits, columns)
    spans: Floats  # (3, scores + 1): on the current cell
    corners: Floats  # (corners, dimension): of the current cell
    descents: Any  # (rows,) records: working space
    swaps: Floats  # (rows + 1, columns): working space, for the parent's t's in the child's terms
    mix: Floats  # (rows,): working space, for a form
    most_loose: int  # -1 if there are to be no digests


def make_digests(maps: Maps, tail: Tail, has_corners: bool) -> Digests:
    size, depth, n_scores = maps.dimension, len(maps.cuts), len(tail.bias)
    is_worthwhile = has_corners and size <= _MOST_AXES and n_scores <= _MOST_SCORES
    n_columns = N_ROWS + round_up(min(n_scores, _MOST_SCORES), 16) + 8
    descents = buffer(N_ROWS, dtype=_DESCENT)
    descents["origin"], descents["share"] = range(N_ROWS), 1.0  # for the rows of the plane
    return Digests(
        buffer(depth, dtype=_HEADING),
        integers(depth, N_ROWS),
        buffer(depth * is_worthwhile, FAR + 1, n_columns),
        buffer(3, n_columns),
        buffer(_MOST_CORNERS, _MOST_AXES),
        descents,
        buffer(N_ROWS + 1, n_columns),
        buffer(N_ROWS),
        N_ROWS - size - 1 if is_worthwhile else -1,
    )
