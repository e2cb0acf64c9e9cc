"""Uniform points of a domain, or of the parts of a preimage."""

import math
from collections.abc import Iterator

import numpy as np

from conefold.arrays import Floats
from conefold.errors import InputError
from conefold.queries.conditions.targets import Target
from conefold.queries.convex import geometry, stepping
from conefold.queries.convex.faces import Faces
from conefold.queries.convex.volumes import check_bounded, domain_face
from conefold.queries.problem import VOLUME_LIMIT, Problem

_FAIR_ODDS = 100  # draws for each point kept; at worse odds, points come from the parts instead
_WORST_ODDS = 100_000  # the same, where the parts' volumes cannot be had


def draws_from_domain(problem: Problem, n: int, rng: np.random.Generator) -> Iterator[Floats]:
    """`n` uniform points of the domain, in arrays (few, coordinates)."""
    check_bounded(problem)
    flat = problem.flat
    whole = domain_face(problem) if len(flat.walls) else None
    for rows in stepping.chunks(problem, n):
        count = len(range(n)[rows])
        if whole is None:
            yield flat.embed(rng.uniform(flat.lower, flat.upper, (count, flat.dimension)))
        else:
            yield _from_faces(whole, count, rng)


def sample(faces: Faces, target: Target, n: int, rng: np.random.Generator) -> Floats:
    """(n, coordinates): uniform points of the faces, which have one dimension and make `target`."""
    problem, flat = faces.problem, faces.problem.flat
    is_box = not len(flat.walls) and np.isfinite(flat.upper - flat.lower).all()
    if is_box and faces.dimensions[0] == flat.dimension:
        odds = _FAIR_ODDS if flat.dimension <= VOLUME_LIMIT else _WORST_ODDS
        kept, n_kept, n_drawn = [], 0, 0
        for points in draws_from_domain(problem, odds * (n + 10), rng):
            kept.append(points[target.contains(points)])
            n_kept, n_drawn = n_kept + len(kept[-1]), n_drawn + len(points)
            if n_kept >= n:
                return np.concatenate(kept)[:n]
            if n_drawn > odds * (n_kept + 10):
                break
    return _from_faces(faces, n, rng)


def _from_faces(faces: Faces, n: int, rng: np.random.Generator) -> Floats:
    measures, dimension = faces.measures, int(faces.dimensions[0])
    if not np.isfinite(measures).all():
        raise InputError(
            "the set is unbounded, so no points can be drawn from it uniformly; "
            "give a bounded domain, such as Box(lower, upper) (--box)"
        )
    counts = rng.multinomial(n, measures / math.fsum(measures))
    chosen = faces.take(np.flatnonzero(counts))
    parts = [
        _from_polytope(chosen.points(row)[:, :-1], dimension, count, rng)
        for row, count in enumerate(counts[counts > 0])
    ]
    points = np.vstack([np.zeros((0, faces.problem.chart.dimension)), *parts])
    return geometry.place_vertices(
        faces.problem, np.column_stack([rng.permutation(points), np.ones(n)])
    )


def _from_polytope(vertices: Floats, dimension: int, n: int, rng: np.random.Generator) -> Floats:
    """Pick simplices by their volume, and in each a point by uniform barycentric weights."""
    from scipy.spatial import ConvexHull

    centre = vertices.mean(axis=0)
    # In these coordinates even a sliver is round, which is what the hull needs.
    plump = np.linalg.svd(vertices - centre, full_matrices=False)[0][:, :dimension]
    if dimension == 0:
        return np.repeat(vertices[:1], n, axis=0)
    ends = np.array([[plump.argmin()], [plump.argmax()]])
    bases = ends if dimension == 1 else ConvexHull(plump, qhull_options="QJ").simplices
    volumes = np.abs(np.linalg.det(plump[bases]))
    chosen = bases[rng.choice(len(bases), n, p=volumes / volumes.sum())]
    weights = rng.dirichlet(np.ones(dimension + 1), n)[:, 1:, None]
    return np.asarray(centre + np.sum(weights * (vertices[chosen] - centre), axis=1))
