"""Which region lies at a point, or across a facet."""

from collections.abc import Iterator

import numpy as np

from conefold.arrays import Booleans, Floats, Integers, Words
from conefold.queries.problem import Problem
from conefold.search.probes import Estimate, FarSide, look_across, patterns_beyond

_CHUNK = 1 << 20  # unit values held at a time


def chunks(problem: Problem, n_rows: int, per_unit: int = 1) -> Iterator[slice]:
    """Slices of the rows, at least one, each small enough to take through the network at once."""
    n_units = problem.network.n_inputs + sum(layer.n_outputs for layer in problem.layers)
    size = max(1, _CHUNK // (n_units * per_unit))
    return (slice(start, start + size) for start in range(0, max(n_rows, 1), size))


def inward(problem: Problem, points: Floats) -> Floats:
    """(n, coordinates): from each point to one in general position inside the domain."""
    flat = problem.flat
    return flat.embed((flat.centre + flat.room * _generic(flat.dimension))[None]) - points


def patterns_around(problem: Problem, points: Floats) -> Booleans:
    """(n, units that can cut): the pattern of a region that holds each point of the domain."""
    directions = inward(problem, points)
    start = _as_inputs(problem, points, np.abs(points), 1.0)
    rates = _as_inputs(problem, directions, np.abs(directions) + np.abs(points), 0.0)
    return patterns_beyond(problem.network.layers, start, rates)


def cross(
    problem: Problem, patterns: Words, winners: Integers, units: Integers, planes: Floats
) -> FarSide:
    """What lies across one facet of each cell: `units` (n,), with the chart's `planes` for them."""
    chart, layout = problem.chart, problem.layout
    lengths = np.linalg.norm(planes[:, :-1], axis=1, keepdims=True)
    normals, offsets = -planes[:, :-1] / lengths, planes[:, -1:] / lengths
    anywhere = _generic(chart.dimension)
    on_plane = anywhere + (offsets - normals @ anywhere[:, None]) * normals
    unit_steps = np.abs(chart.basis()).sum(axis=0)

    parts = []
    for rows in chunks(problem, len(patterns)):
        points, outward = chart.embed(on_plane[rows]), chart.embed(normals[rows], 0.0)
        reach = np.abs(on_plane[rows]).max(axis=1, keepdims=True, initial=1.0)
        start = _as_inputs(problem, points, np.abs(points) + reach * unit_steps, 1.0)
        rates = _as_inputs(problem, outward, np.abs(outward) + unit_steps, 0.0)
        near = layout.unpack(patterns[rows]), winners[rows], layout.columns[units[rows]]
        parts.append(look_across(problem.layers, *near, start, rates))
    return FarSide(*map(np.concatenate, zip(*parts, strict=True)))


def _generic(size: int) -> Floats:
    """A fixed point of [-1, 1]^size with nothing special about it."""
    return np.random.default_rng(size).uniform(-1, 1, size)


def _as_inputs(problem: Problem, points: Floats, bulk: Floats, weight: float) -> Estimate:
    if problem.slice is not None:
        bulk = weight * np.abs(problem.slice.origin) + bulk @ np.abs(problem.slice.directions)
    return Estimate(problem.inputs(points, weight), bulk**2)
