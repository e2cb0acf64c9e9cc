"""Operators that give the same entries another shape or order."""

import math

import numpy as np

from conefold.errors import InputError
from conefold.formats.lowering.symbolic import Symbolic
from conefold.formats.lowering.values import Value, constant, rearrange, reshaped, transposed
from conefold.formats.onnx.node import Node, integers
from conefold.formats.onnx.storage import FLOAT_TYPES, numpy_type, type_name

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
    target = node.need("to")
    if not isinstance(x, Symbolic):
        return x.astype(numpy_type(target))
    if target not in FLOAT_TYPES:
        raise _rounding(type_name(target))
    return x


def cast_like(node: Node, x: Value, model: Value) -> Value:
    dtype = np.dtype(np.float64) if isinstance(model, Symbolic) else model.dtype
    if not isinstance(x, Symbolic):
        return x.astype(dtype)
    if dtype.kind != "f":
        raise _rounding(dtype.name)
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
    return transposed(x, node.get("perm"))


def squeeze(node: Node, x: Value, axes: Value | None = None) -> Value:
    chosen = node.listed("axes", axes)
    return rearrange(x, lambda array: array.squeeze(tuple(chosen) if chosen else None))


def unsqueeze(node: Node, x: Value, axes: Value | None = None) -> Value:
    return rearrange(x, lambda array: np.expand_dims(array, node.listed("axes", axes)))


def depth_to_space(node: Node, x: Value) -> Value:
    (batch, _, height, width), size = x.shape, node.need("blocksize")
    if node.choice("mode", "DCR", "CRD") == "DCR":
        blocks = transposed(reshaped(x, (batch, size, size, -1, height, width)), (0, 3, 4, 1, 5, 2))
    else:
        blocks = transposed(reshaped(x, (batch, -1, size, size, height, width)), (0, 1, 4, 2, 5, 3))
    return reshaped(blocks, (batch, -1, height * size, width * size))


def space_to_depth(node: Node, x: Value) -> Value:
    (batch, channels, height, width), size = x.shape, node.need("blocksize")
    blocks = reshaped(x, (batch, channels, height // size, size, width // size, size))
    order = (0, 3, 5, 1, 2, 4) if node.choice("mode", "DCR", "CRD") == "DCR" else (0, 1, 3, 5, 2, 4)
    return reshaped(transposed(blocks, order), (batch, -1, height // size, width // size))


def _rounding(type_: str) -> InputError:
    return InputError(
        f"a cast to {type_} is not piecewise linear; export the model with floats throughout"
    )
