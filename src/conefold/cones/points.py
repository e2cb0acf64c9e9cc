"""Large arrays of points, checked without a copy and worked through in blocks."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from conefold.arrays import Floats, as_points

BLOCK = 2**20  # numbers in a block: enough for a fast matrix product, and they stay in the cache


def as_rows(X: ArrayLike, shape: tuple[int, ...]) -> tuple[Floats, bool]:
    """What `as_points` gives, but an array that is already right is not copied."""
    if type(X) is np.ndarray and X.dtype == np.float64 and X.shape[1:] == (math.prod(shape),):
        with np.errstate(all="ignore"):
            if np.isfinite(X.sum()):
                return X, False
    return as_points(X, shape)


def blocks(count: int, width: int) -> Iterator[slice]:
    """Slices that cover `count` rows of `width` numbers."""
    step = max(1, BLOCK // max(1, width))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
