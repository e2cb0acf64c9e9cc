"""A decision boundary or level set: all of it as arrays, or one flat piece as an object."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from conefold.arrays import Booleans, Floats, Integers, read_only
from conefold.errors import InputError
from conefold.network import Network
from conefold.queries import geometry
from conefold.queries.faces import tile
from conefold.queries.lookup import Lookup, first_occurrences
from conefold.queries.problem import Problem
from conefold.search.records import WHOLE, Batch, Goal, Request, starts_of
from conefold.sets import Domain, Polyhedron


class Question(NamedTuple):
    """What a boundary is the boundary of."""

    goal: Goal
    output: int | None = None
    level: float | None = None
    logits: bool = False
    reversed: bool = False  # class 1 is the side of the smaller output


class Boundary:
    """Where a network's decision changes or an output equals a level, as `cf.boundary` gives it.

    It is a sequence of convex pieces. Most are *surface* pieces, one dimension below the domain.
    A *plateau* is a whole region at the level, and has the domain's dimension.
    """

    def __init__(
        self, problem: Problem, question: Question, batch: Batch, has_vertices: bool, complete: bool
    ) -> None:
        self._problem, self._question, self._batch = problem, question, batch
        self._has_vertices, self._complete = has_vertices, complete

    @property
    def network(self) -> Network:
        return self._problem.network

    @property
    def domain(self) -> Domain:
        return self._problem.domain

    @property
    def output(self) -> int | None:
        """The output of a level set; None for a decision boundary."""
        return self._question.output

    @property
    def level(self) -> float | None:
        """The level of a level set, as it was asked for; None for a decision boundary."""
        return self._question.level

    @property
    def complete(self) -> bool:
        """False for what was found before time ran out."""
        return self._complete

    @cached_property
    def classes(self) -> Integers:
        """(pieces, 2): the `classes` of each piece."""
        table = self._batch.table
        pairs = np.sort(np.column_stack([table["winner"], table["other"]]), axis=1)
        return read_only(pairs[:, ::-1] if self._question.reversed else pairs)

    @cached_property
    def dimensions(self) -> Integers:
        """(pieces,): the `dimension` of each piece."""
        return read_only(self._problem.flat.dimension - self._is_surface.astype(np.int64))

    @property
    def plateaus(self) -> list[Piece]:
        """The pieces that are whole regions."""
        return [self[row] for row in np.flatnonzero(~self._is_surface)]

    @cached_property
    def vertices(self) -> Floats:
        """(vertices, coordinates): the vertices of each surface piece in turn."""
        return read_only(geometry.place_vertices(self._problem, self._surface.points))

    @property
    def faces(self) -> Integers:
        """(faces, dimension): rows of `vertices`, as points in 1-D, segments in 2-D or triangles.

        A triangle's normal, by the right-hand rule, points to the larger output or to the piece's
        second class. That side is on the right of a segment.
        """
        return self._tiles[0]

    @property
    def face_pieces(self) -> Integers:
        """(faces,): the index of the piece that each face is part of."""
        return self._tiles[1]

    def __len__(self) -> int:
        return len(self._batch.table)

    def __getitem__(self, index: int | np.integer) -> Piece:
        row = range(len(self))[index]
        points, facets = (slice(starts[row], starts[row + 1]) for starts in self._starts)
        alone = self._batch.part(slice(row, row + 1), points, facets)
        return Piece(Boundary(self._problem, self._question, alone, self._has_vertices, False))

    def __iter__(self) -> Iterator[Piece]:
        return (self[row] for row in range(len(self)))

    def measure(self) -> float:
        """The surface pieces' total length in 2-D, area in 3-D and so on; in 1-D their number.

        Plateaus have a volume instead, and are not in this sum.
        """
        return float(self.measures()[self._is_surface].sum())

    def measures(self) -> Floats:
        """(pieces,): each piece's measure in its own dimension; infinite if it is unbounded."""
        return self._measures.copy()

    def __repr__(self) -> str:
        n_plateaus = int(np.sum(~self._is_surface))
        plateaus = f", {n_plateaus:,} of them whole regions at the level" if n_plateaus else ""
        part = "" if self._complete else ", not the whole boundary"
        dimension = self._problem.flat.dimension
        return f"Boundary({len(self):,} pieces in {dimension} dimensions{plateaus}{part})"

    @property
    def _is_surface(self) -> Booleans:
        return np.asarray(self._batch.table["facet"] != WHOLE)

    @cached_property
    def _starts(self) -> tuple[Integers, Integers]:
        return starts_of(self._batch.table["n_points"]), starts_of(self._batch.table["n_facets"])

    @property
    def _normals(self) -> Floats:
        """(surface pieces, dimension): in the chart, from the first class to the second."""
        table = self._batch.table[self._is_surface]
        outward = (table["winner"] <= table["other"]) != self._question.reversed
        return np.where(outward, -1.0, 1.0)[:, None] * self._batch.planes[:, :-1]

    @cached_property
    def _with_vertices(self) -> Batch:
        return self._batch if self._has_vertices else self._revisit(vertices=True)

    @cached_property
    def _surface(self) -> Batch:
        return self._with_vertices.take(np.flatnonzero(self._is_surface))

    @cached_property
    def _measures(self) -> Floats:
        if len(self._problem.chart.lines):
            return np.full(len(self), np.inf)
        measures = self._revisit(measure=True).table["measure"]
        factors = np.full(len(self), geometry.volume_factors(self._problem))
        factors[self._is_surface] = geometry.volume_factors(self._problem, self._normals)
        return np.asarray(measures * factors)

    @cached_property
    def _tiles(self) -> tuple[Integers, Integers]:
        dimension = self._problem.flat.dimension
        if not 1 <= dimension <= 3:
            raise InputError(
                f"faces exist on domains of 1 to 3 dimensions, and this one has {dimension}; "
                "use a Slice, fix some inputs, or work with each piece's polyhedron"
            )
        points = self._surface.points
        if not points[:, -1].all():
            raise InputError(
                "the boundary is unbounded, so it has no faces; give a bounded domain, "
                "or use each piece's vertices and rays"
            )
        faces, owners = tile(points[:, :-1], self._surface.table["n_points"], self._normals)
        return read_only(faces), read_only(np.flatnonzero(self._is_surface)[owners])

    def _revisit(self, **wanted: bool) -> Batch:
        """The pieces' records again, with more in them."""
        patterns = self._batch.patterns
        request = Request(self._question.goal, **wanted)
        again = geometry.visit(self._problem, request, patterns[first_occurrences(patterns)])
        old, new = (
            np.column_stack([b.patterns, b.table["winner"], b.table["facet"]])
            for b in (self._batch, again)
        )
        # A sliver that only the other kind of cell could see gets a blank record, put last.
        blank = np.zeros(1, again.table.dtype), np.zeros((1, patterns.shape[1]), np.int64)
        padded = again._replace(
            table=np.append(again.table, blank[0]), patterns=np.vstack([again.patterns, blank[1]])
        )
        return padded.take(Lookup(new).find(old) % len(padded.table))


