"""Points, segments and triangles that tile the pieces of a boundary."""

from typing import NamedTuple

import numpy as np

from conefold.arrays import Floats, Integers, blocks
from conefold.search.records import starts_of

_WORK = 256  # about how many numbers the tiling of one piece goes through


class Tiling(NamedTuple):
    faces: Integers  # (faces, dimension): rows of the points
    owners: Integers  # (faces,): the piece of each
    sizes: Floats  # (pieces,): each piece's length or area; 1 for a point


def tile(points: Floats, counts: Integers, normals: Floats) -> Tiling:
    """Faces that are oriented along the `normals` (pieces, dimension).

    `points` (points, dimension) are the corners of each piece in turn, `counts` (pieces,) of them,
    in order around it. A polygon becomes a fan of triangles.
    """
    dimension, starts = points.shape[1], starts_of(counts)
    ends = starts_of(np.maximum(counts - dimension + 1, 0))
    whole = Tiling(
        np.empty((ends[-1], dimension), np.int64),
        np.repeat(np.arange(len(counts)), np.diff(ends)),
        np.empty(len(counts)),
    )
    for pieces in blocks(len(counts), _WORK):
        first, last = pieces.start, pieces.stop
        rows = slice(ends[first], ends[last])
        owners = whole.owners[rows]
        apexes, steps = starts[owners], np.arange(rows.start, rows.stop) - ends[owners]
        faces = np.stack([apexes, *(apexes + steps + k for k in range(1, dimension))])

        # A whole piece turns one way, so its large triangles decide for its thin ones.
        own = np.ascontiguousarray(points[starts[first] : starts[last]].T)
        parts = _vector_areas(own.take(faces - starts[first], axis=1))
        areas = np.stack([np.bincount(owners - first, part, last - first) for part in parts])
        backwards = np.sum(areas * normals[pieces].T, axis=0) < 0
        whole.faces[rows] = np.where(backwards[owners - first], faces[::-1], faces).T
        whole.sizes[pieces] = np.linalg.norm(areas, axis=0)
    return whole


def vector_areas(points: Floats, faces: Integers) -> Floats:
    """(faces, dimension): the normal of each face, as long as the face is large.

    >>> vector_areas(np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0]]), np.array([[0, 1, 2]])).tolist()
    [[0.0, 0.0, 0.5]]
    """
    return _vector_areas(np.ascontiguousarray(points.T).take(faces.T, axis=1)).T


def _vector_areas(corners: Floats) -> Floats:
    """(dimension, faces) for corners (dimension, corners of a face, faces)."""
    edges = corners[:, 1:] - corners[:, :1]
    if len(corners) == 1:
        return np.ones(corners.shape[1:])
    if len(corners) == 2:
        return np.stack([edges[1, 0], -edges[0, 0]])
    (x, dx), (y, dy), (z, dz) = edges
    return np.asarray(np.stack([y * dz - z * dy, z * dx - x * dz, x * dy - y * dx]) / 2)
