"""A network on a chart in whole numbers, and the signs and vertices that floats leave open.

A positive multiple of a plane has the same signs, so a stage's planes are kept as integers over one
denominator.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from flint import fmpq, fmpq_mat, fmpz, fmpz_mat

from conefold.arrays import Floats
from conefold.errors import InputError
from conefold.network import Layer
from conefold.network.matrices import dense
from conefold.search import bits
from conefold.search.chart import Chart, Planes
from conefold.search.exact.bounds import FAILED, Evidence
from conefold.search.maps import NEW_VERTEX, Maps
from conefold.search.memory import buffer
from conefold.search.stages import FIRST, WALLS, bound_unit, normalise_planes
from conefold.search.vertices.cell import VertexCell
from conefold.sets import Slice
from conefold.sets.rational import RationalFlat
from conefold.tolerance import ROUNDOFF

MOST_WEIGHTS = 2**22  # in one layer, zeros included

_Scaled = tuple[fmpz_mat, fmpz]  # whole numbers, and their denominator
_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


@dataclass(frozen=True, eq=False)
class Rationals:
    """The `leading` layers give the first stage, and each `later` one a stage more."""

    chart: Chart
    flat: RationalFlat
    embedding: Slice | None
    leading: Sequence[Layer]
    later: Sequence[Layer]

    def __post_init__(self) -> None:
        for layer in (*self.leading, *self.later):
            if layer.n_inputs * layer.n_outputs > MOST_WEIGHTS:
                raise InputError(
                    f"exact arithmetic takes layers of up to {MOST_WEIGHTS:,} weights, zeros "
                    f"included, and {layer} is larger; leave out exact=True (--exact)"
                )

    def __reduce__(self) -> tuple[Any, ...]:
        return Rationals, (self.chart, self.flat, self.embedding, self.leading, self.later)

    @cached_property
    def first(self) -> fmpq_mat:
        """(units, dimension + 1): the planes of the first stage."""
        layers, planes = list(self.leading), _as_matrix(self.flat.embedding) * self._from_chart
        if self.embedding is not None:
            layers.insert(0, Layer(self.embedding.directions.T, self.embedding.origin))
        for layer in layers:
            weights, scale = _whole(np.column_stack([dense(layer.weight), layer.bias]))
            planes = weights * _with_constant(planes) / scale
        return planes

    @cached_property
    def walls(self) -> fmpq_mat:
        """(walls, dimension + 1): infinity, two bounds an axis, and the general walls."""
        flat, size = self.chart.flat, self.chart.dimension
        rows = np.zeros((bound_unit(size, 0), size + 1))
        rows[0, size] = 1.0
        for is_upper, bounds in enumerate((flat.lower, flat.upper)):
            axes, sign = np.flatnonzero(np.isfinite(bounds)), 1 - 2 * is_upper
            rows[bound_unit(axes, is_upper), axes] = sign
            rows[bound_unit(axes, is_upper), size] = -sign * bounds[axes]
        return _as_matrix([*rows.tolist(), *self.flat.walls]) * self._from_chart

    @cached_property
    def steps(self) -> list[tuple[_Scaled, _Scaled]]:
        """For each later layer: its weights and then bias; and the slopes before it, then 1."""
        slopes = [layer.slope for layer in (self.leading[-1], *self.later)]
        return [
            (
                _whole(np.column_stack([dense(layer.weight), layer.bias])),
                _whole(np.append(slope, 1.0)[None]),
            )
            for layer, slope in zip(self.later, slopes, strict=False)
        ]

    @cached_property
    def errors(self) -> tuple[Floats, Floats]:
        """(2, planes): the true errors of the kernels' general walls, and of their first stage."""
        general = self.walls.tolist()[bound_unit(self.chart.dimension, 0) :]
        return _errors_of(self.chart.walls, general), _errors_of(
            self.chart.first, self.first.tolist()
        )

    @cached_property
    def _from_chart(self) -> fmpq_mat:
        """Takes (u, 1) to (free coordinates, 1)."""
        matrix = np.diag(np.append(self.chart.scales, 1.0))
        matrix[:-1, -1] = self.chart.origin
        return _as_matrix(matrix.tolist())


