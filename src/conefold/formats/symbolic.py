"""Tensors that depend on a model's input, and the layers that come of computing with them.

An importer runs the model on a `Symbolic` input. Each step joins the affine map that is still open
when that takes no arithmetic on weights. Otherwise the open map is first closed into a layer of
slope 1. So no weight is ever rounded, and MatMul + Add + Relu still make a single layer.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conefold.arrays import Floats, Integers
from conefold.errors import InputError
from conefold.formats import limits
from conefold.network import Layer
from conefold.network.layer import Matrix

Shape = tuple[int, ...]
Rearrangement = Callable[[NDArray[Any]], NDArray[Any]]
_LARGEST_DENSE = 64 * 64  # entries of a mostly empty matrix that is still stored in full


@dataclass(frozen=True, eq=False)
class Symbolic:
    """The tensor factor·(matrix·u)[rows] + bias, where u is the output (width,) of `layers`.

    `rows`, `factor` and `bias` have the tensor's shape. `matrix` is dense or sparse, and None
    stands for the identity. Beside a matrix, every factor is 1 or −1.

    >>> x = Symbolic.input((2,))
    >>> x.times(np.array([[1.0, 2.0]])).plus(np.array(3.0)).bend(np.array(0.0)).finish()
    (Layer(2 -> 1, ReLU),)
    """

    layers: tuple[Layer, ...]
    width: int
    matrix: Matrix | None
    rows: Integers
    factor: Floats
    bias: Floats

    @classmethod
    def input(cls, shape: Shape) -> Symbolic:
        """The model's input itself."""
        return _fresh((), math.prod(shape), None, shape)

    @property
    def shape(self) -> Shape:
        return self.rows.shape

    @property
    def ndim(self) -> int:
        return self.rows.ndim

    @property
    def size(self) -> int:
        return self.rows.size

    def rearranged(self, move: Rearrangement) -> Symbolic:
        """Apply a function that only moves, repeats or drops an array's entries."""
        rows = np.asarray(move(self.rows))
        _check_size(rows.size)
        factor, bias = np.asarray(move(self.factor)), np.asarray(move(self.bias))
        return replace(self, rows=rows, factor=factor, bias=bias)

    def plus(self, shift: Floats) -> Symbolic:
        """Add a constant that broadcasts to the tensor's shape."""
        would_round = ((self.bias != 0) & (shift != 0)).any()
        tensor = self._closed() if would_round else self
        return replace(tensor, bias=np.asarray(tensor.bias + shift))

    def scaled(self, factor: Floats) -> Symbolic:
        """Multiply, entry by entry, by a constant that broadcasts to the tensor's shape."""
        is_exact = (np.abs(factor) == 1).all() or self._only_selects()
        tensor = self if is_exact else self._closed()
        bias = np.asarray(tensor.bias * factor + 0.0)
        return replace(tensor, factor=np.asarray(tensor.factor * factor), bias=bias)

    def times(self, matrix: Matrix) -> Symbolic:
        """The vector (outputs,) that `matrix` (outputs, size) makes of the flattened tensor."""
        # The weights of a repeated unit would have to be added up.
        is_exact = self._only_selects() and self._has_no_repeats()
        tensor = self if is_exact else self._closed()
        spread = _spread_columns(matrix, tensor.rows.ravel(), tensor.factor.ravel(), tensor.width)
        return _fresh(tensor.layers, tensor.width, spread, (matrix.shape[0],))

    def bend(self, slope: Floats) -> Symbolic:
        """z where z > 0 and slope·z elsewhere; `slope` broadcasts to the tensor's shape."""
        layer = Layer(self._weight(), self.bias.ravel(), np.broadcast_to(slope, self.shape).ravel())
        layers = (*self.layers, layer)
        limits.check_weights(sum(each.weight.size for each in layers))
        return _fresh(layers, self.size, None, self.shape)

    def finish(self) -> tuple[Layer, ...]:
        """The layers whose output is the flattened tensor."""
        only_reorders = (
            self._only_selects()
            and (self.factor == 1).all()
            and self.size == self.width
            and self._has_no_repeats()
        )
        if not (self.layers and only_reorders):
            return self._closed().layers
        last, order = self.layers[-1], self.rows.ravel()
        return (*self.layers[:-1], Layer(last.weight[order], last.bias[order], last.slope[order]))

    def _closed(self) -> Symbolic:
        return self.bend(np.array(1.0))

    def _only_selects(self) -> bool:
        """Whether each entry is one of the last layer's outputs, or its negative."""
        return self.matrix is None and not self.bias.any() and bool((abs(self.factor) == 1).all())

    def _has_no_repeats(self) -> bool:
        return bool(np.bincount(self.rows.ravel()).max() == 1)

    def _weight(self) -> Matrix:
        """(size, width): the linear part of the open map."""
        rows, factor = self.rows.ravel(), self.factor.reshape(-1, 1)
        if self.matrix is None:
            return matrix_of_rows(rows[:, None], factor, self.width)
        if isinstance(self.matrix, np.ndarray):
            limits.check_weights(self.size * self.width)
            return self.matrix[rows] * factor + 0.0
        limits.check_weights(int(np.diff(self.matrix.indptr)[rows].sum()))
        weight = self.matrix[rows]
        weight.data = weight.data * factor.ravel().repeat(np.diff(weight.indptr))
        return weight


def matrix_of_rows(columns: Integers, values: Floats, width: int) -> Matrix:
    """The matrix (rows, width) that has `values` (rows, k) in the distinct `columns` (rows, k).

    It is sparse if it is large and at least three quarters empty.
    """
    n_rows, per_row = columns.shape
    if n_rows * width <= _LARGEST_DENSE or 4 * per_row > width:
        limits.check_weights(n_rows * width)
        dense = np.zeros((n_rows, width))
        np.put_along_axis(dense, columns, values, axis=1)
        return dense
    from scipy.sparse import csr_array

    starts = np.arange(n_rows + 1) * per_row
    return csr_array((values.flatten(), columns.flatten(), starts), shape=(n_rows, width))


def _fresh(layers: tuple[Layer, ...], width: int, matrix: Matrix | None, shape: Shape) -> Symbolic:
    size = math.prod(shape)
    _check_size(size)
    rows = np.arange(size).reshape(shape)
    return Symbolic(layers, width, matrix, rows, np.ones(shape), np.zeros(shape))


def _check_size(size: int) -> None:
    if size == 0:
        raise InputError("it gives an empty tensor; check the model's shapes")
    limits.check_units(size)


def _spread_columns(matrix: Matrix, columns: Integers, signs: Floats, width: int) -> Matrix:
    """(outputs, width): column j of `matrix`, times signs[j], moved to columns[j]."""
    if isinstance(matrix, np.ndarray):
        limits.check_weights(len(matrix) * width)
        dense = np.zeros((len(matrix), width))
        dense[:, columns] = matrix * signs
        return dense
    from scipy.sparse import csr_array

    parts = (matrix.data * signs[matrix.indices], columns[matrix.indices], matrix.indptr)
    return csr_array(parts, shape=(matrix.shape[0], width))
