"""Affine operators that act entry by entry."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from conefold.arrays import Floats, as_floats
from conefold.errors import InputError
from conefold.formats import limits
from conefold.formats.onnx.node import Constant, Node, Value, constant, numbers, reshaped
from conefold.formats.onnx.shapes import TRAINING
from conefold.formats.symbolic import Symbolic


def add(node: Node, a: Value, b: Value) -> Value:
    return total(a, _aligned(node, a, b))


def subtract(node: Node, a: Value, b: Value) -> Value:
    return total(a, negate(node, _aligned(node, a, b)))


def multiply(node: Node, a: Value, b: Value) -> Value:
    return _combine(a, _aligned(node, a, b), np.multiply, Symbolic.scaled)


def divide(node: Node, a: Value, b: Value) -> Value:
    divisor = constant(_aligned(node, a, b), "divisor")
    if not divisor.all():
        raise InputError("it divides by zero; correct the divisor")
    return _combine(a, divisor, _quotient, lambda x, by: x.scaled(as_floats(1 / by, "1 / divisor")))


def negate(node: Node, x: Value) -> Value:
    return x.scaled(np.array(-1.0)) if isinstance(x, Symbolic) else np.asarray(-x)


def square_root(node: Node, x: Value) -> Value:
    return np.asarray(np.sqrt(constant(x, "operand")))


def batch_norm(node: Node, x: Value, scale: Value, bias: Value, mean: Value, var: Value) -> Value:
    is_training = node.get("training_mode", 0) or any(node.outputs[1:])
    if is_training or (node.opset < 7 and not node.get("is_test", 0)):
        raise InputError(TRAINING)
    channels = x.shape[1] if x.ndim > 1 else 1
    shape = (channels, *[1] * (x.ndim - 2)) if node.get("spatial", 1) else x.shape[1:]
    gain, shift, centre, variance = (
        numbers(value, role).reshape(shape)
        for value, role in ((scale, "scale"), (bias, "bias"), (mean, "mean"), (var, "variance"))
    )
    spread = variance + node.get("epsilon", float(np.float32(1e-5)))
    if (spread <= 0).any():
        raise InputError("its variance plus epsilon is not positive; correct the variance")
    scaled = _combine(total(x, -centre), gain / np.sqrt(spread), np.multiply, Symbolic.scaled)
    return total(scaled, shift)


def total(a: Value, b: Value) -> Value:
    """a + b, with NumPy's broadcasting."""
    return _combine(a, b, np.add, Symbolic.plus)


def _combine(
    a: Value,
    b: Value,
    on_constants: Callable[[Constant, Constant], Any],
    on_symbolic: Callable[[Symbolic, Floats], Symbolic],
) -> Value:
    """Broadcast and combine two values. If one is symbolic, it goes first."""
    shape = np.broadcast_shapes(a.shape, b.shape)
    limits.check_weights(math.prod(shape))
    if isinstance(a, Symbolic):
        tensor, other = a, b
    elif isinstance(b, Symbolic):
        tensor, other = b, a
    else:
        return np.asarray(on_constants(a, b))
    if isinstance(other, Symbolic):
        raise InputError(
            "both operands depend on the model's input, as in a skip connection or a gate; "
            "export a plain chain of layers"
        )
    tensor = tensor.rearranged(lambda array: np.broadcast_to(array, shape))
    return on_symbolic(tensor, numbers(other, "constant"))


def _aligned(node: Node, a: Value, b: Value) -> Value:
    """`b` as NumPy must see it: in opset 6, `axis` says which axis of `a` it starts at."""
    if not node.get("broadcast", 0) or node.get("axis") is None or b.size == 1:
        return b
    axis = node.get("axis")
    trailing = a.ndim - b.ndim - (axis + a.ndim if axis < 0 else axis)
    if not 0 <= trailing <= a.ndim - b.ndim:
        raise ValueError(f"axis {axis} is out of range")
    return reshaped(b, b.shape + (1,) * trailing)


def _quotient(a: Constant, b: Constant) -> Any:
    if a.dtype.kind == "f":
        return a / b
    return (a - np.fmod(a, b)) // b  # ONNX rounds towards zero
