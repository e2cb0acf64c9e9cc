"""Whether one score stays behind another on a cell, by its digest."""

import math

from conefold.search.digests.digest import FAR, LEAST, MOST, REACHED, Digests
from conefold.search.kernels import inline, kernel
from conefold.search.maps import Maps


@inline
def stays_behind(
    maps: Maps, digests: Digests, depth: int, first: int, second: int, mark: float
) -> bool:
    """After `inherit`: True only if the first score less the second is below `mark` all over."""
    spans = digests.spans
    if spans[REACHED, first] - spans[MOST, second] >= mark:
        return False
    if spans[MOST, first] - spans[LEAST, second] < mark:
        return True
    return _bound_lead(maps, digests, depth, first, second) < mark


@kernel
def _bound_lead(maps: Maps, digests: Digests, depth: int, first: int, second: int) -> float:
    """A bound on the first score less the second, by substituting as substitution.py does."""
    heading, forms, mix, size = digests.headings[depth], digests.forms, digests.mix, maps.dimension
    first, second = heading.n_loose + first, heading.n_loose + second
    for row in range(size + 1 + heading.n_loose):
        mix[row] = forms[depth, row, first] - forms[depth, row, second]
    lifted = 0.0
    for group in range(heading.n_groups - 1, -1, -1):
        start = digests.starts[depth, group]
        for unit in range(start, digests.starts[depth, group + 1]):
            lean = mix[size + 1 + unit]
            lifted, factor = lifted + max(lean, 0.0), min(lean, 0.0) / forms[depth, FAR, unit]
            for row in range(size + 1 + start):
                mix[row] += factor * forms[depth, row, unit]

    top = -math.inf
    for corner in range(heading.n_corners):
        value = mix[size] + lifted
        for axis in range(size):
            value += mix[axis] * digests.corners[corner, axis]
        top = max(top, value)
    return top