class Referee:
    """Answers one walker's questions, from its own buffers. It is called from inside a kernel."""

    def __init__(self, rationals: Rationals, cell: VertexCell, maps: Maps) -> None:
        self._rationals, self._cell, self._maps = rationals, cell, maps
        self._known: dict[int, tuple[bytes, fmpz_mat, fmpz]] = {}
        self._callback = _CALLBACK(self._answer)
        self.error: BaseException | None = None

        size, table = maps.dimension, maps.stages.table
        errors, n_bounds = buffer(2, maps.planes.shape[1]), bound_unit(size, 0)
        errors[0, :n_bounds] = 4 * ROUNDOFF * np.abs(maps.planes[:size, :n_bounds]).sum(axis=0)
        errors[1, :n_bounds] = 4 * ROUNDOFF * np.abs(maps.planes[size, :n_bounds])
        (
            errors[:, n_bounds : table[WALLS].stop],
            errors[:, table[FIRST].start : table[FIRST].stop],
        ) = rationals.errors
        address = ctypes.cast(self._callback, ctypes.c_void_p).value or 0
        self.evidence = Evidence(
            errors, buffer(len(cell.points)), buffer(3, size, size + 2), address
        )

    def _answer(self, depth: int, stage: int) -> int:
        state, cell = self._maps.state, self._cell
        try:
            point = self._true_vertex(int(state.vertex), depth)
            if state.asked == NEW_VERTEX:
                peak = max(map(abs, point))
                cell.points[state.vertex, : len(point)] = [entry / peak for entry in point]
                return 0
            value = _dot(self._plane(int(state.asked)), point)
            return int(value > 0) - int(value < 0)
        except BaseException as error:  # it cannot pass through the kernel
            self.error = error
            return FAILED

    def _true_vertex(self, vertex: int, depth: int) -> list[int]:
        """Its facets fix it, once it is slid along the cell's lines to 0 on their axes."""
        cell, size = self._cell, self._maps.dimension
        on, stored = bits.unpack(cell.facets[vertex]), cell.points[vertex]
        rows = [self._plane(int(self._maps.cuts[cut])) for cut in np.flatnonzero(on)]
        lines = [axis for axis in range(size) if cell.frames[depth].line_axes >> axis & 1]
        rows += [[int(i == axis) for i in range(size + 1)] for axis in lines if not stored[axis]]
        kernel, nullity = fmpz_mat(rows or [[0] * (size + 1)]).nullspace()
        assert nullity == 1
        point = [int(kernel[row, 0]) for row in range(size + 1)]

        sign = point[size] or sum(point[axis] * int(np.sign(stored[axis])) for axis in lines)
        for cut in range(1, depth):
            if not (sign or on[cut]):
                is_on = cell.frames[cut + 1].start == cell.frames[cut].top
                sign = _dot(self._plane(int(self._maps.cuts[cut])), point) * (1 if is_on else -1)
        return point if sign > 0 else [-entry for entry in point]

    def _plane(self, unit: int) -> list[int]:
        maps = self._maps
        stage = int(np.searchsorted(maps.stages.table["start"], unit, "right")) - 1
        row = unit - int(maps.stages.table[stage].start)
        if stage == maps.leads:
            plus, minus = maps.terms[:, row].tolist()
            others = self._plane(minus) if minus else [0] * (maps.dimension + 1)
            return [a - b for a, b in zip(self._plane(plus), others, strict=True)]
        planes = self._planes(stage)[0]
        return [int(planes[row, column]) for column in range(maps.dimension + 1)]

    def _planes(self, stage: int) -> tuple[fmpz_mat, fmpz]:
        """The stage's planes on the current cell, and their denominator."""
        table = self._maps.stages.table
        above = self._maps.above[table[WALLS].stop_word : table[stage].start >> 6]
        known = self._known.get(stage)
        if known is None or known[0] != above.tobytes():
            if stage <= FIRST:
                made = (self._rationals.first if stage else self._rationals.walls).numer_denom()
            else:
                on = bits.unpack(
                    self._maps.above[table[stage - 1].start >> 6 : table[stage].start >> 6]
                )
                made = _through(
                    *self._planes(stage - 1), on.tolist(), *self._rationals.steps[stage - 2]
                )
            known = self._known[stage] = (above.tobytes(), *made)
        return known[1], known[2]


def _through(
    planes: fmpz_mat, scale: fmpz, on: list[bool], layer: _Scaled, slopes: _Scaled
) -> _Scaled:
    """Bend the planes, and take them through a layer."""
    (weights, weight_scale), (gains, gain_scale) = layer, slopes
    n_units, size = planes.nrows(), planes.ncols()
    entries, bent = planes.entries(), fmpz_mat(n_units + 1, size)
    for unit, slope in enumerate(gains.entries()[:n_units]):
        gain = gain_scale if on[unit] else slope
        for column in range(size if gain else 0):
            bent[unit, column] = gain * entries[unit * size + column]
    bent[n_units, size - 1] = scale * gain_scale
    return weights * bent, scale * gain_scale * weight_scale


def _dot(first: list[int], second: list[int]) -> int:
    return sum(a * b for a, b in zip(first, second, strict=True))


def _whole(values: Floats) -> tuple[fmpz_mat, fmpz]:
    """A matrix of floats as integers over one power of two."""
    mantissas, exponents = np.frexp(values.ravel())
    integers = np.ldexp(mantissas, 53).astype(np.int64)
    idle = np.bitwise_count((integers & -integers) - 1) * (integers != 0)
    shifts = np.where(integers != 0, exponents - 53 + idle.astype(np.int64), 0)
    least = int(shifts.min(initial=0))
    pairs = zip((integers >> idle).tolist(), (shifts - least).tolist(), strict=True)
    entries = [entry << shift for entry, shift in pairs]
    return fmpz_mat(len(values), values.shape[1], entries), fmpz(1 << -least)


def _as_matrix(rows: Sequence[Sequence[float | Fraction]]) -> fmpq_mat:
    return fmpq_mat([[_as_rational(entry) for entry in row] for row in rows])


def _as_rational(number: float | Fraction) -> fmpq:
    return fmpq(*number.as_integer_ratio())


def _with_constant(planes: fmpq_mat) -> fmpq_mat:
    return fmpq_mat([*planes.tolist(), [0] * (planes.ncols() - 1) + [1]])


def _errors_of(planes: Planes, true: list[list[fmpq]]) -> Floats:
    """(2, planes): how far the normalised planes' gradients and constants are from the truth."""
    stored, _, divisors = normalise_planes(planes)
    gaps = np.zeros(stored.coefficients.shape)
    for row, column in np.ndindex(gaps.shape):
        value, divisor = float(stored.coefficients[row, column]), float(divisors[row])
        gap = abs(_as_rational(value) - true[row][column] / _as_rational(divisor))
        gaps[row, column] = np.nextafter(int(gap.p) / int(gap.q), np.inf) if gap else 0.0
    return np.array([gaps[:, :-1].sum(axis=1), gaps[:, -1]]) * (1 + 2.0**-30)
