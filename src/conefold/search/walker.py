"""One worker's buffers, and the Python side of its walk."""

from __future__ import annotations

import time
from dataclasses import dataclass

import numpy as np

from conefold.arrays import Words
from conefold.errors import ConefoldError, InputError
from conefold.search import walk
from conefold.search.bundles import Bundle
from conefold.search.cells import KINDS, CellKind
from conefold.search.chart import Chart
from conefold.search.entries import machine_code
from conefold.search.maps import make_maps
from conefold.search.memory import (
    Capacity,
    OutOfCells,
    OutOfDepth,
    OutOfRecords,
    Stalled,
    TooThin,
    buffer,
    integers,
)
from conefold.search.records import Batch, Request, drain, make_records
from conefold.search.stages import Layout

Task = tuple[int, ...]
"""The choices, 0 for off and 1 for on, that lead from the domain to the cell to be searched."""

_STRETCH = 0.01  # seconds in the kernel between two returns to Python
_SHORTAGES = {OutOfDepth: "depth", OutOfCells: "cells", OutOfRecords: "records"}


@dataclass(frozen=True, eq=False)
class Job:
    """All that a worker needs to know, besides its task.

    With `guides` (n, words), one worker visits the regions of just those patterns, which is
    quickest if they are in search order.
    """

    chart: Chart
    layout: Layout
    kind: CellKind
    request: Request
    guides: Words | None = None


class Walker:
    """Works through one task at a time, in short stretches."""

    def __init__(self, job: Job) -> None:
        self._job, self.done = job, True
        self._guides = integers(0, 0) if job.guides is None else np.array(job.guides, order="C")
        self._state = buffer(1, dtype=walk.TRAIL)[0]
        self._state.last_cutting, self._state.steps = job.layout.last_cutting, 16
        self._allocate(Capacity())
        self._walk = machine_code(walk.advance, *self._bundles)

    def start(self, task: Task) -> None:
        """Take up the search of a task's cell."""
        while len(task) >= self._capacity.depth:
            self._allocate(self._capacity._replace(depth=2 * self._capacity.depth))
        self._repeat(task)
        self._state.n_fixed, self.done = len(task), False

    def advance(self) -> tuple[int, Batch]:
        """Walk one stretch: the number of regions that it finished, and their records."""
        started = time.perf_counter()
        try:
            self.done = self._walk(*(bundle.address for bundle in self._bundles))
        except (OutOfDepth, OutOfCells, OutOfRecords) as shortage:
            return self._grow(_SHORTAGES[type(shortage)])
        except TooThin:
            raise InputError(
                "the domain is thinner than float64 can resolve at its distance from 0; "
                "widen it, or make it flat with an exact equation"
            ) from None
        except Stalled:
            raise ConefoldError(
                "the simplex method could not settle a sign in float64; "
                'try cell="vertices", or a domain with bounds'
            ) from None
        found = drain(self._records)
        if not self.done:
            ratio = _STRETCH / (time.perf_counter() - started + 1e-6)
            self._state.steps = int(np.clip(self._state.steps * min(ratio, 16), 1, 1 << 18))
        return found

    def nothing(self) -> Batch:
        """A batch of no records, with the shapes that the walker's batches have."""
        return drain(self._records)[1]

    def give_away(self, most: int | None) -> list[Task]:
        """Hand over up to `most` of the cells that still wait, the largest first."""
        path = self._path()
        forks = self._forks(path)[:most]
        if forks:
            self._state.n_fixed = forks[-1] + 1
        return [(*path[:fork], 1) for fork in forks]

    def share_left(self) -> float:
        """The share of the search tree that the walker has before it, if all splits were even."""
        path = self._path()
        return (
            0.0 if self.done else sum(0.5 ** (n + 1) for n in [len(path) - 1, *self._forks(path)])
        )

    def stop(self) -> None:
        """Make a long stretch end early, from another thread. The walker is then of no more use."""
        self._maps.state.stop = True

    def _path(self) -> Task:
        return tuple(self._trail.sides[: max(self._state.n_choices, self._state.n_given)].tolist())

    def _forks(self, path: Task) -> list[int]:
        return [choice for choice in range(self._state.n_fixed, len(path)) if not path[choice]]

    def _repeat(self, path: Task) -> None:
        self._trail.sides[: len(path)] = path
        self._state.stage, self._state.n_choices, self._state.n_given = walk.NOT_BEGUN, 0, len(path)

    def _grow(self, lacking: str) -> tuple[int, Batch]:
        """Double a capacity. Walking the same choices again is simpler than moving the contents."""
        found, path = drain(self._records), self._path()
        self._allocate(self._capacity._replace(**{lacking: 2 * getattr(self._capacity, lacking)}))
        self._repeat(path)
        return found

    def _allocate(self, capacity: Capacity) -> None:
        chart, layout = self._job.chart, self._job.layout
        first_word, stop_word = layout.pattern_words
        last = layout.stages.table[-1]
        self._capacity, self._maps = capacity, make_maps(chart, layout, capacity)
        cell = KINDS[self._job.kind].make_cell(chart, int(last.stop_word), capacity)
        self._records = make_records(
            self._job.request, chart.dimension, stop_word - first_word, capacity
        )
        choices, contenders = integers(2, capacity.depth), integers(last.stop - last.start)
        self._trail = walk.Trail(self._state, choices[0], choices[1], contenders, self._guides)
        self._bundles = [*map(Bundle, (cell, self._maps, self._trail, self._records))]
