"""The ReLU layers that score a cover's polytopes and name the class with the lowest score."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from conefold.arrays import Floats, Integers
from conefold.construct.covering.cover import Cover
from conefold.construct.scaling import Scaling
from conefold.network import Layer
from conefold.network.matrices import Entries, assemble


class _Sums(NamedTuple):
    """Values that the next layer can form from the units of the last: Σ factor·unit + constant."""

    units: Integers  # (values, terms)
    factors: Floats  # (values, terms)
    constants: Floats  # (values,)

    @classmethod
    def of(cls, units: Integers, factors: Floats | float = 1.0, constant: float = 0.0) -> _Sums:
        ones = np.ones(len(units))
        return cls(units[:, None], (factors * ones)[:, None], constant * ones)

    def at(self, places: Integers) -> _Sums:
        return _Sums(self.units[places], self.factors[places], self.constants[places])

    def times(self, factor: float, *, plus: float = 0.0) -> _Sums:
        return _Sums(self.units, factor * self.factors, factor * self.constants + plus)

    def plus(self, other: _Sums) -> _Sums:
        units, factors = np.hstack([self.units, other.units]), [self.factors, other.factors]
        return _Sums(units, np.hstack(factors), self.constants + other.constants)

    def entries(self) -> Entries:
        rows, terms = np.nonzero(self.factors)
        return Entries(rows, self.units[rows, terms], self.factors[rows, terms])


def wire(cover: Cover, scaling: Scaling, n_classes: int) -> tuple[list[Layer], Layer]:
    """The layers for raw features, and the affine layer from the second one to the scores.

    A polytope's score is its summed violation plus 3, less a bonus from 1 to 2 inside it. That
    step puts a row's own class ahead by at least 1, however near a foreign row is, so rounding in
    later layers cannot matter. Where polytopes overlap, an earlier one has the larger bonus.
    """
    normals, offsets, _ = map(np.array, zip(*cover.facets, strict=True))
    layers = [Layer(*scaling.undo(normals, -offsets)), _second_layer(cover)]
    index = np.arange(len(cover.parts))
    bonuses = 2 - (index + 1) / 2 ** len(index).bit_length()  # exact in float32
    scores = _Sums.of(index, constant=3.0).plus(_Sums.of(len(index) + index, -bonuses))
    scoring = _layer([scores], layers[-1].n_outputs, slope=1.0)

    labels = np.array([part.label for part in cover.parts])
    lowest = _lowest_by_class(layers, scores, labels)
    (winners,) = _add_layer(layers, _deficits(layers, lowest).times(-2.0, plus=1.0))
    outputs = _scattered(winners, np.unique(labels), n_classes)  # 0 for a class with no polytope
    layers.append(_layer([outputs], len(winners), slope=1.0))
    return layers, scoring


def _second_layer(cover: Cover) -> Layer:
    """Each polytope's summed violation s, then σ(1 − 2s/δ): 1 inside it, 0 on all foreign rows."""
    count = len(cover.parts)
    parts = np.repeat(np.arange(count), [len(part.facets) for part in cover.parts])
    facets = np.concatenate([part.facets for part in cover.parts])
    gaps = np.full(count, 2.0**-6)  # a wider ramp would move the boundary between polytopes
    np.minimum.at(gaps, parts, np.array([facet.clearance for facet in cover.facets])[facets])
    sums = Entries(parts, facets, np.ones(len(facets)))
    ramps = Entries(count + parts, facets, -2 / gaps[parts])
    weight = assemble([sums, ramps], (2 * count, len(cover.facets)))
    return Layer(weight, np.repeat([0.0, 1.0], count))


def _lowest_by_class(layers: list[Layer], scores: _Sums, labels: Integers) -> _Sums:
    """(classes,): each class's least score, by rounds of min(a, b) = a − σ(a − b)."""
    while True:
        order = np.argsort(labels, kind="stable")
        scores, labels = scores.at(order), labels[order]
        is_second = (np.arange(len(labels)) - np.searchsorted(labels, labels)) % 2 == 1
        if not is_second.any():
            return scores
        firsts, seconds = np.flatnonzero(~is_second), np.flatnonzero(is_second)
        leads = scores.at(seconds - 1).plus(scores.at(seconds).times(-1.0))
        kept, over = _add_layer(layers, scores.at(firsts), leads)  # scores are positive: σ(a) = a
        places = np.searchsorted(firsts, seconds - 1)
        scores = _Sums.of(kept).plus(_scattered(over, places, len(kept)).times(-1.0))
        labels = labels[firsts]


def _deficits(layers: list[Layer], scores: _Sums) -> _Sums:
    """(classes,): exactly 0 for the class with the lowest score, and positive for the others.

    The classes play a knockout. In each round, every class adds how far the best of its bracket
    is behind the best of the opposing one. The winner's deficit is a sum of zeros, at any scale.
    """
    brackets = np.arange(len(scores.constants))  # (classes,): where in `scores` each one's best is
    deficits: list[_Sums] = []  # none before the first round
    while (count := len(scores.constants)) > 1:
        playing = np.arange(count - count % 2)
        leads = scores.at(playing).plus(scores.at(playing ^ 1).times(-1.0))
        firsts = np.arange(0, count if count > 2 else 0, 2)
        behind, kept, *carried = _add_layer(layers, leads, scores.at(firsts), *deficits)
        losses = _scattered(behind, playing, count)
        scores = _Sums.of(kept).plus(losses.at(firsts).times(-1.0))
        added = losses.at(brackets)
        deficits = [added.plus(_Sums.of(carried[0])) if carried else added]
        brackets //= 2
    return deficits[0] if deficits else scores.times(0.0)


def _scattered(units: Integers, places: Integers, count: int) -> _Sums:
    """`count` values: the `units` at their `places`, and zero elsewhere."""
    sums = _Sums.of(np.zeros(count, dtype=np.int64), 0.0)
    sums.units[places, 0], sums.factors[places, 0] = units, 1.0
    return sums


def _add_layer(layers: list[Layer], *blocks: _Sums) -> list[Integers]:
    """Append a ReLU layer for the `blocks`, and return the units that each became."""
    layers.append(_layer(list(blocks), layers[-1].n_outputs, slope=0.0))
    ends = np.cumsum([len(block.constants) for block in blocks])
    return np.split(np.arange(ends[-1]), ends[:-1])


def _layer(blocks: list[_Sums], n_inputs: int, slope: float) -> Layer:
    starts = np.cumsum([0, *(len(block.constants) for block in blocks)]).tolist()
    parts = [block.entries().moved(start, 0) for block, start in zip(blocks, starts, strict=False)]
    bias = np.concatenate([block.constants for block in blocks])
    return Layer(assemble(parts, (len(bias), n_inputs)), bias + 0.0, slope)
