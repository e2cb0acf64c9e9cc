"""The signs of a network's units just beyond a point, found by forward passes and no search.

On a fold some units are zero, and their signs at the point name no region. Their rates of change
along a direction do.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from conefold.arrays import Booleans, Floats, Integers
from conefold.network import Layer
from conefold.search.chart import layer_with_rounding
from conefold.tolerance import NOISE


class Estimate(NamedTuple):
    """Values (n, units), and the variance of their rounding in units of NOISE²."""

    values: Floats
    variance: Floats

    @property
    def noise(self) -> Floats:
        return NOISE * np.sqrt(self.variance)

    @property
    def signs(self) -> Floats:
        return np.sign(self.values) * (np.abs(self.values) > self.noise)

    def through(self, layer: Layer, weight: float) -> Estimate:
        """The layer's units before they bend, for points (weight 1) or rates (weight 0)."""
        values, variance = layer_with_rounding(layer, self.values.T, self.variance.T, weight)
        return Estimate(values.T, variance.T)

    def bent(self, layer: Layer, on: Booleans) -> Estimate:
        gains = np.where(on, 1.0, layer.slope)
        return Estimate(self.values * gains, self.variance * gains**2)

    def ahead_of_all(self, columns: Integers) -> Estimate:
        """By how much each row's entry in `columns` exceeds each entry of that row."""
        own, own_variance = (np.take_along_axis(part, columns[:, None], 1) for part in self)
        return Estimate(own - self.values, own_variance + self.variance)


class FarSide(NamedTuple):
    """What lies across each of n facets."""

    patterns: Booleans  # (n, units that can cut)
    winners: Integers  # (n,)
    level: Booleans  # (n,): on the facet, another class is level with this side's winner
    tied: Booleans  # (n,): on the far side, another class is level with that side's winner


def plain_patterns(layers: Sequence[Layer], points: Floats) -> Booleans:
    """(n, units that can cut): which units come out positive at each point."""
    parts = []
    for layer in layers:
        z = points @ layer.weight.T + layer.bias
        parts.append((z > 0)[:, layer.can_cut])
        points = np.where(z > 0, z, layer.slope * z)
    return np.hstack(parts)


def patterns_beyond(layers: Sequence[Layer], points: Estimate, directions: Estimate) -> Booleans:
    """(n, units that can cut): the pattern an infinitely small step from each point."""
    parts = []
    for layer in layers:
        points, directions = points.through(layer, 1.0), directions.through(layer, 0.0)
        signs = points.signs
        on = np.where(signs != 0, signs, directions.signs) > 0
        parts.append(on[:, layer.can_cut])
        points, directions = points.bent(layer, on), directions.bent(layer, on)
    return np.hstack(parts)


def split_pattern(layers: Sequence[Layer], patterns: Booleans) -> list[Booleans]:
    """For each layer, (n, units): which of its units are on."""
    parts, start = [], 0
    for layer in layers:
        stop = start + int(layer.can_cut.sum())
        parts.append(np.zeros((len(patterns), layer.n_outputs), bool))
        parts[-1][:, layer.can_cut], start = patterns[:, start:stop], stop
    return parts


def look_across(
    layers: Sequence[Layer],
    patterns: Booleans,
    winners: Integers,
    facets: Integers,
    points: Estimate,
    normals: Estimate,
) -> FarSide:
    """Cross one facet of each of n cells. The last layer's outputs are the classes' scores.

    `facets` are columns of the pattern, which the winner's leads continue. Each point is in general
    position on its facet's plane, so a unit that is zero there is zero on the whole plane. Only
    those units can change sign, and they do as their rates along the outward `normals` say.
    """
    near = split_pattern(layers, patterns)
    values, rates = (
        _on_pattern(layers, near, winners, *x) for x in ((points, 1.0), (normals, 0.0))
    )
    own = (np.arange(len(facets))[:, None], facets[:, None])
    shares = rates.values / np.where(rates.values[own] == 0, np.inf, rates.values[own])
    residuals = np.abs(values.values - shares * values.values[own])
    vanishing = residuals <= 4 * (values.noise + np.abs(shares) * values.noise[own])
    vanishing[own] = True

    parts = []
    for layer, was_on, may_turn in zip(layers, near, split_pattern(layers, vanishing), strict=True):
        normals = normals.through(layer, 0.0)
        on = np.where(may_turn, normals.signs > 0, was_on)
        parts.append(on[:, layer.can_cut])
        normals = normals.bent(layer, on)
    level = vanishing[:, patterns.shape[1] :]
    fastest = np.argmax(np.where(level, normals.values, -np.inf), axis=1)
    best = level & (normals.ahead_of_all(fastest).signs == 0)
    return FarSide(
        np.hstack(parts), best.argmax(axis=1), level.sum(axis=1) > 1, best.sum(axis=1) > 1
    )


def _on_pattern(
    layers: Sequence[Layer], on: list[Booleans], winners: Integers, start: Estimate, weight: float
) -> Estimate:
    """Every unit that can cut and then the winners' leads, under the patterns' affine maps."""
    parts = []
    for layer, layer_on in zip(layers, on, strict=True):
        start = start.through(layer, weight)
        parts.append(Estimate(start.values[:, layer.can_cut], start.variance[:, layer.can_cut]))
        start = start.bent(layer, layer_on)
    return Estimate(*map(np.hstack, zip(*parts, start.ahead_of_all(winners), strict=True)))
