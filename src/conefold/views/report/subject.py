"""What a report is about: a network, a domain, perhaps data, and what everything is called."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.colors import to_hex

from conefold.arrays import Floats, Integers
from conefold.network import Network
from conefold.queries.convex.volumes import has_bounded_domain
from conefold.queries.problem import Problem
from conefold.sets import Box, Polyhedron, Slice
from conefold.views.framing import coordinate_names
from conefold.views.points import Points
from conefold.views.report.extents import drawn_extent
from conefold.views.style import class_colours, shortened
from conefold.views.territories import choose_colours, class_labels


@dataclass(frozen=True, eq=False)
class Subject:
    """A *place* is a point of the domain in its free coordinates, `problem.flat.free`."""

    problem: Problem
    X: Floats  # (rows, inputs), perhaps with no rows
    points: Points  # the places and labels of those rows
    given_names: Sequence[str] | None = None  # for the inputs

    @property
    def network(self) -> Network:
        return self.problem.network

    @property
    def dimension(self) -> int:
        return self.problem.flat.dimension

    @property
    def is_labelled(self) -> bool:
        return bool(len(self.X)) and list(self.points.group_names) != [""]

    @property
    def is_scalar(self) -> bool:
        """Whether the one output may well be a quantity, and no score of a class."""
        net = self.network
        has_classes = net.class_names is not None or self.points.by_class
        return net.n_outputs == 1 and net.head in (None, "tanh") and not has_classes

    @cached_property
    def is_bounded(self) -> bool:
        return has_bounded_domain(self.problem)

    @cached_property
    def window(self) -> Box:
        """The places that are drawn: all of a bounded domain."""
        return drawn_extent(self.problem, self.points.places)

    @property
    def middle(self) -> Floats:
        """A place well inside both the window and the domain."""
        flat, window = self.problem.flat, self.window
        return flat.centre if len(flat.walls) else window.lower / 2 + window.upper / 2

    @cached_property
    def input_names(self) -> list[str]:
        own = self.given_names or self.network.feature_names
        return [shortened(name, 48) for name in own or map("x{}".format, range(self.X.shape[1]))]

    @cached_property
    def coordinate_names(self) -> list[str]:
        if self.problem.slice is None:
            return self.input_names
        return [shortened(name, 64) for name in coordinate_names(self.problem, None)]

    @property
    def axis_names(self) -> list[str]:
        return [self.coordinate_names[index] for index in self.problem.flat.free]

    @cached_property
    def class_names(self) -> list[str]:
        if self.is_scalar:
            sides = ["output ≤ 0", "output > 0"]
            return sides if self.network.decision == "max" else ["output ≥ 0", "output < 0"]
        return [shortened(name, 48) for name in class_labels(self.network)]

    @cached_property
    def class_colours(self) -> list[str]:
        colours = choose_colours(self.network.n_classes, np.unique(self.points.classes))
        return [to_hex(tuple(colour)) for colour in colours]

    @cached_property
    def groups(self) -> dict[str, Any]:
        """How the data's labels look. Labels that are no classes get no class's colour."""
        names = [shortened(name, 48) for name in self.points.group_names]
        if self.points.by_class:
            return {"names": self.class_names, "colours": self.class_colours, "areClasses": True}
        colours = [to_hex(tuple(colour)) for colour in class_colours(np.arange(len(names)))]
        return {"names": names, "colours": colours, "areClasses": False}

    def inputs_at(self, places: Floats, weight: float = 1.0) -> Floats:
        """(n, inputs) for places (n, dimension), or for directions: weight 0."""
        return self.problem.inputs(self.problem.flat.embed(places, weight), weight)

    def cut(self, origin: Floats, directions: Floats, box: Box, names: Sequence[str]) -> Slice:
        """The part of the domain at the places origin + u·directions, for u in the `box`."""
        flat = self.problem.flat
        A = np.vstack([0.0 - directions.T, directions.T, 0.0 - flat.walls[:, :-1] @ directions.T])
        slack = flat.walls[:, :-1] @ origin + flat.walls[:, -1]
        b = np.concatenate([origin - flat.lower, flat.upper - origin, slack])
        matters = A.any(axis=1) & (np.maximum(A * box.lower, A * box.upper).sum(axis=1) > b)
        within = box & Polyhedron(A[matters], b[matters]) if matters.any() else box
        start, spans = self.inputs_at(origin[None])[0], self.inputs_at(directions, 0.0)
        return Slice(start, spans, within, names=names)

    def part(self, box: Box) -> Slice:
        """The part of a domain of few dimensions within a box of places."""
        return self.cut(np.zeros(self.dimension), np.eye(self.dimension), box, self.axis_names)

    def some_rows(self, most: int) -> Integers:
        """At most so many rows of the data, at random but in order."""
        return np.sort(np.random.default_rng(0).permutation(len(self.X))[:most])

    def random_places(self, count: int) -> Floats:
        """Places in the window. Those outside the domain are drawn in towards its middle."""
        window, walls, rng = self.window, self.problem.flat.walls, np.random.default_rng(0)
        steps = rng.uniform(window.lower, window.upper, (count, self.dimension)) - self.middle
        reach = -(steps @ walls[:, :-1].T) / (walls[:, :-1] @ self.middle + walls[:, -1])
        outside = reach.max(axis=1, initial=0.0, keepdims=True)
        shrink = np.where(outside > 1, outside / rng.uniform(0.5, 1, outside.shape), 1.0)
        return np.asarray(self.middle + steps / shrink)
