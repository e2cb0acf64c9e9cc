"""The coordinates u that the search works in, and the network's first planes in them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from conefold.arrays import Floats, Integers
from conefold.network import Layer
from conefold.sets import Slice
from conefold.sets.flat import Flat
from conefold.sets.scales import complete_scales, natural_scales, power_of_two
from conefold.tolerance import NOISE

_TRUSTED_WIDTH = 2.0**10  # a box up to this many times the network's own scale sets the scale
_GREATEST_STRETCH = 2.0**20  # how far the chart's shape may depart from the box's
_FEW_DIMENSIONS = 5  # up to here, cells carry their lines at no cost worth saving


def layer_with_rounding(
    layer: Layer, columns: Floats, variance: Floats, weights: float | Floats
) -> tuple[Floats, Floats]:
    """The layer's unbent units (units, n) for `columns` (inputs, n), and their rounding's variance.

    `weights` (n,) says how much of the bias each column gets: 1 for a point, 0 for a direction.
    """
    matrix: Any = layer.weight  # dense or sparse
    biases = layer.bias[:, None] * weights
    bulk = abs(matrix) @ np.abs(columns) + np.abs(biases)
    return matrix @ columns + biases, bulk**2 + matrix**2 @ variance


class Planes(NamedTuple):
    """Affine functions, and the variance of their rounding in units of NOISE²."""

    coefficients: Floats  # (functions, coordinates + 1), the constant last
    variance: Floats  # the same shape

    def through(self, layer: Layer) -> Planes:
        """The planes of the layer's units before they bend."""
        is_constant = np.append(np.zeros(self.coefficients.shape[1] - 1), 1.0)
        return Planes(*layer_with_rounding(layer, *self, is_constant))

    def shifted(self, origin: Floats) -> Planes:
        """The same functions of the offset from `origin`."""
        values, variance = self.coefficients.copy(), self.variance.copy()
        values[:, -1] += values[:, :-1] @ origin
        variance[:, -1] += variance[:, :-1] @ origin**2
        variance[:, -1] += (np.abs(values[:, :-1]) @ np.abs(origin)) ** 2
        return Planes(values, variance)

    def on_axes(self, axes: Integers, scales: Floats) -> Planes:
        """The functions of u, where the coordinates `axes` are scales·u and the others 0."""
        columns, factors = np.append(axes, -1), np.append(scales, 1.0)
        return Planes(
            self.coefficients[:, columns] * factors, self.variance[:, columns] * factors**2
        )


@dataclass(frozen=True, eq=False)
class Chart:
    """The flat's free coordinates are origin + scales·u along `axes`, plus any mix of `lines`.

    Along `lines` (lines, free) the domain is endless and the network constant, so the search
    leaves them out. In u the domain is lower ≤ u ≤ upper and walls ≥ 0; it holds the point `start`,
    and the origin is within its bounds. `first` are the units of the first layer that can cut.
    """

    flat: Flat
    origin: Floats
    axes: Integers
    scales: Floats
    lines: Floats
    walls: Planes
    first: Planes

    @property
    def dimension(self) -> int:
        return len(self.axes)

    @property
    def lower(self) -> Floats:
        return self._locate(self.flat.lower)

    @property
    def upper(self) -> Floats:
        return self._locate(self.flat.upper)

    @property
    def start(self) -> Floats:
        left_out = np.delete(self.flat.centre - self.origin, self.axes)
        return self._locate(self.flat.centre - left_out @ self.lines)

    def embed(self, U: Floats, weight: float | Floats = 1.0) -> Floats:
        """The domain's coordinates of the points `U` (n, dimension), or of directions: weight 0."""
        V = np.outer(np.broadcast_to(weight, len(U)), self.origin)
        V[:, self.axes] += U * self.scales
        return self.flat.embed(V, weight)

    def basis(self) -> Floats:
        """(dimension, coordinates): the step in the domain for a unit step along each axis."""
        return self.embed(np.eye(self.dimension), 0.0)

    def _locate(self, point: Floats) -> Floats:
        return np.asarray((point - self.origin)[self.axes] / self.scales)


