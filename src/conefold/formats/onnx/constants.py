"""Operators that make constants, or are only handled on constants, as in shape arithmetic."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from conefold.formats import limits
from conefold.formats.lowering.algebra import common_shape
from conefold.formats.lowering.values import Value, constant
from conefold.formats.onnx.node import Node, integers

UNARY: dict[str, Callable[..., Any]] = {
    "Ceil": np.ceil,
    "Exp": np.exp,
    "Floor": np.floor,
    "Log": np.log,
    "Not": np.logical_not,
    "Reciprocal": np.reciprocal,
    "Round": np.rint,
    "Sign": np.sign,
    "Sqrt": np.sqrt,
}
BINARY: dict[str, Callable[..., Any]] = {
    "And": np.logical_and,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Or": np.logical_or,
    "Pow": lambda base, exponent: np.float_power(base, exponent).astype(base.dtype),
}


def unary(node: Node, x: Value) -> Value:
    return np.asarray(UNARY[node.operator](constant(x, "operand")))


def binary(node: Node, a: Value, b: Value) -> Value:
    common_shape(a, b)
    return np.asarray(BINARY[node.operator](constant(a, "operand"), constant(b, "operand")))


def modulo(node: Node, a: Value, b: Value) -> Value:
    common_shape(a, b)
    remainder = np.fmod if node.get("fmod", 0) else np.mod
    return np.asarray(remainder(constant(a, "operand"), constant(b, "operand")))


def shape_of(node: Node, x: Value) -> Value:
    return np.array(x.shape[node.get("start", 0) : node.get("end")], dtype=np.int64)


def size_of(node: Node, x: Value) -> Value:
    return np.array(x.size, dtype=np.int64)


def literal(node: Node) -> Value:
    ((name, value),) = node.attributes.items()
    if name == "value":
        return np.asarray(value)
    return np.array(value, dtype=np.float32 if name.startswith("value_float") else np.int64)


def constant_of_shape(node: Node, shape: Value) -> Value:
    sizes = integers(shape, "shape")
    limits.check_shape(sizes)
    return np.full(sizes, np.reshape(node.get("value", np.float32(0)), ()))


def range_(node: Node, start: Value, limit: Value, delta: Value) -> Value:
    first, stop, step = (constant(each, "range").reshape(()) for each in (start, limit, delta))
    count = max(0, math.ceil((stop.item() - first.item()) / step.item()))
    limits.check_weights(count)
    return np.asarray(first + np.arange(count) * step).astype(first.dtype)
