"""Affine functions of units, and sums of them that round nothing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from conefold.arrays import Floats, Integers
from conefold.formats import limits

Units = NDArray[np.int32]  # there is one beside each weight, so their size matters


@dataclass(frozen=True, eq=False)
class Forms:
    """Function i is Σⱼ weights[i, j]·u[units[i, j]] + bias[i], where u lists all units.

    `units` and `weights` are (functions, terms). A term of weight 0 is padding, and the other
    terms of a function have distinct units.
    """

    units: Units
    weights: Floats
    bias: Floats

    @classmethod
    def of_units(cls, units: Integers) -> Forms:
        return cls(units.astype(np.int32)[:, None], np.ones((len(units), 1)), np.zeros(len(units)))

    @classmethod
    def of_constants(cls, values: Floats) -> Forms:
        return cls(np.zeros((values.size, 1), np.int32), np.zeros((values.size, 1)), values.ravel())

    def __len__(self) -> int:
        return len(self.bias)

    @property
    def n_terms(self) -> int:
        return int(self.weights.shape[1])

    @cached_property
    def is_plain(self) -> bool:
        """Whether the functions only add and subtract units, so that any factor is exact."""
        return not self.bias.any() and are_signs(self.weights)

    @cached_property
    def used(self) -> Integers:
        """The distinct units that the functions read, in rising order."""
        units = self.units[self.weights != 0]
        first = units.min() if len(units) else 0
        return np.flatnonzero(np.bincount(units - first)) + first

    @property
    def shares_units(self) -> bool:
        return len(self.used) < int(np.count_nonzero(self.weights))

    def take(self, rows: Integers) -> Forms:
        if len(rows) == len(self) and np.array_equal(rows, np.arange(len(self))):
            return self
        limits.check_weights(len(rows) * self.n_terms)
        return Forms(self.units[rows], self.weights[rows], self.bias[rows]).trimmed()

    def trimmed(self) -> Forms:
        """The same functions, without the terms that are padding in all of them."""
        needed = np.array(self.weights.any(axis=0))
        needed[0] |= not needed.any()
        if needed.all():
            return self
        return Forms(self.units[:, needed], self.weights[:, needed], self.bias)


def are_signs(values: Floats) -> bool:
    """Whether all are −1, 0 or 1."""
    return bool(((values == 0) | (values == 1) | (values == -1)).all())


def stacked(parts: Sequence[Forms]) -> Forms:
    """The functions of all parts, in order."""
    n_terms = max(part.n_terms for part in parts)
    limits.check_weights(sum(map(len, parts)) * n_terms)
    padding = [((0, 0), (0, n_terms - part.n_terms)) for part in parts]
    return Forms(
        np.concatenate([np.pad(p.units, pad) for p, pad in zip(parts, padding, strict=True)]),
        np.concatenate([np.pad(p.weights, pad) for p, pad in zip(parts, padding, strict=True)]),
        np.concatenate([part.bias for part in parts]),
    )


def collected(units: Units, weights: Floats, biases: Floats, repeats: bool) -> Forms | None:
    """The sums of the terms (n, terms) and `biases` (n, any), or None if they would be rounded.

    `repeats` says that a row may name a unit more than once.
    """
    bias = exact_row_sums(biases)
    if bias is None:
        return None
    if not repeats:
        return Forms(units, weights, bias).trimmed()
    keys = np.where(weights != 0, units, np.iinfo(np.int32).max)  # padding goes last
    order = np.argsort(keys, axis=1, kind="stable")
    keys, weights = np.take_along_axis(keys, order, 1), np.take_along_axis(weights, order, 1)
    is_first = np.diff(keys, axis=1, prepend=-1) != 0
    sums = _exact_sums(weights.ravel(), np.flatnonzero(is_first))
    if sums is None:
        return None
    is_filled = np.arange(keys.shape[1]) < is_first.sum(axis=1, keepdims=True)
    merged = Forms(np.zeros(keys.shape, np.int32), np.zeros(keys.shape), bias)
    merged.units[is_filled] = np.where(sums != 0, keys[is_first], 0)
    merged.weights[is_filled] = sums
    return merged.trimmed()


def exact_row_sums(values: Floats) -> Floats | None:
    """The sums (n,) of `values` (n, any), or None if one of them might be rounded."""
    if np.count_nonzero(values, axis=1).max() <= 1:
        return np.asarray(values.sum(axis=1) + 0.0)
    return _exact_sums(values.ravel(), np.arange(0, values.size, values.shape[1]))


def _exact_sums(values: Floats, starts: Integers) -> Floats | None:
    """The sums of the runs of `values` that begin at `starts`, or None if one might be rounded.

    A sum is exact if its terms are multiples of one power of two, and under 2⁵³ of it in all.
    """
    fractions, exponents = np.frexp(values)
    digits = np.ldexp(fractions, 53).astype(np.int64)
    with np.errstate(over="ignore"):
        room = np.where(digits != 0, np.ldexp((digits & -digits).astype(float), exponents), np.inf)
        if not (np.add.reduceat(np.abs(values), starts) < np.minimum.reduceat(room, starts)).all():
            return None
    return np.add.reduceat(values, starts) + 0.0
