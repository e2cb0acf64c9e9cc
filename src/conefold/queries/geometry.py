"""The geometry of cells that are known by their patterns, in the domain's coordinates.

A result stores little more than patterns. Anything else is worked out when it is asked for, by
walking to those cells again or by multiplying out their affine maps.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from conefold.arrays import Booleans, Floats, Integers, Words
from conefold.network import Layer
from conefold.queries.problem import VERTICES_ARE_FASTER, Problem
from conefold.search.probes import split_pattern
from conefold.search.records import Batch, Goal, Request
from conefold.search.stages import bound_unit
from conefold.search.tasks import Search
from conefold.sets import Polyhedron
from conefold.sets.programs import deepest_point

VERTICES, FACETS = Request(Goal.REGIONS, vertices=True), Request(Goal.REGIONS, facets=True)


def visit(problem: Problem, request: Request, patterns: Words) -> Batch:
    """The records of the regions with these patterns (n, words)."""
    batches = Search(replace(problem.job(request), guides=patterns), workers=1).batches()
    return Batch.join(list(batches)) if len(patterns) else next(batches)


def place_vertices(problem: Problem, points: Floats) -> Floats:
    """(n, coordinates) for the chart's points (n, dimension + 1), with rays among them left out."""
    flat, finite = problem.flat, points[:, -1] > 0
    placed = problem.chart.embed((points if finite.all() else points[finite])[:, :-1])
    placed[:, flat.free] = np.clip(
        placed[:, flat.free], flat.lower, flat.upper
    )  # by an ulp at most
    return placed


def place_rays(problem: Problem, points: Floats) -> Floats:
    """(rays, coordinates): the rays among the chart's points, and both ways along its lines."""
    lines = problem.flat.embed(problem.chart.lines, 0.0)
    rays = np.vstack([problem.chart.embed(points[points[:, -1] == 0, :-1], 0.0), lines, -lines])
    return np.asarray(rays / np.linalg.norm(rays, axis=1, keepdims=True) + 0.0)


def volumes(problem: Problem, patterns: Words) -> Floats:
    """(n,): the volumes of the regions with these patterns."""
    if len(problem.chart.lines):
        return np.full(len(patterns), np.inf)
    measures = visit(problem, Request(Goal.REGIONS, measure=True), patterns).table["measure"]
    return np.asarray(measures * volume_factors(problem))


def volume_factors(problem: Problem, normals: Floats | None = None) -> Floats:
    """The domain's volume for a unit of the chart's; or area, on planes with these `normals`."""
    chart = problem.chart
    directions = chart.basis() / chart.scales[:, None]
    gram = directions @ directions.T
    factor = np.prod(chart.scales) * np.sqrt(np.linalg.det(gram))
    if normals is None:
        return np.asarray(factor)
    normals = normals / np.abs(normals).max(axis=1, keepdims=True, initial=0.0)
    stretched = normals / chart.scales
    squares = np.sum(stretched * np.linalg.solve(gram, stretched.T).T, axis=1)
    return np.asarray(factor * np.sqrt(squares) / np.linalg.norm(normals, axis=1))


def has_cheap_vertices(problem: Problem) -> bool:
    return problem.chart.dimension <= VERTICES_ARE_FASTER


def centre_of_vertices(problem: Problem, points: Floats) -> Floats:
    """A point inside the cell with these vertices and rays (n, dimension + 1)."""
    finite = points[:, -1] > 0
    centre = points[finite, :-1].mean(axis=0)
    centre += points[~finite, :-1].sum(axis=0) * np.abs(centre).max(initial=1.0)
    return np.asarray(problem.chart.embed(centre[None])[0])


def centre_of_facets(problem: Problem, planes: Floats) -> Floats:
    """A point deep inside the cell on which these planes (n, dimension + 1) are positive."""
    planes = planes / np.linalg.norm(planes[:, :-1], axis=1, keepdims=True)
    return np.asarray(
        problem.chart.embed(deepest_point(-planes[:, :-1], planes[:, -1]).point[None])[0]
    )


def output_maps(problem: Problem, patterns: Booleans) -> Floats:
    """(n, outputs, coordinates + 1): the logits' weights and then bias, under each pattern."""
    layers = problem.network.layers
    on = split_pattern(layers, patterns)
    gains = np.where(on[-1], 1.0, layers[-1].slope)
    return _pull_back(problem, layers, on, gains[:, :, None] * np.eye(layers[-1].n_outputs))


def facet_planes(problem: Problem, pattern: Booleans, winner: int, units: Integers) -> Floats:
    """(units, coordinates + 1): these facets of one cell, as planes that are positive inside."""
    layers, columns = problem.layers, problem.layout.columns[units]
    on = split_pattern(layers, pattern[None])
    planes = np.zeros((len(units), problem.domain.n_coordinates + 1))
    planes[columns < 0] = _wall_planes(problem, units[columns < 0])
    for index, layer in enumerate(layers):
        is_scores = layer is problem.scores
        cutting = np.arange(layer.n_outputs) if is_scores else np.flatnonzero(layer.can_cut)
        here = (columns >= 0) & (columns < len(cutting))
        if here.any():
            chosen = cutting[columns[here]]
            mix = np.zeros((len(chosen), layer.n_outputs))
            mix[np.arange(len(chosen)), chosen] = np.where(on[index][0, chosen], 1.0, -1.0)
            if is_scores:
                mix[:, winner] += 1.0
            planes[here] = _pull_back(problem, layers[: index + 1], on, mix[None])[0]
        columns = columns - len(cutting)
    planes /= np.abs(planes[:, :-1]).max(axis=1, keepdims=True)  # keeps the squares in range
    return np.asarray(planes / np.linalg.norm(planes[:, :-1], axis=1, keepdims=True))


def as_polyhedron(problem: Problem, planes: Floats) -> Polyhedron:
    """The part of the domain's affine hull on which the planes are not negative."""
    return Polyhedron(0.0 - planes[:, :-1], planes[:, -1] + 0.0) & problem.flat.equations()


def _wall_planes(problem: Problem, units: Integers) -> Floats:
    flat, chart = problem.flat, problem.chart
    planes = np.zeros((len(units), problem.domain.n_coordinates + 1))
    n_bounds = bound_unit(chart.dimension, 0)
    for plane, unit in zip(planes, units, strict=True):
        if unit >= n_bounds:
            plane[np.append(flat.free, -1)] = flat.walls[unit - n_bounds]
        else:
            place, is_upper = divmod(unit - bound_unit(0, 0), 2)
            axis = chart.axes[place]
            plane[[flat.free[axis], -1]] = (
                (-1, flat.upper[axis]) if is_upper else (1, -flat.lower[axis])
            )
    return planes


def _pull_back(
    problem: Problem, layers: Sequence[Layer], on: list[Booleans], mix: Floats
) -> Floats:
    """(n, rows, coordinates + 1): mixes (n, rows, units) of the last layer's unbent units."""
    n, n_rows = mix.shape[:2]
    constants = np.zeros((n, n_rows))
    for index in reversed(range(len(layers))):
        layer = layers[index]
        constants += mix @ layer.bias
        mix = np.asarray(mix.reshape(-1, layer.n_outputs) @ layer.weight)
        mix = mix.reshape(n, n_rows, layer.n_inputs)
        if index:
            mix *= np.where(on[index - 1], 1.0, layers[index - 1].slope)[:, None, :]
    if problem.slice is not None:
        mix, constants = mix @ problem.slice.directions.T, constants + mix @ problem.slice.origin
    return np.concatenate([mix, constants[:, :, None]], axis=2)
