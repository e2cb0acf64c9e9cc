"""How the faces of a boundary hang together. All of it comes from indices, none from distances."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from conefold.arrays import Floats, Integers
from conefold.queries.boundaries.tiling import vector_areas


class Polyline(NamedTuple):
    """Segments that follow each other between the same two classes. A loop ends where it began."""

    classes: tuple[int, int]
    vertices: list[int]


@dataclass(frozen=True, eq=False)
class Mesh:
    """Segments in the plane or triangles in space. A normal points to its face's second class."""

    points: Floats  # (vertices, dimension)
    faces: Integers  # (faces, dimension)
    classes: Integers  # (faces, 2)

    @property
    def dimension(self) -> int:
        return int(self.points.shape[1])

    @cached_property
    def components(self) -> Integers:
        """(faces,): labels from 0. Faces that share a vertex are connected."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        ends = self.faces[:, :-1].ravel(), self.faces[:, 1:].ravel()
        graph = coo_array((np.ones(len(ends[0]), bool), ends), shape=(len(self.points),) * 2)
        labels = connected_components(graph, directed=False)[1]
        return np.unique(labels[self.faces[:, 0]], return_inverse=True)[1]

    @property
    def euler_characteristic(self) -> int:
        if self.dimension == 2:
            return len(self.points) - len(self.faces)
        return len(self.points) - len(self._ridges[0]) + len(self.faces)

    @property
    def is_watertight(self) -> bool:
        n_faces, jumps = self._ridges
        return bool(np.all(n_faces != 1) and not jumps.any())

    @cached_property
    def class_volumes(self) -> Floats:
        """(classes,) if watertight: the volume that each holds, which is negative for the outer."""
        if not len(self.faces):
            return np.zeros(1)
        points = self.points - self.points.mean(axis=0)
        areas = vector_areas(points, self.faces)
        cones = np.einsum("ij,ij->i", points[self.faces[:, 0]], areas) / self.dimension
        cones[self.classes[:, 0] == self.classes[:, 1]] = 0.0
        size = self.classes.max() + 1
        behind, ahead = (np.bincount(side, cones, size) for side in self.classes.T)
        return np.asarray(behind - ahead)

    def outward_faces(self) -> Integers:
        """The faces; if they are watertight, with those on the outside turned to face it."""
        behind, ahead = (self.classes == self.class_volumes.argmin()).T
        inward = behind & ~ahead
        if not (inward.any() and self.is_watertight):
            return self.faces
        return np.where(inward[:, None], self.faces[:, ::-1], self.faces)

    def polylines(self) -> list[Polyline]:
        """The segments of a mesh in the plane, joined up except where other than two meet."""
        (tails, heads), size = self.faces.T, len(self.points)
        leaving = np.full(size, -1)
        leaving[tails] = np.arange(len(tails))
        passes = (np.bincount(tails, minlength=size) == 1) & (np.bincount(heads, None, size) == 1)
        joins = passes[heads] & (self.classes == self.classes[leaving[heads]]).all(axis=1)
        following = np.where(joins, leaving[heads], -1)
        is_first = ~np.isin(np.arange(len(tails)), following)

        lines, seen, steps, ends = [], set(), following.tolist(), heads.tolist()
        for face in np.argsort(~is_first, kind="stable").tolist():  # open lines first, then loops
            if face not in seen:
                lines.append(Polyline(tuple(self.classes[face].tolist()), [int(tails[face])]))
            while face >= 0 and face not in seen:
                seen.add(face)
                lines[-1].vertices.append(ends[face])
                face = steps[face]
        return lines

    @cached_property
    def _ridges(self) -> tuple[Integers, Integers]:
        """For each edge, or in the plane each vertex: its faces, and the jump in class around it.

        A full turn around a ridge returns to the class that it began in, so the jump is 0 unless
        the mesh ends there.
        """
        if self.dimension == 2:
            names, senses = self.faces, np.array([-1, 1])
        else:
            tails, heads = self.faces, np.roll(self.faces, -1, axis=1)
            names = np.minimum(tails, heads) * len(self.points) + np.maximum(tails, heads)
            senses = np.where(tails < heads, 1, -1)
        ridges = np.unique(names.ravel(), return_inverse=True)[1]
        jumps = np.bincount(ridges, (senses * np.diff(self.classes)).ravel())
        return np.bincount(ridges), jumps.astype(np.int64)
