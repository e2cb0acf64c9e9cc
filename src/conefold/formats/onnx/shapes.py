"""Operators that move entries about, or compute with shapes. None of them rounds a number."""

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from conefold.errors import InputError
from conefold.formats import limits
from conefold.formats.onnx.node import (
    Node,
    Value,
    broadcast,
    constant,
    integers,
    rearrange,
    reshaped,
)
from conefold.formats.onnx.storage import FLOAT_TYPES, numpy_type, type_name
from conefold.formats.symbolic import Symbolic

TRAINING = "it is in training mode; export the model in evaluation mode"


def identity(node: Node, x: Value) -> Value:
    return x


def dropout(
    node: Node, x: Value, ratio: Value | None = None, training: Value | None = None
) -> Value:
    if node.opset < 7 and not node.get("is_test", 0):
        raise InputError(TRAINING)
    if training is not None and constant(training, "training_mode").any():
        raise InputError(TRAINING)
    return x


def cast(node: Node, x: Value) -> Value:
    target = node.get("to")
    if not isinstance(x, Symbolic):
        return x.astype(numpy_type(target))
    if target not in FLOAT_TYPES:
        raise InputError(
            f"a cast to {type_name(target)} is not piecewise linear; "
            "export the model with floats throughout"
        )
    return x


def flatten(node: Node, x: Value) -> Value:
    axis = node.get("axis", 1)
    if abs(axis) > x.ndim:
        raise ValueError(f"axis {axis} is out of range")
    return reshaped(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


def reshape(node: Node, x: Value, shape: Value) -> Value:
    sizes = integers(shape, "shape")
    if min(sizes, default=0) < -1:
        raise ValueError(f"{sizes} is not a shape")
    if not node.get("allowzero", 0):
        sizes = [size or x.shape[axis] for axis, size in enumerate(sizes)]
    return reshaped(x, tuple(sizes))


def transpose(node: Node, x: Value) -> Value:
    return rearrange(x, lambda array: array.transpose(node.get("perm")))


def squeeze(node: Node, x: Value, axes: Value | None = None) -> Value:
    chosen = _listed(node, "axes", axes)
    return rearrange(x, lambda array: array.squeeze(tuple(chosen) if chosen else None))


def unsqueeze(node: Node, x: Value, axes: Value | None = None) -> Value:
    return rearrange(x, lambda array: np.expand_dims(array, _listed(node, "axes", axes)))


def expand(node: Node, x: Value, shape: Value) -> Value:
    target = np.broadcast_shapes(x.shape, tuple(integers(shape, "shape")))
    limits.check_weights(math.prod(target))
    return broadcast(x, target)


def gather(node: Node, x: Value, indices: Value) -> Value:
    axis, chosen = normalize_axis_index(node.get("axis", 0), x.ndim), constant(indices, "indices")
    limits.check_weights(x.size // max(1, x.shape[axis]) * chosen.size)
    return rearrange(x, lambda array: array.take(chosen, axis))


def slice_(
    node: Node,
    x: Value,
    starts: Value | None = None,
    ends: Value | None = None,
    axes: Value | None = None,
    steps: Value | None = None,
) -> Value:
    firsts, stops = _listed(node, "starts", starts), _listed(node, "ends", ends)
    chosen = _listed(node, "axes", axes) or range(len(firsts))
    strides = _listed(node, "steps", steps) or [1] * len(firsts)
    index = [slice(None)] * x.ndim
    for axis, first, stop, step in zip(chosen, firsts, stops, strides, strict=True):
        # ONNX clamps a start before the first entry even when stepping backwards; Python does not.
        index[axis] = slice(max(first, -x.shape[axis]), stop, step)
    return rearrange(x, lambda array: array[tuple(index)])


def concat(node: Node, *parts: Value) -> Value:
    arrays = [constant(part, "operand") for part in parts]
    limits.check_weights(sum(array.size for array in arrays))
    return np.concatenate(arrays, axis=node.get("axis"))


def shape_of(node: Node, x: Value) -> Value:
    return np.array(x.shape[node.get("start", 0) : node.get("end")], dtype=np.int64)


def size_of(node: Node, x: Value) -> Value:
    return np.array(x.size, dtype=np.int64)


def reduce_prod(node: Node, x: Value, axes: Value | None = None) -> Value:
    array, chosen = constant(x, "operand"), tuple(_listed(node, "axes", axes))
    if not chosen and node.get("noop_with_empty_axes", 0):
        return array
    keepdims = bool(node.get("keepdims", 1))
    return np.asarray(np.prod(array, axis=chosen or None, dtype=array.dtype, keepdims=keepdims))


def literal(node: Node) -> Value:
    ((name, value),) = node.attributes.items()
    if name == "value":
        return np.asarray(value)
    return np.array(value, dtype=np.float32 if name.startswith("value_float") else np.int64)


def constant_of_shape(node: Node, shape: Value) -> Value:
    sizes = integers(shape, "shape")
    limits.check_weights(math.prod(sizes))
    return np.full(sizes, node.get("value", np.zeros(1, np.float32)).reshape(()))


def _listed(node: Node, name: str, given: Value | None) -> list[int]:
    """Integers that early opsets hold in an attribute, and later ones in an input."""
    return list(node.get(name, [])) if given is None else integers(given, name)
