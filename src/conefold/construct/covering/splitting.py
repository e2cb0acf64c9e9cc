"""Which groups to split, and along which direction."""

import numpy as np

from conefold.arrays import Floats, Integers
from conefold.construct.covering.layout import Layout, errors


def split_groups(
    points: Floats, layout: Layout, least_blame: float, *, widely: bool
) -> Integers | None:
    """(rows,): groups in which some of the layout's are halved, or None if none is worth it.

    A group is tried if it is to blame for over `least_blame` errors. Unless `widely`, only those
    are split that promise a fair part of the best one's gain.
    """
    count, wrong = len(layout.labels), errors(layout.margins)
    blame = (np.bincount(layout.homes, wrong, count) + np.bincount(layout.rivals, wrong, count)) / 2
    halves = [_halve(points, layout, int(i)) for i in np.flatnonzero(blame > least_blame)]
    found = [half for half in halves if half is not None]
    if not found:
        return None
    most = max(gain for gain, _ in found)
    chosen = [rows for gain, rows in found if widely or gain >= min(most, most / 4)]
    groups = layout.homes.copy()
    for index, rows in enumerate(chosen):
        groups[rows] = count + index
    return groups


def _halve(points: Floats, layout: Layout, group: int) -> tuple[float, Integers] | None:
    """What a split promises, and the rows that would leave the group.

    A group that wraps around its rivals is wider than they are in some direction, and that is
    where to part it. Only the rows within the margin count, each by how hard it pulls.
    """
    from scipy.linalg import eigh

    pulls = np.clip(1 - layout.margins, 0, 2)
    members = np.flatnonzero(layout.homes == group)
    inner = members[pulls[members] > 0]
    outer = np.flatnonzero((layout.rivals == group) & (pulls > 0))
    if not len(inner) or not len(outer):
        return None
    centre = np.average(points[inner], axis=0, weights=pulls[inner])
    ours, theirs = (_moments(points[rows] - centre, pulls[rows]) for rows in (inner, outer))
    size, both = len(centre), ours + theirs
    if not both.trace() > 0:
        return None
    shrinkage = 0.05 + size / (len(inner) + len(outer))  # few rows say little about a covariance
    both += shrinkage * both.trace() / size * np.eye(size)
    excess, directions = eigh(ours - theirs, both, subset_by_index=(size - 1, size - 1))
    leaving = members[(points[members] - centre) @ directions[:, 0] > 0]
    gain = float(excess[0] * (pulls[inner].sum() + pulls[outer].sum()))
    return (gain, leaving) if 0 < len(leaving) < len(members) else None


def _moments(offsets: Floats, weights: Floats) -> Floats:
    return np.asarray(offsets.T * weights @ offsets / weights.sum())
