"""Tensors that depend on a model's input."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conefold.arrays import Floats, Integers
from conefold.formats import limits
from conefold.formats.lowering.circuit import Circuit
from conefold.formats.lowering.forms import Forms, are_signs, collected, exact_row_sums, stacked
from conefold.network import Layer, Mark

Shape = tuple[int, ...]
Rearrangement = Callable[[NDArray[Any]], NDArray[Any]]
UNIT_COST = 32  # one more unit costs the search about as much as this many weights


@dataclass(frozen=True, eq=False)
class Symbolic:
    """A tensor whose entries are the functions `rows` of `table`, which read the blocks `reads`.

    >>> x = Symbolic.input((2,))
    >>> x.mixed(np.array([[0, 1]]), np.array([[1.0, 2.0]])).plus(np.array(3.0)).layers()
    [Layer(2 -> 1, affine)]
    """

    circuit: Circuit
    table: Forms
    rows: Integers
    reads: frozenset[int]

    @classmethod
    def input(cls, shape: Shape) -> Symbolic:
        """The model's input itself."""
        size = math.prod(shape)
        circuit = Circuit(size)
        units = np.arange(size)
        return cls(circuit, Forms.of_units(units), units.reshape(shape), frozenset())

    @property
    def shape(self) -> Shape:
        return self.rows.shape

    @property
    def ndim(self) -> int:
        return self.rows.ndim

    @property
    def size(self) -> int:
        return self.rows.size

    @property
    def depth(self) -> int:
        return self.circuit.depth(self.reads)

    @cached_property
    def forms(self) -> Forms:
        """A function for each entry, row-major."""
        return self.table.take(self.rows.ravel())

    def rearranged(self, move: Rearrangement) -> Symbolic:
        """Apply a function that only moves, repeats or drops an array's entries."""
        rows = np.asarray(move(self.rows))
        limits.check_weights(rows.size)
        self.circuit.spend(rows.size)
        return replace(self, rows=rows)

    def at(self, places: Integers) -> Symbolic:
        """The entries at the flat indices `places`, in their shape."""
        return self.rearranged(lambda rows: rows.take(places))

    def lifted(self, values: Floats) -> Symbolic:
        """A constant, as a tensor of the same model."""
        return self._with(Forms.of_constants(values), values.shape, frozenset())

    def plus(self, shift: Floats) -> Symbolic:
        """Add a constant that broadcasts to the tensor's shape."""
        shifts = np.broadcast_to(shift, self.shape).ravel()
        if not shifts.any():
            return self
        bias = exact_row_sums(np.column_stack([self.forms.bias, shifts]))
        if bias is None:
            return self.closed().plus(shift)
        return self._with(replace(self.forms, bias=bias), self.shape)

    def scaled(self, factor: Floats) -> Symbolic:
        """Multiply, entry by entry, by a constant that broadcasts to the tensor's shape."""
        if (factor == 1).all():
            return self
        tensor = self if are_signs(factor) or self.forms.is_plain else self.closed()
        forms, factors = tensor.forms, np.broadcast_to(factor, self.shape).ravel()
        scaled = Forms(forms.units, forms.weights * factors[:, None], forms.bias * factors + 0.0)
        return tensor._with(scaled, self.shape)

    def added(self, other: Symbolic) -> Symbolic:
        """The sum with a tensor of the same shape."""
        early, late = sorted((self, other), key=lambda tensor: tensor.depth)
        # Closing the early branch adds no layer, and its units may be fewer to carry.
        is_free = early.depth < late.depth
        if is_free and early.size < len(early.forms.used):
            early = early.closed()
        total = early._sum(late) or (early.closed()._sum(late) if is_free else None)
        return total or early.closed().added(late.closed())

    def mixed(self, places: Integers, weights: Floats, *, only_signs: bool = False) -> Symbolic:
        """Weighted sums of the entries at the flat indices `places`, along the last axis.

        The two broadcast together. Within one sum, the places of nonzero weight are distinct.
        `only_signs` says that the weights are no numbers of the model's, but −1, 0 or 1.
        """
        count = math.prod(np.broadcast_shapes(places.shape, weights.shape))
        self.circuit.check_room(count)
        n_terms = self.forms.n_terms
        is_cheap = count * n_terms <= count + self.size * (n_terms + UNIT_COST)
        if is_cheap and (only_signs or self.forms.is_plain):
            mix = self._mix(places, weights)
            if mix is not None:
                return mix
        closed = self.closed()
        # Entries that repeat a unit, as after padding by reflection, would have weights to add.
        return closed._mix(places, weights) or closed.bent(np.array(1.0)).mixed(places, weights)

    def bent(self, slope: Floats, mark: Mark | None = None) -> Symbolic:
        """A new unit for each entry: z where z > 0, and slope·z elsewhere."""
        slopes = np.broadcast_to(slope, self.shape).ravel()
        block = self.circuit.add(self.forms, slopes, self.reads, mark)
        return self._of_block(block, np.arange(self.size))

    def closed(self) -> Symbolic:
        """The same tensor, with each entry a single unit, its negative, or zero."""
        distinct, rows = np.unique(self.rows.ravel(), return_inverse=True)
        forms, closures = self.table.take(distinct), self.circuit.closures
        if forms.n_terms == 1 and forms.is_plain:
            return self
        key = (self.table, distinct.tobytes())
        if key not in closures:
            closures[key] = self.circuit.add(forms, np.ones(len(forms)), self.reads, None)
        return self._of_block(closures[key], rows)

    def layers(self) -> list[Layer]:
        """The layers whose output is the flattened tensor."""
        if len(self.reads) == 1 and self.forms.n_terms == 1 and self.forms.is_plain:
            (last,) = self.reads
            is_block = np.array_equal(self.forms.units[:, 0], self.circuit.blocks[last].units)
            if is_block and (self.forms.weights == 1).all():
                return self.circuit.layers(last)
        return self.bent(np.array(1.0)).layers()

    def _with(self, forms: Forms, shape: Shape, reads: frozenset[int] | None = None) -> Symbolic:
        self.circuit.spend(forms.weights.size + len(forms))
        rows = np.arange(len(forms)).reshape(shape)
        return Symbolic(self.circuit, forms, rows, self.reads if reads is None else reads)

    def _of_block(self, index: int, rows: Integers) -> Symbolic:
        table = Forms.of_units(self.circuit.blocks[index].units)
        return Symbolic(self.circuit, table, rows.reshape(self.shape), frozenset([index]))

    def _sum(self, other: Symbolic) -> Symbolic | None:
        a, b = self.forms, other.forms
        limits.check_weights(a.weights.size + b.weights.size)
        forms = collected(
            np.hstack([a.units, b.units]),
            np.hstack([a.weights, b.weights]),
            np.column_stack([a.bias, b.bias]),
            repeats=np.isin(a.used, b.used).any().item(),
        )
        return None if forms is None else self._with(forms, self.shape, self.reads | other.reads)

    def _mix(self, places: Integers, weights: Floats) -> Symbolic | None:
        forms = self.forms
        *shape, n_places = np.broadcast_shapes(places.shape, weights.shape)
        size, full = math.prod(shape), (*shape, n_places, forms.n_terms)
        limits.check_weights(math.prod(full))
        units = np.broadcast_to(forms.units[places], full).reshape(size, -1)
        products = np.multiply(forms.weights[places], weights[..., None], order="C")
        biases = forms.bias[places] * weights if forms.bias.any() else np.zeros(size)
        mix = collected(
            units, products.reshape(size, -1), biases.reshape(size, -1), forms.shares_units
        )
        return None if mix is None else self._with(mix, tuple(shape))


def joined(parts: Sequence[Symbolic]) -> Symbolic:
    """The entries of all parts, in one vector."""
    depth, size = max(part.depth for part in parts), sum(part.size for part in parts)
    n_weights = sum(part.forms.weights.size for part in parts)
    # Closing an early part adds no layer. Closing a long sum saves padding the rest to its length.
    parts = [
        part.closed()
        if (part.depth < depth and len(part.forms.used))
        or size * part.forms.n_terms > UNIT_COST * (n_weights + size)
        else part
        for part in parts
    ]
    reads = frozenset[int]().union(*(part.reads for part in parts))
    return parts[0]._with(stacked([part.forms for part in parts]), (size,), reads)
