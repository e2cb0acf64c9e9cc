"""Polytopes that share a list of facets."""

from dataclasses import dataclass, field
from typing import NamedTuple

from conefold.arrays import Floats


class Facet(NamedTuple):
    """The half-space normal·x ≤ offset. No row that it decides lies within `clearance` of it."""

    normal: Floats  # of length 1, so that a violation is a distance
    offset: float
    clearance: float


class Part(NamedTuple):
    """A polytope that holds `n_rows` rows of the class `label`, and no row of another."""

    label: int
    facets: tuple[int, ...]
    n_rows: int


@dataclass
class Cover:
    """The polytopes that have been found so far."""

    facets: list[Facet] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)

    def add_facet(self, facet: Facet) -> int:
        """Add `facet`, and return its index."""
        self.facets.append(facet)
        return len(self.facets) - 1

    @property
    def least_units(self) -> int:
        """Their network is no smaller: a polytope has two units to score, and two to compete."""
        return len(self.facets) + 4 * len(self.parts)
