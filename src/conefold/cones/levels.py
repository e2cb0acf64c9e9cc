"""A decision boundary or a level set, as the place where the best of some affine scores tie."""

import numpy as np

from conefold.arrays import Floats, as_floats, as_index
from conefold.cones.algebra import dense, product
from conefold.errors import InputError
from conefold.network import Layer, Network
from conefold.network.heads import level_in_logits


def class_scores(
    network: Network, last: Layer, output: int | None, level: float | None, logits: bool
) -> tuple[Floats, Floats]:
    """The weight (classes, units) and bias of the scores, given the network's affine `last` layer.

    For a level set the classes are below and above.
    """
    weight, bias, threshold = dense(last.weight), last.bias, 0.0
    if output is None and level is None:
        mix = np.array([1.0 if network.decision == "max" else -1.0])
        if len(bias) > 1:
            return mix * weight, mix * bias
    elif output is None and len(bias) > 1:
        raise InputError(f"a level needs an output; give output=, from 0 to {len(bias) - 1}")
    else:
        height = as_floats(0.0 if level is None else level, "level")
        if height.ndim:
            raise InputError(f"level is {level!r}; give one number")
        head = None if logits or level is None else network.head
        index = as_index(output or 0, len(bias), "output")
        mix, threshold = level_in_logits(head, len(bias), index, float(height))
    against_zero = np.vstack([np.zeros_like(mix), mix])
    return product(against_zero, weight), product(against_zero, bias, np.array([0.0, -threshold]))