class Piece:
    """One convex piece of a `Boundary`, in the domain's coordinates."""

    def __init__(self, alone: Boundary) -> None:
        self._alone, self._problem = alone, alone._problem

    @property
    def classes(self) -> tuple[int, int]:
        """The two classes that it parts; for a level set, 0 is below and 1 above.

        They are equal for a plateau, and where the output touches the level without crossing.
        """
        first, second = self._alone.classes[0].tolist()
        return first, second

    @property
    def dimension(self) -> int:
        """One less than the domain's, or the same for a plateau."""
        return int(self._alone.dimensions[0])

    @cached_property
    def pattern(self) -> Booleans:
        """(units that can cut,): the region that it lies in; on a fold, one of the two."""
        return read_only(self._problem.layout.unpack(self._alone._batch.patterns).ravel())

    @cached_property
    def vertices(self) -> Floats:
        """(vertices, coordinates), in order around a polygon."""
        return read_only(geometry.place_vertices(self._problem, self._alone._with_vertices.points))

    @cached_property
    def rays(self) -> Floats:
        """(rays, coordinates): the unit directions in which it is endless. A line gives two."""
        return read_only(geometry.place_rays(self._problem, self._alone._with_vertices.points))

    @cached_property
    def polyhedron(self) -> Polyhedron:
        """The piece as inequalities. A surface piece's plane is two opposite ones."""
        record, facets = self._alone._batch, self._alone._revisit(facets=True).facets
        planes = geometry.facet_planes(
            self._problem, self.pattern, record.table["winner"][0], facets
        )
        planes[: len(record.facets)] *= -1  # its own is listed first, and again among the cell's
        return geometry.as_polyhedron(self._problem, planes)

    def measure(self) -> float:
        """Its length, area or volume, as its `dimension` has it; infinite if it is unbounded."""
        return float(self._alone.measures()[0])

    def __repr__(self) -> str:
        return f"Piece(classes {self.classes}, dimension {self.dimension})"
