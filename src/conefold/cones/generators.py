"""From a polyhedron's inequalities to its vertices, rays and lines, and to random points in it."""

import numpy as np

from conefold.arrays import Floats
from conefold.cones.algebra import product
from conefold.cones.convex import Generators
from conefold.errors import InputError
from conefold.sets.flat import Flat
from conefold.tolerance import DOUBT, INDEPENDENCE

MAX_DIMENSION = 10  # not counting lines; vertices multiply with each dimension
STEPS = 32  # of the random walk


def generators_of(flat: Flat) -> Generators:
    """From a point inside, each wall is a polar point, and their hull's facets are vertices."""
    polar = _polar(flat)
    left, values, right = np.linalg.svd(polar)
    rank = int(np.sum(values > INDEPENDENCE * values[:1]))
    if rank > MAX_DIMENSION and len(polar) > rank:
        raise InputError(
            f"vertices are computed in up to {MAX_DIMENSION} dimensions, and this set has {rank}; "
            "work with its polyhedron or with samples"
        )
    facets = _facets(left[:, :rank])
    directions = facets[:, :-1] / values[:rank] @ right[:rank] * flat.room
    is_ray = -facets[:, -1] <= INDEPENDENCE  # the facet passes through the origin
    offsets = directions[~is_ray] / -facets[~is_ray, -1:]
    noise = INDEPENDENCE * (np.abs(flat.centre) + flat.room)
    vertices = np.where(np.abs(flat.centre + offsets) > noise, flat.centre + offsets, 0.0)
    endless = (flat.embed(part, 0.0) for part in (directions[is_ray], right[rank:] * flat.room))
    rays, lines = (part / np.linalg.norm(part, axis=1, keepdims=True) for part in endless)
    return Generators(flat.embed(vertices), rays, lines)


def random_walk(flat: Flat, n: int, rng: np.random.Generator) -> Floats:
    """(n, coordinates): where walks from the centre end, each step to a point of a random chord."""
    polar, places = _polar(flat), np.zeros((n, flat.dimension))
    for _ in range(STEPS):
        directions = rng.normal(size=places.shape)
        rates = (directions @ polar.T) / (1 - places @ polar.T)
        # An endless chord is cut short.
        ahead, behind = (np.max(side, axis=1, initial=0.0) for side in (rates, -rates))
        ahead, behind = (1 / np.where(side > 0, side, 0.5) for side in (ahead, behind))
        reach = 2 + np.abs(places).max(axis=1, initial=0.0) / 2
        steps = rng.uniform(-np.minimum(behind, reach), np.minimum(ahead, reach))
        places += steps[:, None] * directions
    homogeneous = np.column_stack([flat.centre + places * flat.room, np.ones(n)])
    return product(homogeneous, flat.embedding()[0].T)


def _polar(flat: Flat) -> Floats:
    """(walls, dimension): the set is where polar·u ≤ 1, for the points centre + room·u."""
    identity = np.eye(flat.dimension)
    normals = np.vstack([flat.walls[:, :-1], identity, -identity])
    offsets = np.concatenate([flat.walls[:, -1], -flat.lower, flat.upper])
    finite = np.isfinite(offsets)
    slack = normals[finite] @ flat.centre + offsets[finite]
    return np.asarray(-normals[finite] * flat.room / slack[:, None])


def _facets(points: Floats) -> Floats:
    """(facets, dimension + 1): facet·(p, 1) ≤ 0 on the hull of the points and the origin."""
    from scipy.spatial import ConvexHull

    dimension = points.shape[1]
    corners = np.vstack([points, np.zeros(dimension)])
    if dimension == 0:
        return np.array([[-1.0]])
    if dimension == 1:
        return np.array([[1.0, -corners.max()], [-1.0, corners.min()]])
    facets = ConvexHull(corners).equations
    # Qhull cuts facets into simplices. Those that touch the same points are one facet.
    touching = np.abs(corners @ facets[:, :-1].T + facets[:, -1]) <= DOUBT
    return np.asarray(facets[np.sort(np.unique(touching, axis=1, return_index=True)[1])])
