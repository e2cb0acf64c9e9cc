"""Rows that no classifier can tell apart."""

from collections.abc import Callable, Sequence

import numpy as np

from conefold.arrays import Floats, Integers
from conefold.construct.scaling import RESOLUTION
from conefold.wording import listed

_SHOWN = 5


class EqualRowsWarning(UserWarning):
    """Equal rows have different labels. `groups` holds the indices of each set of such rows."""

    def __init__(self, groups: Sequence[Sequence[int]]) -> None:
        super().__init__(groups)
        self.groups = tuple(tuple(map(int, group)) for group in groups)

    def __str__(self) -> str:
        return describe_equal_rows(self.groups, "row {}".format)


def describe_equal_rows(groups: Sequence[Sequence[int]], place: Callable[[int], str]) -> str:
    """The warning's text, in which `place` names a row."""
    sets = [listed([*map(place, group)], _SHOWN) for group in groups[:_SHOWN]]
    if len(groups) > _SHOWN:
        sets.append(f"and {len(groups) - _SHOWN:,} more such sets")
    rule = "equal rows have different labels, so each set of them gets its majority label"
    return f"{rule}: {'; '.join(sets)}"


def majority_labels(points: Floats, labels: Integers) -> tuple[Integers, list[list[int]]]:
    """(rows,): labels on which equal rows agree; and the sets of equal rows that did not.

    Rows count as equal if they differ only by rounding. A tie goes to the commoner class.
    """
    sets = _equal_sets(points)
    by_set = np.argsort(sets, kind="stable")
    starts = np.flatnonzero(np.diff(sets[by_set], prepend=-1))
    ends, ordered = np.append(starts[1:], len(sets)), labels[by_set]
    mixed = np.minimum.reduceat(ordered, starts) < np.maximum.reduceat(ordered, starts)
    groups = sorted(by_set[a:b].tolist() for a, b in zip(starts[mixed], ends[mixed], strict=True))
    settled, shares = labels.copy(), np.bincount(labels) / len(labels)
    for rows in groups:
        settled[rows] = np.argmax(np.bincount(labels[rows], minlength=len(shares)) + shares)
    return settled, groups


def _equal_sets(points: Floats) -> Integers:
    """(rows,): a number that equal rows share."""
    sizes = np.abs(points)
    usual = np.median(sizes, axis=0)  # one huge value must not make the others equal
    for column in np.flatnonzero(usual == 0):
        nonzero = sizes[sizes[:, column] > 0, column]
        usual[column] = np.median(nonzero) if len(nonzero) else 1.0
    keys = np.ascontiguousarray(np.round(points / usual / RESOLUTION) + 0.0)
    return np.unique(keys.view(f"V{keys.strides[0]}").ravel(), return_inverse=True)[1]
