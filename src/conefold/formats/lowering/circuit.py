"""All units that a model has made, and their arrangement in a chain of layers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from conefold.arrays import Floats, Integers
from conefold.formats import limits
from conefold.formats.lowering.forms import Forms
from conefold.network import Layer, Mark
from conefold.network.layer import Matrix, marked
from conefold.network.matrices import Entries, assemble, is_worth_sparse


@dataclass(frozen=True, eq=False)
class Block:
    """Units that were made together, numbered from `start`. They belong to layer `depth` − 1."""

    start: int
    forms: Forms
    slope: Floats
    reads: frozenset[int]  # the blocks that feed it, as indices into the circuit's list
    depth: int
    mark: Mark | None

    @property
    def units(self) -> Integers:
        return np.arange(self.start, self.start + len(self.forms))


class Circuit:
    """The blocks so far. The first `n_inputs` units are the model's inputs, at depth 0."""

    def __init__(self, n_inputs: int) -> None:
        limits.check_units(n_inputs)
        self.n_inputs = self._n_units = n_inputs
        self.blocks: list[Block] = []
        self.closures: dict[tuple[Forms, bytes], int] = {}  # so that no function is made twice
        self._n_weights = self._work = 0

    def depth(self, reads: frozenset[int]) -> int:
        return max((self.blocks[index].depth for index in reads), default=0)

    def check_room(self, n_weights: int) -> None:
        """Refuse a step that would take the whole past the limit, before it is worked out."""
        limits.check_weights(self._n_weights + n_weights)

    def spend(self, work: int) -> None:
        """Count a tensor's entries, so that a small file cannot keep lowering busy for long."""
        self._work += work
        limits.check_lowering(self._n_units - self.n_inputs, self._work)

    def add(self, forms: Forms, slope: Floats, reads: frozenset[int], mark: Mark | None) -> int:
        """Make a unit of each function, and return the new block's index."""
        limits.check_units(len(forms))
        self.check_room(forms.weights.size)
        self.blocks.append(Block(self._n_units, forms, slope, reads, self.depth(reads) + 1, mark))
        self._n_units += len(forms)
        self._n_weights += forms.weights.size
        self.spend(len(forms))
        return len(self.blocks) - 1

    def layers(self, last: int) -> list[Layer]:
        """The chain whose output is block `last`.

        A layer holds the blocks of its depth, then the earlier units that are still to be read.
        """
        blocks = sorted(self._feeding(last), key=lambda block: block.depth)
        last_read = np.zeros(self._n_units, np.int64)
        for block in blocks:
            last_read[block.forms.used] = block.depth
        self._check_carrying(blocks, last_read)

        layers, before = [], np.arange(self.n_inputs)
        places = np.zeros(self._n_units, np.int64)  # of the units in the layer before
        for depth, group in groupby(blocks, key=lambda block: block.depth):
            own, carried = list(group), before[last_read[before] > depth]
            places[before] = np.arange(len(before))
            layers.append(_layer(own, carried, places, len(before)))
            before = np.concatenate([*(block.units for block in own), carried])
        return layers

    def _feeding(self, last: int) -> list[Block]:
        """Block `last` and all that it depends on, in the order in which they were made."""
        needed = {last}
        for index in range(last, -1, -1):
            if index in needed:
                needed |= self.blocks[index].reads
        return [self.blocks[index] for index in sorted(needed)]

    def _check_carrying(self, blocks: Sequence[Block], last_read: Integers) -> None:
        spans = [last_read[: self.n_inputs], *(last_read[b.units] - b.depth for b in blocks)]
        self.check_room(sum(int(np.maximum(span - 1, 0).sum()) for span in spans))


def _layer(blocks: Sequence[Block], carried: Integers, places: Integers, width: int) -> Layer:
    parts = [*(block.forms for block in blocks), Forms.of_units(carried)]
    layer = Layer(
        _matrix(parts, places, width),
        np.concatenate([part.bias for part in parts]),
        np.concatenate([*(block.slope for block in blocks), np.ones(len(carried))]),
    )
    return marked(layer, [block.mark for block in blocks if block.mark])


def _matrix(parts: Sequence[Forms], places: Integers, width: int) -> Matrix:
    """Padding counts as stored, so that a dense layer of the model stays dense if it is pruned."""
    starts = np.cumsum([0, *map(len, parts)]).tolist()
    shape = (starts[-1], width)
    limits.check_units(shape[0])
    if is_worth_sparse(shape, sum(part.weights.size for part in parts)):
        entries = []
        for start, part in zip(starts, parts, strict=False):
            stored = part.weights != 0
            rows = np.arange(start, start + len(part)).repeat(stored.sum(axis=1))
            entries.append(Entries(rows, places[part.units[stored]], part.weights[stored]))
        return assemble(entries, shape, sparse=True)
    limits.check_weights(shape[0] * width)
    dense = np.zeros((shape[0], width + 1))  # padding goes to the spare column
    for start, part in zip(starts, parts, strict=False):
        columns = places[part.units]
        columns[part.weights == 0] = width
        np.put_along_axis(dense[start : start + len(part)], columns, part.weights, axis=1)
    return dense[:, :width]
