"""The forward pass with which every construction checks itself, in float64 and in float32."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from conefold.arrays import Floats, Integers
from conefold.network import Layer, Network
from conefold.network.matrices import entries_of

EXACT, SINGLE = 1e-9, 1e-3
"""How far an output may be from its label in float64 and float32, as a share of the largest."""

_PUSHES = (-(2.0**-23), 2.0**-23)  # times the bulk of the terms in a unit's sum
_BLOCK = 2**19  # values in the widest layer at a time, so that they stay in the cache
AnyNetwork = TypeVar("AnyNetwork", bound=Network)


def missed_rows(net: Network, points: Floats, targets: Floats) -> Integers:
    """The rows of `points` whose outputs are not `targets` (rows, outputs) in float64."""
    return _missed(net.layers, points, targets, np.float64, EXACT, 0.0)


def missed_in_float32(net: Network, points: Floats, targets: Floats) -> Integers:
    """The rows whose outputs are not `targets` if numbers and arithmetic are all float32.

    Another runtime sums in another order. So the first layer, where the rows are nearest to a
    bend, is pushed both ways by more than its rounding error.
    """
    found = [_missed(net.layers, points, targets, np.float32, SINGLE, push) for push in _PUSHES]
    return np.union1d(*found)


def rounded(net: AnyNetwork) -> AnyNetwork | None:
    """`net` with every number rounded to float32, or None if one is too large for that."""
    numbers = [np.append(entries_of(layer.weight).values, layer.bias) for layer in net.layers]
    if np.abs(np.concatenate(numbers)).max() > float(np.finfo(np.float32).max):
        return None
    layers = [
        Layer(layer.weight.astype(np.float32), layer.bias.astype(np.float32), layer.slope)
        for layer in net.layers
    ]
    return replace(net, layers=layers, dtype="float32")


def _missed(
    layers: Sequence[Layer],
    points: Floats,
    targets: Floats,
    dtype: Any,
    tolerance: float,
    push: float,
) -> Integers:
    """Every layer but the last must be ReLU. Rows are columns here, which suits sparse weights."""
    allowed = tolerance * np.abs(targets).max()
    step = max(32, _BLOCK // max(layer.n_outputs for layer in layers))
    fits = np.empty(len(points), dtype=bool)
    with np.errstate(all="ignore"):  # an overflow shows as a miss
        maps = [(layer.weight.astype(dtype), layer.bias.astype(dtype)[:, None]) for layer in layers]
        sizes, floors = (push * abs(part) for part in maps[0])
        for start in range(0, len(points), step):
            rows = slice(start, start + step)
            values = inputs = points[rows].T.astype(dtype)
            for index, (weight, bias) in enumerate(maps, start=1):
                values = weight @ values
                values += bias
                if index == 1 and push:
                    values += sizes @ np.abs(inputs) + floors
                if index < len(maps):
                    np.maximum(values, 0, out=values)
            fits[rows] = np.all(np.abs(values.T - targets[rows]) <= allowed, axis=1)
    return np.flatnonzero(~fits)
