"""What flows through a model: constants, and tensors that depend on its input."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conefold.arrays import Floats, Integers, as_floats
from conefold.errors import InputError
from conefold.formats import limits
from conefold.formats.lowering.symbolic import Rearrangement, Shape, Symbolic, joined

Constant = NDArray[Any]
Value = Constant | Symbolic


def constant(value: Value, role: str) -> Constant:
    """`value`, which must not depend on the model's input."""
    if isinstance(value, Symbolic):
        raise InputError(
            f"its {role} depends on the model's input, which is not piecewise linear; "
            "use a model in which it is fixed"
        )
    return value


def numbers(value: Value, role: str) -> Floats:
    """A constant's entries, which must be finite, in float64."""
    return as_floats(constant(value, role), f"its {role}")


def places_in(shape: Shape) -> Integers:
    """Each entry's flat index, in the given shape."""
    return np.arange(np.prod(shape, dtype=np.int64)).reshape(shape)


def rearrange(value: Value, move: Rearrangement) -> Value:
    """Apply a function that only moves, repeats or drops an array's entries."""
    if not isinstance(value, Symbolic):
        return np.asarray(move(value))
    moved = value.rearranged(move)
    return moved if moved.size else np.zeros(moved.shape)


def reshaped(value: Value, shape: Shape) -> Value:
    return rearrange(value, lambda array: array.reshape(shape))


def transposed(value: Value, order: Sequence[int] | None) -> Value:
    return rearrange(value, lambda array: array.transpose(order))


def broadcast(value: Value, shape: Shape) -> Value:
    limits.check_shape(shape)
    return rearrange(value, lambda array: np.broadcast_to(array, shape))


def interleave(parts: Sequence[Value], move: Callable[..., NDArray[Any]]) -> Value:
    """`move(*parts)`, for a function that only picks entries out of several arrays."""
    limits.check_weights(sum(part.size for part in parts))
    tensor = next((part for part in parts if isinstance(part, Symbolic)), None)
    if tensor is None:
        return np.asarray(move(*parts))
    starts = np.cumsum([0, *(part.size for part in parts)])
    places = move(*(at + places_in(part.shape) for at, part in zip(starts, parts, strict=False)))
    pool = [
        part if isinstance(part, Symbolic) else tensor.lifted(numbers(part, "constant"))
        for part in parts
        if part.size
    ]
    return rearrange(pool[0] if len(pool) == 1 else joined(pool), lambda rows: rows.take(places))


def concatenate(parts: Sequence[Value], axis: int) -> Value:
    return interleave(parts, lambda *arrays: np.concatenate(arrays, axis))


def pad(x: Value, widths: Sequence[tuple[int, int]], mode: Any, fill: Constant) -> Value:
    """As numpy.pad, after negative `widths` have cut entries off."""
    kept = tuple(
        slice(max(0, -before), max(0, size + min(0, after)))
        for size, (before, after) in zip(x.shape, widths, strict=True)
    )
    x, added = rearrange(x, lambda array: array[kept]), np.maximum(widths, 0)
    limits.check_shape([size + sum(map(int, w)) for size, w in zip(x.shape, added, strict=True)])
    if mode != "constant" or not added.any():
        return rearrange(x, lambda array: np.pad(array, added, mode))
    if isinstance(x, Symbolic) and np.isinf(fill).all():
        raise InputError("it pads with infinity; let the pooling step do its own padding")
    return interleave(
        [x, fill.reshape(())], lambda array, value: np.pad(array, added, constant_values=value)
    )
