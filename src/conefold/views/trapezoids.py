"""The spaces between segments that do not cross, cut into upright trapezoids.

A boundary is far quicker to find than the regions around it. Its segments alone settle the
territories: no trapezoid is crossed by one, so the class at its centre is the class on all of it.
"""

import numpy as np

from conefold.arrays import Floats, Integers

_UNSEEN = 2.0**-30  # a share of the box; what is thinner may be no more than rounding


def trapezoids(segments: Floats, lower: Floats, upper: Floats) -> Floats:
    """(n, 4, 2): counter-clockwise corners of trapezoids that tile the box around the `segments`.

    `segments` is (n, 2, 2). Ends that are meant to meet may be apart by rounding.

    >>> diagonal = np.array([[[0.0, 0.0], [1.0, 1.0]]])
    >>> trapezoids(diagonal, np.zeros(2), np.ones(2))[0].tolist()
    [[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 0.0]]
    """
    inside = _in_unit_square((segments - lower) / (upper - lower))
    lines = np.vstack([[[[0.0, 0.0], [1.0, 0.0]]], inside, [[[0.0, 1.0], [1.0, 1.0]]]])
    backwards = lines[:, 0, 0] > lines[:, 1, 0]
    lines[backwards] = lines[backwards, ::-1]
    stops, ends = np.unique(lines[:, :, 0].ravel(), return_inverse=True)
    first, last = ends.reshape(-1, 2).T

    # Between two stops lies a slab, in which the lines that cross it are one above the other.
    line = np.repeat(np.arange(len(lines)), last - first)
    slab = np.arange(len(line)) + np.repeat(last - np.cumsum(last - first), last - first)
    middles = _heights(lines, line, stops[slab]) + _heights(lines, line, stops[slab + 1])
    order = np.lexsort((middles, slab))
    line, slab = line[order], slab[order]
    gaps = np.column_stack([line[:-1], line[1:], slab[1:]])[slab[:-1] == slab[1:]]

    # A gap between the same two lines goes on through the next slab, unless an upright may end it.
    gaps = gaps[np.lexsort(gaps.T[::-1])]
    goes_on = np.all(np.diff(gaps, axis=0) == [0, 0, 1], axis=1)
    goes_on &= ~np.isin(gaps[1:, 2], first[first == last])
    below, above, left = gaps[np.append(True, ~goes_on)].T
    right = gaps[np.append(~goes_on, True), 2] + 1

    x = stops[np.column_stack([left, right, right, left])]
    y = _heights(lines, np.column_stack([below, below, above, above]), x)
    seen = (x[:, 1] - x[:, 0] > _UNSEEN) & (y @ [-1, -1, 1, 1] > _UNSEEN)
    return np.asarray(lower + (upper - lower) * np.stack([x, y], axis=2)[seen])


def _heights(lines: Floats, which: Integers, x: Floats) -> Floats:
    x0, y0, x1, y1 = lines.reshape(-1, 4).T[:, which]
    return np.asarray(y0 + (x - x0) / (x1 - x0) * (y1 - y0))


def _in_unit_square(segments: Floats) -> Floats:
    """The parts of the segments that lie in it."""
    for axis in range(2):
        for side, sign in ((0.0, -1), (1.0, 1)):
            beyond = sign * (segments[:, :, axis] - side) > 0
            segments, beyond = segments[~beyond.all(axis=1)], beyond[~beyond.all(axis=1)]
            rows, ends = np.nonzero(beyond)
            near = segments[rows, 1 - ends]  # measuring from the other end could round badly
            step = segments[rows, ends] - near
            segments[rows, ends] = near + step * ((side - near[:, axis]) / step[:, axis])[:, None]
            segments[rows, ends, axis] = side
    return np.clip(segments, 0.0, 1.0)
