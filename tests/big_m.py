"""A network as a mixed-integer program for HiGHS: one binary for each unit that can bend.

It shares no code with the search. Its answers are good to about 1e-6 on networks whose numbers
are near 1.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import coo_array


class Answer(NamedTuple):
    value: float  # the best that was found; infinite if there is no solution
    point: np.ndarray | None
    finished: bool


class Program:
    """The points of a bounded `box`, as variables `inputs`, with their logits as `outputs`."""

    def __init__(self, net, box):
        self._lower, self._upper, self._whole = [], [], []
        self._rows, self._floors, self._ceilings = [], [], []
        low, high = (np.broadcast_to(bound, net.n_inputs) for bound in (box.lower, box.upper))
        values = self.inputs = self.variables(low, high)
        for layer in net.layers:
            weight = layer.weight.toarray() if layer.is_sparse else layer.weight
            middle, radius = weight @ (low + high) / 2 + layer.bias, abs(weight) @ (high - low) / 2
            low, high = middle - radius, middle + radius
            before = self.variables(low, high)
            for z, row, bias in zip(before, weight, layer.bias, strict=True):
                self.require([z, *values], [1, *-row], bias, bias)
            values = np.array(list(map(self._bend, before, layer.slope, low, high)))
            low, high = np.take(self._lower, values), np.take(self._upper, values)
        self.outputs = values

    def variables(self, lower, upper, whole=False):
        start = len(self._lower)
        self._lower += list(lower)
        self._upper += list(upper)
        self._whole += [whole] * len(lower)
        return np.arange(start, len(self._lower))

    def require(self, variables, factors, floor=-np.inf, ceiling=np.inf):
        self._rows.append((np.asarray(variables), np.asarray(factors, float)))
        self._floors.append(floor)
        self._ceilings.append(ceiling)

    def require_outputs(self, polyhedron):
        for row, bound in zip(polyhedron.A, polyhedron.b, strict=True):
            self.require(self.outputs, row, ceiling=bound)

    def minimise(self, variables, costs, timeout=np.inf):
        columns, entries = map(np.concatenate, zip(*self._rows, strict=True))
        rows = np.repeat(np.arange(len(self._rows)), [len(row[0]) for row in self._rows])
        matrix = coo_array((entries, (rows, columns)), shape=(len(self._rows), len(self._lower)))
        result = milp(
            np.bincount(variables, costs, len(self._lower)),
            integrality=self._whole,
            bounds=Bounds(self._lower, self._upper),
            constraints=LinearConstraint(matrix, self._floors, self._ceilings),
            options={"mip_rel_gap": 1e-9, "time_limit": timeout},
        )
        assert result.status in (0, 1, 2), result.message  # optimal, out of time, infeasible
        if result.x is None:
            return Answer(np.inf, None, result.status == 2)
        return Answer(result.fun, result.x[self.inputs], result.status == 0)

    def _bend(self, z, slope, low, high):
        """A variable for slope·z + (1 − slope)·max(z, 0)."""
        if slope == 1 or low >= 0:
            return z
        corners = [slope * low, high if high > 0 else slope * high, np.clip(0, low, high) * slope]
        [bent] = self.variables([min(corners)], [max(corners)])
        if high <= 0:
            self.require([bent, z], [1, -slope], 0, 0)
            return bent
        [top], [on] = self.variables([0], [high]), self.variables([0], [1], whole=True)
        self.require([top, z], [1, -1], floor=0)
        self.require([top, z, on], [1, -1, -low], ceiling=-low)
        self.require([top, on], [1, -high], ceiling=0)
        self.require([bent, z, top], [1, -slope, slope - 1], 0, 0)
        return bent


def maximum(net, box, mix):
    """The largest value of mix·logits."""
    program = Program(net, box)
    return -program.minimise(program.outputs, -np.asarray(mix, float)).value


def depth(net, box, polyhedron):
    """The largest least slack that the logits reach in the polyhedron; negative if they miss it."""
    program = Program(net, box)
    slack = program.variables([-np.inf], [np.inf])
    for row, bound in zip(polyhedron.A, polyhedron.b, strict=True):
        program.require([*program.outputs, *slack], [*row, 1], ceiling=bound)
    return -program.minimise(slack, [-1.0]).value


def nearest(net, x, box, polyhedron, norm, scales=1.0, timeout=np.inf):
    """The least ‖(point − x) / scales‖, in the 1- or max-norm, with logits in the polyhedron."""
    program, size = Program(net, box), len(x)
    program.require_outputs(polyhedron)
    count = size if norm == 1 else 1
    gaps = program.variables([0] * count, [np.inf] * count)
    each = program.inputs, np.broadcast_to(gaps, size), x, np.broadcast_to(scales, size)
    for variable, gap, start, scale in zip(*each, strict=True):
        program.require([variable, gap], [1, -scale], ceiling=start)
        program.require([variable, gap], [1, scale], floor=start)
    return program.minimise(gaps, np.ones(count), timeout)
