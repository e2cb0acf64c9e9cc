"""Operators that pick, repeat and join entries."""

from functools import partial

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from conefold.errors import InputError
from conefold.formats import limits
from conefold.formats.lowering import algebra, values
from conefold.formats.lowering.values import Constant, Value, constant, interleave, rearrange
from conefold.formats.onnx.node import Node, integers


def expand(node: Node, x: Value, shape: Value) -> Value:
    return values.broadcast(x, np.broadcast_shapes(x.shape, tuple(integers(shape, "shape"))))


def tile(node: Node, x: Value, repeats: Value) -> Value:
    counts = integers(repeats, "repeats")
    limits.check_shape([size * count for size, count in zip(x.shape, counts, strict=True)])
    return rearrange(x, lambda array: np.tile(array, counts))


def gather(node: Node, x: Value, indices: Value) -> Value:
    default = 0 if node.operator == "Gather" else -1  # ArrayFeatureExtractor takes the last axis
    axis, chosen = normalize_axis_index(node.get("axis", default), x.ndim), _indices(indices)
    limits.check_weights(x.size // max(1, x.shape[axis]) * chosen.size)
    return rearrange(x, lambda array: array.take(chosen, axis))


def extract_features(node: Node, x: Value, indices: Value) -> Value:
    return gather(node, rearrange(x, np.atleast_2d), _indices(indices).ravel())


def gather_elements(node: Node, x: Value, indices: Value) -> Value:
    chosen = _indices(indices)
    index: list[Constant] = list(np.indices(chosen.shape, sparse=True))
    index[node.get("axis", 0)] = chosen
    return rearrange(x, lambda array: array[tuple(index)])


def gather_nd(node: Node, x: Value, indices: Value) -> Value:
    chosen, n_shared = _indices(indices), node.get("batch_dims", 0)
    shared = np.indices(chosen.shape[:-1], sparse=True)[:n_shared]
    limits.check_shape(chosen.shape[:-1] + x.shape[n_shared + chosen.shape[-1] :])
    return rearrange(x, lambda array: array[(*shared, *np.moveaxis(chosen, -1, 0))])


def scatter_nd(node: Node, x: Value, indices: Value, updates: Value) -> Value:
    node.choice("reduction", "none")
    index = tuple(np.moveaxis(_indices(indices), -1, 0))

    def overwrite(array: Constant, new: Constant) -> Constant:
        result = np.array(array)
        result[index] = new
        return result

    return interleave([x, updates], overwrite)


def slice_(
    node: Node,
    x: Value,
    starts: Value | None = None,
    ends: Value | None = None,
    axes: Value | None = None,
    steps: Value | None = None,
) -> Value:
    firsts, stops = node.listed("starts", starts), node.listed("ends", ends)
    chosen = node.listed("axes", axes) or range(len(firsts))
    strides = node.listed("steps", steps) or [1] * len(firsts)
    index = [slice(None)] * x.ndim
    for axis, first, stop, step in zip(chosen, firsts, stops, strides, strict=True):
        # ONNX clamps a start before the first entry even when stepping backwards; Python does not.
        index[axis] = slice(max(first, -x.shape[axis]), stop, step)
    return rearrange(x, lambda array: array[tuple(index)])


def split(node: Node, x: Value, lengths: Value | None = None) -> list[Value]:
    axis, count = node.get("axis", 0), len(node.outputs)
    size, given = x.shape[axis], node.listed("split", lengths)
    stops = np.cumsum(given or [-(-size // count)] * count)
    is_complete = not given or (stops[-1] == size and min(given) >= 0)
    if not (is_complete and len(stops) == node.get("num_outputs", count) == count):
        raise ValueError(f"its parts do not divide an axis of {size} among {count} outputs")
    parts = np.split(np.arange(size), stops[:-1])
    return [rearrange(x, partial(np.take, indices=part, axis=axis)) for part in parts]


def concat(node: Node, first: Value, *others: Value) -> Value:
    return values.concatenate([first, *others], node.need("axis"))


def where(node: Node, condition: Value, a: Value, b: Value) -> Value:
    return algebra.choose(condition, a, b)


def pad(
    node: Node,
    x: Value,
    pads: Value | None = None,
    fill: Value | None = None,
    axes: Value | None = None,
) -> Value:
    amounts = node.listed("pads", pads)
    chosen = normalize_axis_tuple(tuple(node.listed("axes", axes) or range(x.ndim)), x.ndim)
    befores, afters = amounts[: len(chosen)], amounts[len(chosen) :]
    widths = [(0, 0)] * x.ndim
    for axis, before, after in zip(chosen, befores, afters, strict=True):
        widths[axis] = (before, after)
    mode = node.choice("mode", "constant", "reflect", "edge", "wrap")
    return values.pad(x, widths, mode, np.asarray(node.either("value", fill, 0.0)))


def _indices(value: Value) -> Constant:
    array = constant(value, "indices")
    if array.dtype.kind not in "iu":
        raise InputError(f"its indices have type {array.dtype}; export the model again")
    return array
