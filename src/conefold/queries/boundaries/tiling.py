"""Points, segments and triangles that tile the pieces of a boundary."""

import math
from typing import NamedTuple

import numpy as np

from conefold.arrays import Floats, Integers
from conefold.search.records import starts_of


class Tiling(NamedTuple):
    faces: Integers  # (faces, dimension): rows of the points
    owners: Integers  # (faces,): the piece of each
    sizes: Floats  # (pieces,): each piece's length or area; 1 for a point


def tile(points: Floats, counts: Integers, normals: Floats) -> Tiling:
    """Faces that are oriented along the `normals` (pieces, dimension).

    `points` (points, dimension) are the corners of each piece in turn, `counts` (pieces,) of them,
    in order around it. A polygon becomes a fan of triangles.
    """
    dimension = points.shape[1]
    n_faces = np.maximum(counts - dimension + 1, 0)
    owners = np.repeat(np.arange(len(counts)), n_faces)
    faces = starts_of(counts)[owners, None] + np.arange(dimension)
    faces[:, 1:] += (np.arange(len(owners)) - starts_of(n_faces)[owners])[:, None]

    # A whole piece turns one way, so its large triangles decide for its thin ones.
    parts = vector_areas(points, faces).T
    areas = np.column_stack([np.bincount(owners, part, len(counts)) for part in parts])
    backwards = (np.einsum("ij,ij->i", areas, normals) < 0)[owners]
    faces[backwards] = faces[backwards, ::-1]
    return Tiling(faces, owners, np.linalg.norm(areas, axis=1))


def vector_areas(points: Floats, faces: Integers) -> Floats:
    """(faces, dimension): the normal of each face, as long as the face is large.

    >>> vector_areas(np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0]]), np.array([[0, 1, 2]])).tolist()
    [[0.0, 0.0, 0.5]]
    """
    dimension = points.shape[1]
    if dimension == 1:
        return np.ones((len(faces), 1))
    first, *others = (points.take(corner, axis=0) for corner in faces.T)
    edges = [other - first for other in others]
    normals = edges[0][:, ::-1] * [1.0, -1.0] if dimension == 2 else np.cross(*edges)
    return np.asarray(normals / math.factorial(dimension - 1))
