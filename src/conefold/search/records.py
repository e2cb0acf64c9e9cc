"""What a walker writes down about the cells that it finds."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from conefold.arrays import Booleans, Floats, Integers, Words
from conefold.search.memory import Capacity, buffer, fields, integers

Picks: TypeAlias = slice | Integers

WHOLE = -1  # in place of a facet: the whole cell
UNKNOWN = -1  # in place of a class


class Goal(IntEnum):
    """What gets a record."""

    COUNT = 0  # nothing
    REGIONS = 1  # each region
    CLASS_CELLS = 2  # each region's part in which one class wins
    BORDERS = 3  # each facet of such a part on which another class draws level
    LEVEL_SET = 4  # those, and each part on the whole of which another class draws level


class Request(NamedTuple):
    """The records to make, and what each is to hold besides its pattern."""

    goal: Goal
    vertices: bool = False
    facets: bool = False
    measure: bool = False


# A record is about the `facet` (a unit, or WHOLE) of the part of a region that `winner` wins, with
# the class `other` across it if that is plain to see.
_RECORD = fields("winner other facet n_points n_facets", "measure")
# The `sure_` counts cover the regions that are finished; the rest is dropped if room runs out.
_STATE = fields(
    "goal wants_vertices wants_facets wants_measure n_regions n_found "
    "n_records n_points n_facets sure_records sure_points sure_facets"
)


class Records(NamedTuple):
    """The buffers that a kernel fills."""

    table: Any  # (records,)
    patterns: Words  # (records, words)
    points: Floats  # (points, dimension + 1): vertices end in 1 and rays in 0
    facets: Integers  # the units that are the facets; a record about one facet lists that first
    planes: Floats  # (facets, dimension + 1): their planes, positive inside the cell
    found: Integers  # working space, for a cell's facets
    state: Any


class Batch(NamedTuple):
    """Records that are taken out of the buffers. The fields are those of `Records`."""

    table: Any
    patterns: Words
    points: Floats
    facets: Integers
    planes: Floats

    @staticmethod
    def join(batches: Sequence[Batch]) -> Batch:
        return Batch(*map(np.concatenate, zip(*batches, strict=True)))

    def part(self, rows: Picks, points: Picks, facets: Picks) -> Batch:
        """The records `rows`, given which points and facets are theirs."""
        kept = self.points[points], self.facets[facets], self.planes[facets]
        return Batch(self.table[rows], self.patterns[rows], *kept)

    def split(self, size: int) -> list[Batch]:
        """Batches of `size` records, and last one of the fewer that are left, which may be none."""
        ends = np.arange(size, len(self.table) + 1, size)
        points, facets = (starts_of(self.table[name])[ends] for name in ("n_points", "n_facets"))
        parts = map(np.split, self, (ends, ends, points, facets, facets))
        return [Batch(*arrays) for arrays in zip(*parts, strict=True)]

    def take(self, rows: Integers) -> Batch:
        """The records at the indices `rows`, in that order."""
        points, facets = (_ragged(self.table[name], rows) for name in ("n_points", "n_facets"))
        return self.part(rows, points, facets)


def starts_of(counts: Integers | Booleans) -> Integers:
    """(n + 1,): where each of n consecutive runs of these lengths starts, and the last one ends."""
    return np.append(0, np.cumsum(counts))


def _ragged(counts: Integers, rows: Integers) -> Integers:
    shifts = starts_of(counts)[rows] - starts_of(counts[rows])[:-1]
    return np.repeat(shifts, counts[rows]) + np.arange(counts[rows].sum())


def make_records(request: Request, dimension: int, n_words: int, capacity: Capacity) -> Records:
    n_records = 0 if request.goal == Goal.COUNT else 4096 * capacity.records
    n_rows = 32 * n_records // (dimension + 1)
    n_facets = n_rows if request.facets or request.goal >= Goal.BORDERS else 0
    state = buffer(1, dtype=_STATE)[0]
    state.goal, state.wants_vertices, state.wants_facets, state.wants_measure = request
    return Records(
        buffer(n_records, dtype=_RECORD),
        integers(n_records, n_words),
        buffer(n_rows * request.vertices, dimension + 1),
        integers(n_facets),
        buffer(n_facets, dimension + 1),
        integers(2 * dimension + capacity.depth),
        state,
    )


def drain(records: Records) -> tuple[int, Batch]:
    """Empty the buffers: the number of regions finished since last time, and their records."""
    state = records.state
    sure = map(slice, (state.sure_records, state.sure_points, state.sure_facets))
    batch = Batch.join([Batch(*records[:5]).part(*sure)])  # joining copies
    n_regions, state.n_regions = int(state.n_regions), 0
    state.n_records = state.n_points = state.n_facets = 0
    state.sure_records = state.sure_points = state.sure_facets = 0
    return n_regions, batch
