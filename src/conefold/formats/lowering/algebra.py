"""Affine operations, with NumPy's broadcasting. Constants alone are computed in their own type."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from conefold.arrays import Floats, Integers, as_floats
from conefold.errors import InputError
from conefold.formats import limits
from conefold.formats.lowering.symbolic import Shape, Symbolic
from conefold.formats.lowering.values import (
    Constant,
    Value,
    constant,
    interleave,
    numbers,
    places_in,
    rearrange,
    reshaped,
    transposed,
)


def add(a: Value, b: Value) -> Value:
    shape = common_shape(a, b)
    if isinstance(a, Symbolic) and isinstance(b, Symbolic):
        return spread(a, shape).added(spread(b, shape))
    if isinstance(a, Symbolic):
        return spread(a, shape).plus(numbers(b, "constant"))
    return add(b, a) if isinstance(b, Symbolic) else np.asarray(a + b)


def negate(x: Value) -> Value:
    return x.scaled(np.array(-1.0)) if isinstance(x, Symbolic) else np.asarray(-x)


def subtract(a: Value, b: Value) -> Value:
    if isinstance(a, Symbolic) and not isinstance(b, Symbolic):
        b = numbers(b, "constant")  # the negative of an unsigned integer would wrap round
    return add(a, negate(b))


def multiply(a: Value, b: Value) -> Value:
    shape = common_shape(a, b)
    if isinstance(a, Symbolic):
        return spread(a, shape).scaled(numbers(b, "second factor"))
    return multiply(b, a) if isinstance(b, Symbolic) else np.asarray(a * b)


def divide(a: Value, b: Value) -> Value:
    divisor = constant(b, "divisor")
    if not divisor.all():
        raise InputError("it divides by zero; correct the divisor")
    if isinstance(a, Symbolic):
        return multiply(a, as_floats(1 / numbers(divisor, "divisor"), "1 / divisor"))
    common_shape(a, b)
    return np.asarray(a / divisor)


def choose(condition: Value, a: Value, b: Value) -> Value:
    """As numpy.where, for a constant condition."""
    common_shape(condition, a, b)
    chosen = constant(condition, "condition")

    def pick(first: Constant, second: Constant) -> Constant:
        return np.where(chosen, first, second)

    return interleave([a, b], pick)


def mix(x: Value, places: Integers, weights: Floats, *, only_signs: bool = False) -> Value:
    """Weighted sums of the entries at the flat indices `places`, along the last axis."""
    shape = np.broadcast_shapes(places.shape, weights.shape)
    limits.check_shape(shape)
    if not isinstance(x, Symbolic):
        return np.asarray((x.take(places) * weights).sum(axis=-1).astype(x.dtype))
    if not math.prod(shape):
        return np.zeros(shape[:-1])
    return x.mixed(places, weights, only_signs=only_signs)


def matmul(a: Value, b: Value) -> Value:
    """As in numpy.matmul, a vector is a row on the left, a column on the right."""
    if min(a.ndim, b.ndim) == 0:
        raise ValueError("a scalar is not a matrix")
    left = reshaped(a, (1, a.size)) if a.ndim == 1 else a
    right = reshaped(b, (b.size, 1)) if b.ndim == 1 else b
    if left.shape[-1] != right.shape[-2]:
        raise ValueError(f"{left.shape[-1]} columns meet {right.shape[-2]} rows")
    stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    shape = (*stack, *left.shape[-2:-1] * (a.ndim > 1), *right.shape[-1:] * (b.ndim > 1))
    limits.check_shape(shape)
    if not (isinstance(a, Symbolic) or isinstance(b, Symbolic)):
        return np.asarray(a @ b)
    rows = rearrange(left, lambda array: array[..., :, None, :])
    columns = rearrange(right, lambda array: array.mT[..., None, :, :])
    return reshaped(dot(rows, columns), shape)


def dot(a: Value, b: Value) -> Value:
    """The sums of products along the last axis."""
    x, weights = (b, a) if isinstance(b, Symbolic) and not isinstance(a, Symbolic) else (a, b)
    role = "second factor" if isinstance(weights, Symbolic) else "weight"
    return mix(x, places_in(x.shape), numbers(weights, role))


def grouped(x: Value, axes: Sequence[int], keep: bool) -> Value:
    """`x` with `axes` merged into a new last axis; with `keep`, they also stay at length 1."""
    chosen = sorted(normalize_axis_tuple(tuple(axes), x.ndim))
    others = [axis for axis in range(x.ndim) if axis not in chosen]
    kept = [1 if axis in chosen else size for axis, size in enumerate(x.shape)]
    shape = kept if keep else [x.shape[axis] for axis in others]
    count = math.prod(x.shape[axis] for axis in chosen)
    return reshaped(transposed(x, others + chosen), (*shape, count))


def total(x: Value) -> Value:
    """The sum along the last axis."""
    if not isinstance(x, Symbolic):
        return np.asarray(x.sum(axis=-1, dtype=x.dtype))
    return mix(x, places_in(x.shape), np.ones(x.shape[-1]), only_signs=True)


def mean(x: Value) -> Value:
    """The mean along the last axis."""
    if not isinstance(x, Symbolic):
        return np.asarray(x.mean(axis=-1).astype(x.dtype))
    return dot(x, np.full(x.shape[-1], 1 / x.shape[-1]))


def normalise(x: Value, statistics: Sequence[Value], epsilon: float, shape: Shape) -> Value:
    """Batch normalisation by `statistics`: scale, bias, mean and variance, each put in `shape`."""
    gain, shift, centre, variance = (
        numbers(value, role).reshape(shape)
        for value, role in zip(statistics, ("scale", "bias", "mean", "variance"), strict=True)
    )
    if (variance + epsilon <= 0).any():
        raise InputError("its variance plus epsilon is not positive; correct the variance")
    return add(multiply(subtract(x, centre), gain / np.sqrt(variance + epsilon)), shift)


def common_shape(*values: Value) -> Shape:
    shape = np.broadcast_shapes(*(value.shape for value in values))
    limits.check_shape(shape)
    return shape


def spread(x: Symbolic, shape: Shape) -> Symbolic:
    """`x`, broadcast to `shape`."""
    if not math.prod(shape):
        raise InputError("it gives an empty tensor; check the model's shapes")
    return x if x.shape == shape else replace(x, rows=np.broadcast_to(x.rows, shape))
