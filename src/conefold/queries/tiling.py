"""Points, segments and triangles that tile the pieces of a boundary."""

import numpy as np

from conefold.arrays import Floats, Integers
from conefold.search.records import starts_of


def tile(points: Floats, counts: Integers, normals: Floats) -> tuple[Integers, Integers]:
    """Faces (faces, dimension) that are oriented along the `normals`, and the piece of each.

    `points` (points, dimension) are the corners of each piece in turn, `counts` (pieces,) of them,
    in order around it. A polygon becomes a fan of triangles.
    """
    dimension = points.shape[1]
    n_faces = np.maximum(counts - dimension + 1, 0)
    owners = np.repeat(np.arange(len(counts)), n_faces)
    faces = starts_of(counts)[owners, None] + np.arange(dimension)
    faces[:, 1:] += (np.arange(len(owners)) - starts_of(n_faces)[owners])[:, None]

    edges = points[faces[:, 1:]] - points[faces[:, :1]]
    turns = np.linalg.det(np.concatenate([normals[owners, None], edges], axis=1))
    # A whole piece turns one way, so its large triangles decide for its thin ones.
    backwards = (np.bincount(owners, turns, len(counts)) < 0)[owners]
    faces[backwards] = faces[backwards, ::-1]
    return faces, owners