def make_chart(
    flat: Flat,
    embedding: Slice | None,
    leading: Sequence[Layer],
    later: Sequence[Layer],
    exact: bool = False,
) -> Chart:
    """A chart of `flat`, for a network whose first bend is in the last of the `leading` layers.

    An `exact` chart keeps all axes, because it takes a tolerance to find lines.
    """
    # Features gather around 0 if anywhere, and floats are densest there.
    origin = np.clip(0.0, flat.lower, flat.upper)
    first, walls = _planes_from(origin, flat, embedding, leading)
    both = Planes(*map(np.vstack, zip(first, walls, strict=True)))
    extents = np.maximum(flat.upper - origin, origin - flat.lower)
    scales = _choose_scales(both, extents, first, later)
    endless = np.flatnonzero(np.isinf(flat.lower) & np.isinf(flat.upper))
    axes, lines = np.arange(flat.dimension), np.zeros((0, flat.dimension))
    if flat.dimension > _FEW_DIMENSIONS and len(endless) and not exact:
        axes, lines = _factor_out_lines(both.on_axes(axes, scales), endless, scales)
    scales = scales[axes]
    walls, first = walls.on_axes(axes, scales), first.on_axes(axes, scales)
    return Chart(flat, origin, axes, scales, lines, walls, first)


def chart_around(
    origin: Floats, scales: Floats, flat: Flat, embedding: Slice | None, leading: Sequence[Layer]
) -> Chart:
    """A chart of all of `flat` with this origin and these scales, to take distances in."""
    axes, lines = np.arange(flat.dimension), np.zeros((0, flat.dimension))
    first, walls = (p.on_axes(axes, scales) for p in _planes_from(origin, flat, embedding, leading))
    return Chart(flat, origin, axes, scales, lines, walls, first)


def _planes_from(
    origin: Floats, flat: Flat, embedding: Slice | None, leading: Sequence[Layer]
) -> tuple[Planes, Planes]:
    """The first units and the walls, as functions of the offset from `origin`."""
    matrix, bulk = flat.embedding()
    first = Planes(matrix, bulk**2)
    if embedding is not None:
        first = first.through(Layer(embedding.directions.T, embedding.origin))
    for layer in leading:
        first = first.through(layer)
    return first.shifted(origin), Planes(flat.walls, flat.wall_bulk**2).shifted(origin)


def _choose_scales(
    planes: Planes, extents: Floats, first: Planes, later: Sequence[Layer]
) -> Floats:
    """A unit for each coordinate: the box's extent, unless that dwarfs the network's features."""
    significant = np.abs(planes.coefficients) > NOISE * np.sqrt(planes.variance)
    rows = np.where(significant, planes.coefficients, 0.0)
    normals, offsets = rows[:, :-1], rows[:, -1]
    natural, bounded = natural_scales(normals, offsets), np.isfinite(extents)
    if bounded.any():
        with np.errstate(over="ignore"):
            shrink = np.minimum(1.0, _TRUSTED_WIDTH * natural[bounded] / extents[bounded])
        most = np.max(shrink[np.isfinite(natural[bounded])], initial=shrink.min())
        natural[bounded] = extents[bounded] * np.clip(shrink, most / _GREATEST_STRETCH, most)
    scales = complete_scales(natural, normals)
    if not offsets.any():
        distance = _distance_to_later_planes(np.abs(first.coefficients[:, :-1]) @ scales, later)
        if bounded.any():
            scales = scales * min(1.0, _TRUSTED_WIDTH * distance)
        elif np.isfinite(distance):
            scales = scales * distance
    return power_of_two(scales)


def _distance_to_later_planes(gains: Floats, later: Sequence[Layer]) -> float:
    """The scale of a network whose first planes meet at the origin; `gains` are their slopes."""
    for layer in later:
        matrix: Any = layer.weight
        gains = abs(matrix) @ gains
        if layer.bias.any():
            return float(natural_scales(gains[:, None], layer.bias)[0])
    return np.inf


def _factor_out_lines(planes: Planes, endless: Integers, scales: Floats) -> tuple[Integers, Floats]:
    """The axes to keep, and the directions (lines, coordinates) along which no plane changes.

    Every point can slide along those directions until it is 0 on the other axes. Keeping axes, not
    an orthogonal complement, leaves the network's numbers unrounded.
    """
    from scipy.linalg import qr, solve_triangular

    bulk = np.sqrt(planes.variance[:, endless]).sum(axis=1, keepdims=True)
    normals = planes.coefficients[:, endless] / power_of_two(bulk)
    triangle, order = qr(normals, mode="r", pivoting=True)
    rank = int(np.sum(np.abs(np.diagonal(triangle)) > NOISE * np.sqrt(len(normals))))
    kept, dropped = endless[order[:rank]], endless[order[rank:]]
    lines = np.zeros((len(dropped), len(scales)))
    lines[np.arange(len(dropped)), dropped] = 1.0
    lines[:, kept] = -solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:]).T
    lines = lines * scales / scales[dropped, None]
    return np.delete(np.arange(len(scales)), dropped), lines[np.argsort(dropped)]
