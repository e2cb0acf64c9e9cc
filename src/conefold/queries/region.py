"""One linear region."""

from __future__ import annotations

from functools import cached_property

from conefold.arrays import Booleans, Floats, Words, read_only
from conefold.queries import geometry
from conefold.queries.problem import Problem
from conefold.search.records import Batch
from conefold.sets import Polyhedron


class Region:
    """A largest convex piece of the domain on which every unit keeps its sign.

    On it the network's logits are `weight`·x + `bias`. All geometry is in the domain's coordinates,
    and is worked out when it is first asked for.
    """

    def __init__(self, problem: Problem, pattern: Booleans, points: Floats | None = None) -> None:
        self._problem, self._pattern = problem, read_only(pattern)
        if points is not None:
            self._points = points

    @property
    def pattern(self) -> Booleans:
        """(units that can cut,): which units are on, in layer order."""
        return self._pattern

    @property
    def weight(self) -> Floats:
        """(outputs, coordinates)."""
        return self._map[:, :-1]

    @property
    def bias(self) -> Floats:
        """(outputs,)."""
        return self._map[:, -1]

    @property
    def dimension(self) -> int:
        """The domain's own dimension."""
        return self._problem.flat.dimension

    @cached_property
    def polyhedron(self) -> Polyhedron:
        """One inequality for each facet, with a unit normal; then a flat domain's equations."""
        planes = geometry.facet_planes(self._problem, self._pattern, 0, self._facets.facets)
        return geometry.as_polyhedron(self._problem, planes)

    @cached_property
    def vertices(self) -> Floats:
        """(vertices, coordinates), counter-clockwise for a polygon.

        The region is their convex hull plus the cone of `rays`. If it holds a whole line it has no
        corners, and these are points on its smallest faces.
        """
        return read_only(geometry.place_vertices(self._problem, self._points))

    @cached_property
    def rays(self) -> Floats:
        """(rays, coordinates): the unit directions in which it is endless. A line gives two."""
        return read_only(geometry.place_rays(self._problem, self._points))

    @cached_property
    def volume(self) -> float:
        """Its volume in the domain's own dimension, which is infinite if it is unbounded."""
        return float(geometry.volumes(self._problem, self._words)[0])

    @cached_property
    def interior_point(self) -> Floats:
        """(coordinates,): a point well inside it."""
        if geometry.has_cheap_vertices(self._problem):
            return read_only(geometry.centre_of_vertices(self._problem, self._points))
        return read_only(geometry.centre_of_facets(self._problem, self._facets.planes))

    def __repr__(self) -> str:
        return f"Region({self._pattern.sum()} of {len(self._pattern)} units on)"

    @property
    def _words(self) -> Words:
        return self._problem.layout.pack(self._pattern[None])

    @cached_property
    def _map(self) -> Floats:
        return read_only(geometry.output_maps(self._problem, self._pattern[None]).squeeze(0))

    @cached_property
    def _points(self) -> Floats:
        return geometry.visit(self._problem, geometry.VERTICES, self._words).points

    @cached_property
    def _facets(self) -> Batch:
        return geometry.visit(self._problem, geometry.FACETS, self._words)
