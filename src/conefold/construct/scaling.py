"""Standardised coordinates, in which a feature's physical unit and origin do not matter."""

from typing import NamedTuple

import numpy as np

from conefold.arrays import Floats

RESOLUTION = 2.0**-42
"""Values that differ by less than this share of their size differ only by rounding."""


class Scaling(NamedTuple):
    """z = (x − centre) / spread. A constant feature has an infinite spread, so it is ignored."""

    centre: Floats  # (features,)
    spread: Floats  # (features,)

    @classmethod
    def of(cls, points: Floats) -> "Scaling":
        """The medians and standard deviations of `points` (rows, features).

        A few huge values, such as a 99999 for "unknown", must not squash all the others. So a
        spread is at most four times what it would be without the outermost hundredths.
        """
        ordered, tail = np.sort(points, axis=0), min(-(-len(points) // 100), len(points) // 8)
        centre = ordered[len(points) // 2]
        whole = _deviations(points, centre)
        core = _deviations(points.clip(ordered[tail], ordered[~tail]), centre)
        return cls(centre, np.minimum(whole, 4 * core))

    def __call__(self, points: Floats) -> Floats:
        return (points - self.centre) / self.spread

    def undo(self, weight: Floats, bias: Floats) -> tuple[Floats, Floats]:
        """The affine map of x that equals weight·z + bias."""
        raw = weight / self.spread + 0.0
        return raw, bias - raw @ self.centre


def _deviations(points: Floats, centre: Floats) -> Floats:
    """(features,): standard deviations, with no overflow; infinite for a constant feature."""
    offsets = points - centre
    reach = np.abs(offsets).max(axis=0)
    deviations = (offsets / np.where(reach > 0, reach, 1.0)).std(axis=0) * reach
    return np.where(reach > RESOLUTION * np.abs(centre), deviations, np.inf)
