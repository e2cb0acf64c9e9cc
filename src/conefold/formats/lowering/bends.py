"""Piecewise-linear operations, as units that bend at zero."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from conefold.arrays import Booleans, Floats, Integers, as_floats
from conefold.formats.lowering.algebra import common_shape, negate, spread
from conefold.formats.lowering.symbolic import UNIT_COST, Symbolic, joined
from conefold.formats.lowering.values import Constant, Value, broadcast, interleave, places_in
from conefold.network import Mark

_RELU = np.array(0.0)


class Site(NamedTuple):
    """The step of the user's model that is being lowered."""

    name: str
    operator: str

    def mark(self, cuts: Booleans, *, added: bool) -> Mark | None:
        """The mark for a unit at each true entry of `cuts`."""
        return Mark(*self, added, cuts.shape, np.flatnonzero(cuts)) if cuts.any() else None


def bend(site: Site, x: Value, slope: Floats) -> Value:
    """x where x > 0, and slope·x elsewhere."""
    slopes = np.broadcast_to(slope, x.shape)
    if not isinstance(x, Symbolic):
        return np.where(x > 0, x, slopes.astype(x.dtype) * x)
    return x.bent(slopes, site.mark(slopes != 1, added=False))


def clip(site: Site, x: Value, lower: Constant, upper: Constant) -> Value:
    """min(max(x, lower), upper). The bounds may be infinite.

    Each finite bound c gets the unit relu(x − c), or relu(c − x) if c is negative. Pointing away
    from zero, it is off for small x, so that a far bound costs none of their digits.
    """
    shape = common_shape(x, lower, upper)
    if not isinstance(x, Symbolic):
        return np.asarray(np.minimum(np.maximum(x, lower), upper).astype(x.dtype))
    low, high = (
        np.broadcast_to(as_floats(bound, "its bound", infinite=True), shape)
        for bound in (np.minimum(lower, upper), upper)
    )
    at_zero = as_floats(np.clip(0.0, low, high), "its result")
    bounds = np.stack([low, high], axis=-1)
    exists, passes = np.isfinite(bounds), (low < 0) & (high >= 0)
    x = spread(x, shape)
    if not exists.any():
        return x
    if x.forms.n_terms > UNIT_COST and exists.sum() + passes.sum() > x.size:
        x = x.closed()
    excess = x.at(np.flatnonzero(exists) // 2).plus(-bounds[exists])
    excess = excess.scaled(np.where(bounds[exists] < 0, -1.0, 1.0))
    units = excess.bent(_RELU, site.mark(exists, added=True))
    result = units.mixed(np.maximum(_ranks(exists), 0), exists * np.array([1.0, -1.0]))
    if passes.any():
        result = result.added(x.closed().scaled(passes.astype(float)))
    return result.plus(at_zero)


def largest(site: Site, x: Value, exists: Booleans | None = None) -> Value:
    """The maximum along the last axis, over the entries that exist; each row needs one.

    Neighbours meet in pairs, then the winners do, and so on; an odd one out waits a round. Each
    meeting is one unit, as max(a, b) = a + relu(b − a), and a round is one layer.
    """
    exists = np.broadcast_to(True if exists is None else exists, x.shape)
    if not isinstance(x, Symbolic):
        return np.asarray(x.max(axis=-1, where=exists, initial=x.min()))
    *shape, count = x.shape
    slots = np.where(exists, places_in(x.shape), -1)  # where each contender is in x
    if count > 1 and x.forms.n_terms > UNIT_COST:
        x = x.closed()
    played = 0
    while slots.shape[-1] > 1:
        n_pairs = slots.shape[-1] // 2
        slots = np.pad(
            slots, [(0, 0)] * len(shape) + [(0, slots.shape[-1] % 2)], constant_values=-1
        )
        first, second = slots[..., 0::2], slots[..., 1::2]
        meets = (first >= 0) & (second >= 0)
        slots = np.where(first >= 0, first, second)
        if meets.any():
            cuts = np.zeros((*shape, count - 1), bool)
            cuts[..., played : played + n_pairs] = meets[..., :n_pairs]
            x = _round(x, slots, second, meets, site.mark(cuts, added=True))
            slots = _ranks(slots >= 0)
        played += n_pairs
    return x.at(slots[..., 0])


def smallest(site: Site, x: Value) -> Value:
    """The minimum along the last axis, by the same tree of pairs."""
    return negate(largest(site, negate(x))) if isinstance(x, Symbolic) else np.asarray(x.min(-1))


def extreme(site: Site, operands: Sequence[Value], *, is_maximum: bool) -> Value:
    """The maximum or minimum of several values, entry by entry. Constants act last, as a clip."""
    common_shape(*operands)
    tensors = [each for each in operands if isinstance(each, Symbolic)]
    constants = [each for each in operands if not isinstance(each, Symbolic)]
    better = np.maximum if is_maximum else np.minimum
    if not tensors:
        return np.asarray(reduce(better, constants))
    result: Value = tensors[0]
    if len(tensors) > 1:
        alike = [broadcast(tensor, common_shape(*tensors)) for tensor in tensors]
        together = interleave(alike, lambda *arrays: np.stack(arrays, axis=-1))
        result = (largest if is_maximum else smallest)(site, together)
    if not constants:
        return result
    bound, endless = reduce(better, constants), np.array(np.inf)
    return clip(site, result, bound, endless) if is_maximum else clip(site, result, -endless, bound)


def _round(
    x: Symbolic, first: Integers, second: Integers, meets: Booleans, mark: Mark | None
) -> Symbolic:
    """The vector of winners: one for each `first` that is not −1."""
    pairs = np.column_stack([first[meets], second[meets]])
    leads = x.mixed(pairs, np.array([-1.0, 1.0]), only_signs=True).bent(_RELU, mark)
    holders, is_met = x.at(first[first >= 0]).closed(), meets[first >= 0]
    places = np.column_stack([np.arange(holders.size), holders.size + _ranks(is_met)])
    return joined([holders, leads]).mixed(places, np.column_stack([np.ones(len(is_met)), is_met]))


def _ranks(chosen: Booleans) -> Integers:
    """Each true entry's place among the true entries, and −1 for the others."""
    return np.where(chosen, np.cumsum(chosen).reshape(chosen.shape) - 1, -1)
