"""Cones that each collapse one side of a hyperplane, and the layers that apply them in turn."""

from typing import NamedTuple

import numpy as np

from conefold.arrays import Floats
from conefold.construct.checking import EXACT
from conefold.construct.fencing import regular_simplex
from conefold.construct.refusals import blocked
from conefold.network import Layer


class Collapse(NamedTuple):
    """The cone with λ = weight·(x − apex)."""

    weight: Floats  # (size, size)
    apex: Floats


def collapse(normal: Floats, apex: Floats, points: Floats) -> Collapse:
    """A cone so wide that each of `points` is in it or in its backward cone, by side of the plane.

    The plane goes through `apex`. The cone's facets are that plane, tilted a little towards each
    corner of a regular simplex.

    >>> collapse(np.array([1.0, 0.0]), np.zeros(2), np.array([[1.0, 2.0], [-1.0, 2.0]])).weight
    array([[ 1.  ,  0.25],
           [ 1.  , -0.25]])
    """
    normal = normal / np.linalg.norm(normal)
    if len(normal) == 1:
        return Collapse(normal[None], apex)
    tilts = regular_simplex(len(normal) - 1) @ np.linalg.svd(normal[None])[2][1:]
    offsets = points - apex
    slope = (np.abs(offsets @ tilts.T).max(axis=1) / np.abs(offsets @ normal)).max()
    return Collapse(normal + tilts / max(1.0, 2 * slope), apex)


def layers_of(steps: list[Collapse], vectors: Floats, weight: Floats, bias: Floats) -> list[Layer]:
    """Layers that apply the `steps` to weight·x + bias, then take each apex to its label vector."""
    apexes = np.array([step.apex for step in steps])
    spokes, wanted = apexes - apexes.mean(axis=0), vectors - vectors.mean(axis=0)
    readout = np.linalg.lstsq(spokes, wanted)[0].T
    if np.abs(spokes @ readout.T - wanted).max() > EXACT * np.abs(vectors).max():
        cause = f"no affine map takes the {len(steps)} apexes to the label vectors"
        raise blocked(cause, (), is_proof=False, mend="with pad=True there always is one")
    first = steps[0]
    layers = [Layer(first.weight @ weight, first.weight @ (bias - first.apex))]
    # A layer's output is h = weight·(ξ − apex), where ξ is the point after its truncation.
    for before, step in zip(
        steps, [*steps[1:], Collapse(readout, apexes.mean(axis=0))], strict=True
    ):
        matrix = np.linalg.solve(before.weight.T, step.weight.T).T
        layers.append(Layer(matrix, step.weight @ (before.apex - step.apex)))
    last = layers.pop()
    return [*layers, Layer(last.weight, last.bias + vectors.mean(axis=0), slope=1.0)]
