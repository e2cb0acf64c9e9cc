"""Operators that bend at zero, and the smooth ones that may end a network."""

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from conefold.arrays import Floats
from conefold.errors import InputError
from conefold.formats.onnx.node import Headed, Node, Value, numbers
from conefold.formats.symbolic import Symbolic
from conefold.network import Head

HEADS: dict[str, Head] = {
    "Softmax": "softmax",
    "LogSoftmax": "log_softmax",
    "Sigmoid": "sigmoid",
    "Tanh": "tanh",
}


def relu(node: Node, x: Value) -> Value:
    return _bend(x, np.array(0.0))


def absolute(node: Node, x: Value) -> Value:
    return _bend(x, np.array(-1.0))


def leaky_relu(node: Node, x: Value) -> Value:
    return _bend(x, numbers(np.array(node.get("alpha", np.float32(0.01))), "alpha"))


def prelu(node: Node, x: Value, slope: Value) -> Value:
    slopes = numbers(slope, "slope")
    if node.opset < 7 and slopes.shape == x.shape[1:2]:  # before broadcasting: one a channel
        slopes = slopes.reshape(-1, *[1] * (x.ndim - 2))
    return _bend(x, np.broadcast_to(slopes, x.shape))


def head(node: Node, x: Value) -> Headed:
    if not isinstance(x, Symbolic):
        raise InputError("it is applied to a constant; export the model with constants folded")
    return Headed(x, HEADS[node.operator], node.label)


def softmax(node: Node, x: Value) -> Headed:
    axis = normalize_axis_index(node.get("axis", 1 if node.opset < 13 else -1), x.ndim)
    # Before opset 13, all axes from `axis` on are normalised together.
    together = math.prod(x.shape[axis:]) if node.opset < 13 else x.shape[axis]
    if together != x.size:
        raise InputError(
            f"along axis {axis} of shape {x.shape} it normalises {together} of the {x.size} "
            "outputs at a time, and a head takes them all together; export the model without it"
        )
    return head(node, x)


def _bend(x: Value, slope: Floats) -> Value:
    if isinstance(x, Symbolic):
        return x.bend(slope)
    return np.where(x > 0, x, slope.astype(x.dtype) * x)
