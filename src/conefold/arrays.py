"""Array types, and the checks that turn users' arguments into them."""

import math
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from conefold.errors import InputError

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Booleans = NDArray[np.bool_]
Words = NDArray[np.int64]  # bit sets, 64 bits a word, lowest bit first
AnyArray = TypeVar("AnyArray", bound=NDArray[Any])

_BLOCK = 2**20  # numbers: enough for a fast matrix product, and they stay in the cache


def as_floats(values: ArrayLike, name: str, *, infinite: bool = False) -> Floats:
    """Copy `values` into a read-only float64 array; refuse NaN, and infinity unless allowed."""
    try:
        given = np.asarray(values)
        if given.dtype.kind == "c":
            raise TypeError("complex numbers")
        array = np.array(given, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a rectangular array of real numbers ({error})") from None
    bad = np.isnan(array) if infinite else ~np.isfinite(array)
    if bad.any():
        index = np.argwhere(bad)[0].tolist() if array.ndim else []
        found = "NaN" if np.isnan(array[tuple(index)]) else "an infinite value"
        where = f" at index {index}" if index else ""
        wanted = "a number" if infinite else "a finite number"
        raise InputError(f"{name} holds {found}{where}; every entry must be {wanted}")
    return read_only(array)


def as_points(points: ArrayLike, shape: tuple[int, ...]) -> tuple[Floats, bool]:
    """Rows of points (n, size), and whether a single point was given.

    A point is either flat or has the given `shape`.
    """
    array, size = as_floats(points, "the array of points"), math.prod(shape)
    if array.shape[1:] == (size,):
        return array, False
    if array.shape in (shape, (size,)) or (array.ndim == 0 and size == 1):
        return array.reshape(1, size), True
    if array.shape[1:] == shape:
        return array.reshape(len(array), size), False
    also = f", or points of shape {shape}" if len(shape) > 1 else ""
    raise InputError(
        f"points need {size} coordinates each, but the array has shape {array.shape}; "
        f"pass one point ({size},) or one point a row (n, {size}){also}"
    )


def as_points_uncopied(points: ArrayLike, shape: tuple[int, ...]) -> tuple[Floats, bool]:
    """What `as_points` gives, but an array that is already right is neither copied nor locked."""
    is_plain = type(points) is np.ndarray and points.dtype == np.float64
    if is_plain and (array := np.asarray(points)).shape[1:] == (math.prod(shape),):
        with np.errstate(all="ignore"):
            if np.isfinite(array.sum()):
                return array, False
    return as_points(points, shape)


def as_index(index: object, size: int, name: str) -> int:
    """An index into `size` things as a number from 0. A negative one counts from the end."""
    if not isinstance(index, int | np.integer) or not -size <= index < size:
        raise InputError(f"{name} is {index!r}; it must be an index from 0 to {size - 1}")
    return int(index) % size


def as_generator(seed: int | np.random.Generator | None) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"seed is {seed!r}; give a whole number from 0 up, or None") from None


def blocks(count: int, width: int) -> Iterator[slice]:
    """Slices that cover `count` rows of `width` numbers, a cache's worth at a time."""
    step = max(1, _BLOCK // max(1, width))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def read_only(array: AnyArray) -> AnyArray:
    """Lock `array` against writes and return it."""
    array.setflags(write=False)
    return array
