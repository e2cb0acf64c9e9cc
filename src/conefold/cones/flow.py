"""Data on its way through a network, with its rounding, and the rows that have become one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from conefold.arrays import Floats, Integers, blocks
from conefold.errors import InputError
from conefold.network import Layer
from conefold.tolerance import MEMBERSHIP

COMPARED = 4  # how many of the rows after it, in sorted order, each row is compared with
_TINY = 1e-300  # dividing by less could overflow


class Flow(NamedTuple):
    """Rows of `values` (n, width). Each entry's rounding is a small multiple of its `bulk`.

    A value's bulk is the root of the summed squares of all terms that went into it, in this layer
    and the earlier ones. The inputs are exact, and so is the 0 of a unit that is surely off.
    """

    values: Floats
    bulk: Floats

    @classmethod
    def exact(cls, values: Floats) -> "Flow":
        return cls(values, np.broadcast_to(0.0, values.shape))

    def through(self, layers: Sequence[Layer]) -> "Flow":
        """The flow after `layers`, of which only the last may have ReLU units."""
        last, count = layers[-1], len(self.values)
        after = Flow(np.empty((count, last.n_outputs)), np.empty((count, last.n_outputs)))
        floor = np.where(last.can_cut, 0.0, -np.inf)
        with np.errstate(over="ignore", invalid="ignore"):
            squared = [(layer.weight**2, layer.bias**2) for layer in layers]
            for rows in blocks(count, max(max(layer.weight.shape) for layer in layers)):
                values, squares = self.values[rows], self.bulk[rows] ** 2
                for layer, (weight, bias) in zip(layers, squared, strict=True):
                    squares = (squares + values**2) @ weight.T + bias
                    values = values @ layer.weight.T + layer.bias
                bulk = np.sqrt(squares)
                if not np.isfinite(bulk.sum()):
                    raise InputError(
                        "the network's values on this data are too large for float64; "
                        "rescale the data or the weights"
                    )
                after.values[rows] = np.maximum(values, floor)
                after.bulk[rows] = bulk * (values + MEMBERSHIP * bulk > floor)
        return after

    def agree(self, first: Integers, second: Integers, noise: float = MEMBERSHIP) -> Integers:
        """The places at which rows `first` and `second` are equal in every unit, but for noise."""
        found = [np.zeros(0, np.int64)]
        for pairs in blocks(len(first), self.values.shape[1]):
            i, j = first[pairs], second[pairs]
            close = np.abs(self.values[i] - self.values[j]) <= noise * (self.bulk[i] + self.bulk[j])
            found.append(pairs.start + np.flatnonzero(close.all(axis=1)))
        return np.concatenate(found)

    def groups(self, earlier: Integers) -> Integers:
        """(n,): for each row the first row that it has merged with, here or `earlier`.

        Equal rows cast equal shadows on a random line, so only neighbours there are compared.
        """
        count, width = self.values.shape
        peaks = np.maximum(self.values.max(axis=0), -self.values.min(axis=0))
        line = np.random.default_rng(0).normal(size=(width,)) / np.where(
            peaks > _TINY, peaks, np.inf
        )
        shadows, blur = self.values @ line, np.empty(count)
        for rows in blocks(count, width):
            blur[rows] = MEMBERSHIP * ((np.abs(self.values[rows]) + self.bulk[rows]) @ np.abs(line))
        groups, order = earlier, np.flatnonzero(earlier == np.arange(count))
        order = order[np.argsort(shadows[order], kind="stable")]
        for step in range(1, COMPARED + 1):
            first, second = order[:-step], order[step:]
            overlap = shadows[second] - shadows[first] <= blur[first] + blur[second]
            wanted = overlap & (groups[first] != groups[second])
            first, second = first[wanted], second[wanted]
            equal = self.agree(first, second)
            if len(equal):
                groups = _joined(groups, first[equal], second[equal])
        return groups


def _joined(groups: Integers, first: Integers, second: Integers) -> Integers:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends = groups[first], groups[second]
    links = coo_array((np.ones(len(first)), ends), shape=(len(groups), len(groups)))
    components = connected_components(links, directed=False)[1][groups]
    _, leaders, places = np.unique(components, return_index=True, return_inverse=True)
    return np.asarray(leaders[places], np.int64)
