"""Which units can be on: for a layer's outputs to lie in a set, or for any input at all."""

from collections.abc import Iterator

import numpy as np

from conefold.arrays import Booleans, Floats
from conefold.cones.cells import Inequalities, has_slack
from conefold.tolerance import MEMBERSHIP


def on_face(outputs: Inequalities, on: Booleans, relu: Booleans, *, strict: bool) -> Inequalities:
    """The part of a set in which the outputs not `on` are 0, in the coordinates that are on."""
    walls = -np.eye(on.sum())[relu[on]]
    positive = Inequalities(walls, np.zeros(len(walls)), np.full(len(walls), strict))
    return Inequalities(outputs.A[:, on], outputs.b, outputs.strict) & positive


def widest_face(outputs: Inequalities, allowed: Booleans, relu: Booleans) -> Booleans | None:
    """The most units that can be on in the set if only the `allowed` may be; None if it is empty.

    Units that are not `relu` take any sign, and always count as on.
    """
    if not allowed.any():
        return allowed if np.all(np.where(outputs.strict, outputs.b > 0, outputs.b >= 0)) else None
    flat = on_face(outputs, allowed, relu, strict=False).flat
    if flat is None:
        return None
    on = allowed.copy()
    on[allowed] = has_slack(flat, -np.eye(allowed.sum()), np.zeros(allowed.sum())) | ~relu[allowed]
    return on


def faces_met(outputs: Inequalities, relu: Booleans) -> Iterator[Booleans]:
    """Each open face of the orthant that the set meets, for at most one linear program a unit."""
    waiting = [(np.ones(len(relu), bool), ~relu)]
    while waiting:
        allowed, required = waiting.pop()
        on = widest_face(outputs, allowed, relu)
        if on is None or np.any(required & ~on):
            continue
        yield on
        # The other faces, sorted by the first unit that they lack.
        for unit in np.flatnonzero(on & ~required):
            this = np.arange(len(on)) == unit
            waiting.append((on & ~this, required))
            required = required | this


def region(weight: Floats, bias: Floats, on: Booleans) -> Inequalities:
    """The inputs at which the units that are `on` are positive, and the others are not."""
    signs = np.where(on, -1.0, 1.0)
    return Inequalities(signs[:, None] * weight + 0.0, -signs * bias + 0.0, on)


def patterns_taken(weight: Floats, bias: Floats) -> Iterator[Booleans]:
    """Each pattern of units that are on which some input has."""
    waiting = [(np.zeros(0, bool), np.zeros(weight.shape[1]))]
    while waiting:
        on, witness = waiting.pop()
        unit = len(on)
        if unit == len(bias):
            yield on
            continue
        value = weight[unit] @ witness + bias[unit]
        noise = MEMBERSHIP * (np.abs(weight[unit]) @ np.abs(witness) + np.abs(bias[unit]))
        for sign in (-1, 1):
            longer = np.append(on, sign > 0)
            if sign * value > noise:
                waiting.append((longer, witness))
            elif flat := region(weight[: unit + 1], bias[: unit + 1], longer).flat:
                waiting.append((longer, flat.embed(flat.centre[None])[0]))
