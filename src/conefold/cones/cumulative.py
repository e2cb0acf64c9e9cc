"""A network's layers as affine maps of its input, and the way back."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conefold.arrays import Floats
from conefold.cones.algebra import RELIABLE, dual_basis, spectrum, warn_if_unreliable
from conefold.cones.folding import fold, plain_relu
from conefold.errors import InputError
from conefold.network import Layer, Network
from conefold.network.sources import Source, as_network


def cumulative_parameters(net: Source) -> list[tuple[Floats, Floats]]:
    """(C, c) for each ReLU layer and then the output: what it computes if no unit is ever off.

    Cₖ = Wₖ·Cₖ₋₁ is (width, inputs), and cₖ = Wₖ·cₖ₋₁ + bₖ.

    >>> net = Network.from_arrays([[[2.0, 0.0]], [[3.0]]], [[1.0], [1.0]])
    >>> [(C.tolist(), c.tolist()) for C, c in cumulative_parameters(net)]
    [([[2.0, 0.0]], [1.0]), ([[6.0, 0.0]], [4.0])]
    """
    parameters, *later = plain_relu(fold(as_network(net)))
    found = [(parameters[0].copy(), parameters[1].copy())]
    for weight, bias in later:
        matrix, offset = found[-1]
        found.append((weight @ matrix, weight @ offset + bias))
    return found


def from_cumulative(parameters: Iterable[tuple[ArrayLike, ArrayLike]], **options: Any) -> Network:
    """The network with these cumulative parameters (C, c); the last pair is the affine output.

    Each C but the last needs independent rows, whose span holds the rows of the next. `options`
    are the keywords of `Network`.

    >>> from_cumulative([([[2.0, 0.0]], [1.0]), ([[6.0, 0.0]], [4.0])]).layers[1].weight.tolist()
    [[3.0]]
    """
    maps = _as_maps(parameters)
    weights, biases = [maps[0][0]], [maps[0][1]]
    for index, (matrix, offset) in enumerate(maps[1:], start=1):
        before, offset_before = maps[index - 1]
        found = spectrum(before)
        if found.rank < len(before):
            raise InputError(
                f"cumulative matrix {index - 1} has {len(before)} rows but rank {found.rank}, so "
                "it does not determine the next layer; cf.canonical lifts such networks"
            )
        warn_if_unreliable(found, f"cumulative matrix {index - 1}", "the next layer's weights")
        inverse = dual_basis(before).T
        weight = matrix @ inverse
        weight += (matrix - weight @ before) @ inverse  # makes it as accurate as a linear solve
        bulk = np.abs(matrix) @ np.abs(inverse) @ np.abs(before)
        if np.any(np.abs(matrix - weight @ before) > RELIABLE * bulk.max(axis=1, keepdims=True)):
            raise InputError(
                f"the rows of cumulative matrix {index} are not combinations of the rows of "
                f"matrix {index - 1}; a layer cannot see what the one before it has discarded"
            )
        weights.append(weight)
        biases.append(offset - weight @ offset_before)
    return Network.from_arrays(weights, biases, **options)


def _as_maps(parameters: Iterable[tuple[ArrayLike, ArrayLike]]) -> list[tuple[Floats, Floats]]:
    try:
        layers = [Layer(np.asarray(matrix), offset) for matrix, offset in parameters]
    except InputError:
        raise
    except (TypeError, ValueError):
        layers = []
    if len({layer.n_inputs for layer in layers}) != 1:
        raise InputError(
            "cumulative parameters are a list of pairs (C, c), one for each layer, in which every "
            "C has one column for each input"
        )
    return [(np.asarray(layer.weight), layer.bias) for layer in layers]
