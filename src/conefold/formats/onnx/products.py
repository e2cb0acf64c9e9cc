"""Operators that multiply by a weight matrix."""

import math

import numpy as np

from conefold.arrays import Floats
from conefold.errors import InputError
from conefold.formats import limits
from conefold.formats.onnx.arithmetic import total
from conefold.formats.onnx.node import Node, Value, numbers, rearrange, reshaped
from conefold.formats.symbolic import Symbolic, matrix_of_rows


def matmul(node: Node, a: Value, b: Value) -> Value:
    """As in numpy.matmul, a vector is a row on the left, a column on the right."""
    if min(a.ndim, b.ndim) == 0:
        raise ValueError("a scalar is not a matrix")
    left = reshaped(a, (1, a.size)) if a.ndim == 1 else a
    right = reshaped(b, (b.size, 1)) if b.ndim == 1 else b
    product = _product(left, right)
    *stack, rows, columns = product.shape
    return reshaped(product, (*stack, *[rows] * (a.ndim > 1), *[columns] * (b.ndim > 1)))


def gemm(node: Node, a: Value, b: Value, c: Value | None = None) -> Value:
    if a.ndim > 2 and a.size == a.shape[-1] and not node.get("transA", 0):
        a = reshaped(a, (1, a.size))  # MATLAB leaves out the Flatten of a (1, 1, 1, n) input
    if (a.ndim, b.ndim) != (2, 2):
        raise ValueError("both factors must be matrices")
    left = _transposed(a) if node.get("transA", 0) else a
    right = _transposed(b) if node.get("transB", 0) else b
    product = _scaled(_product(left, right), node.get("alpha", 1.0))
    if c is None:
        return product
    if np.broadcast_shapes(c.shape, product.shape) != product.shape:
        raise ValueError(f"the bias does not fit a product of shape {product.shape}")
    return total(product, _scaled(c, node.get("beta", 1.0)))


def conv(node: Node, x: Value, kernel: Value, bias: Value | None = None) -> Value:
    """A dense layer written as a convolution, whose kernel has only one place to be."""
    weight = numbers(kernel, "weight")
    window = weight.shape[2:]
    if x.ndim < 3 or x.ndim != weight.ndim or tuple(node.get("kernel_shape", window)) != window:
        raise ValueError("the kernel's shape does not fit")
    if not _covers_input(node, window, x.shape[2:]):
        raise InputError(
            "true convolutions are not handled, only a dense layer written as Conv (a kernel that "
            "covers the whole input, without padding, dilation or groups); use a dense model"
        )
    product = _product(reshaped(x, (x.shape[0], -1)), weight.reshape(len(weight), -1).T)
    if bias is not None:
        product = total(product, numbers(bias, "bias").reshape(len(weight)))
    return reshaped(product, product.shape + (1,) * len(window))


def _covers_input(node: Node, window: tuple[int, ...], image: tuple[int, ...]) -> bool:
    dilations = node.get("dilations", [1] * len(window))
    pads_itself = node.get("auto_pad", b"NOTSET") not in (b"NOTSET", b"VALID", b"")
    return (
        window == image
        and node.get("group", 1) == 1
        and not any(node.get("pads", []))
        and not (pads_itself and max(window) > 1)
        and all(step == 1 or size == 1 for step, size in zip(dilations, window, strict=True))
    )


def _product(a: Value, b: Value) -> Value:
    """(..., m, n) from stacks of matrices (..., m, k) and (..., k, n)."""
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"{a.shape[-1]} columns meet {b.shape[-2]} rows")
    if isinstance(a, Symbolic):
        return _times_weight(
            a, numbers(b, "second factor" if isinstance(b, Symbolic) else "weight")
        )
    if isinstance(b, Symbolic):
        flipped = b.rearranged(lambda array: array.mT)
        return _transposed(_times_weight(flipped, numbers(a, "weight").mT))
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    limits.check_weights(math.prod(stack) * a.shape[-2] * b.shape[-1])
    return np.asarray(a @ b)


def _times_weight(x: Symbolic, weight: Floats) -> Value:
    """(..., m, n) from `x` (..., m, k) and `weight` (..., k, n)."""
    k, n = weight.shape[-2:]
    shape = (*np.broadcast_shapes(x.shape[:-2], weight.shape[:-2]), x.shape[-2], n)
    limits.check_weights(math.prod(shape) * k)
    # Output (i, j) weighs row i of x by column j of the weight.
    columns, values = np.broadcast_arrays(
        np.arange(x.size).reshape(x.shape)[..., :, None, :], weight.mT[..., None, :, :]
    )
    rows = values.reshape(-1, k)
    matrix = rows if x.size == k else matrix_of_rows(columns.reshape(-1, k), rows, x.size)
    return reshaped(x.times(matrix), shape)


def _transposed(value: Value) -> Value:
    return rearrange(value, lambda array: array.mT)


def _scaled(value: Value, factor: float) -> Value:
    number = numbers(np.array(factor), "alpha or beta")
    if isinstance(value, Symbolic):
        return value.scaled(number)
    return np.asarray(value.astype(np.float64) * number)  # exact for two float32 numbers
