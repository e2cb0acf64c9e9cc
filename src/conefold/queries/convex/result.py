"""What `Regions`, `Boundary` and `Preimage` have in common: each is a sequence of faces."""

from __future__ import annotations

from conefold.network import Network
from conefold.queries.convex.faces import Faces
from conefold.queries.problem import Problem
from conefold.sets import Domain


class Result:
    """The convex sets that one question found."""

    def __init__(self, faces: Faces, complete: bool) -> None:
        self._faces, self._problem, self._complete = faces, faces.problem, complete

    @property
    def network(self) -> Network:
        """The network that was searched."""
        return self._problem.network

    @property
    def domain(self) -> Domain:
        """The set that was searched, in whose coordinates all geometry is given."""
        return self._problem.domain

    @property
    def signs_by_tolerance(self) -> int | None:
        """How many signs the search took as zero for being within rounding; None if not known."""
        return self._faces.n_close_calls

    @property
    def complete(self) -> bool:
        """False for a batch, a selection, or what was found before time ran out."""
        return self._complete

    def __len__(self) -> int:
        return len(self._faces)


def faces_of(result: Result) -> Faces:
    return result._faces


def problem_of(result: Result) -> Problem:
    return result._problem
