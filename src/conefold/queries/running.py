"""Running a search as its caller asked: workers, time limit and progress."""

from __future__ import annotations

import numbers
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from conefold.errors import Incomplete, InputError
from conefold.queries.problem import Problem
from conefold.queries.progress import progress_bar
from conefold.search.records import Batch, Goal, Request
from conefold.search.tasks import Search

CellChoice = Literal["auto", "vertices", "simplex"]

MOST_WORKERS = 1024
_EAGER = 3  # up to this many dimensions, vertices cost so little that the search keeps them


@dataclass(frozen=True)
class Options:
    """The keywords that every search takes. The clock starts when they are given."""

    workers: int | None
    timeout: float | None
    progress: bool | None
    cell: CellChoice
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if self.workers is not None:
            check_count("workers", self.workers, MOST_WORKERS)
        timeout: object = self.timeout
        if timeout is not None and not (isinstance(timeout, numbers.Real) and float(timeout) >= 0):
            raise InputError(f"timeout is {timeout!r}; give it in seconds, as 0 or more")
        if self.cell not in ("auto", "vertices", "simplex"):
            raise InputError(f"cell is {self.cell!r}; choose 'auto', 'vertices' or 'simplex'")


def check_count(name: str, value: object, most: int) -> None:
    if not (isinstance(value, numbers.Integral) and 1 <= int(value) <= most):
        raise InputError(f"{name} is {value!r}; it must be a whole number from 1 to {most:,}")


class Run:
    """One search of a problem. Iterating gives its records in search order."""

    def __init__(self, problem: Problem, goal: Goal, options: Options, window: int | None = None):
        cell = None if options.cell == "auto" else options.cell
        self.has_vertices = (
            goal != Goal.COUNT and cell != "simplex" and problem.chart.dimension <= _EAGER
        )
        job = problem.job(Request(goal, vertices=self.has_vertices), cell)
        self._search = Search(job, int(options.workers or _count_cores()), window)
        self._options = options

    def __iter__(self) -> Iterator[Batch]:
        timeout = float("inf") if self._options.timeout is None else self._options.timeout
        with progress_bar(self._options.progress) as report:
            yield from self._search.batches(self._options.started + timeout, report)

    @property
    def n_regions(self) -> int:
        return self._search.n_regions

    @property
    def complete(self) -> bool:
        return not self._search.timed_out

    def require_complete(self, partial: Any) -> None:
        """Raise `Incomplete`, holding `partial`, if time ran out."""
        if not self.complete:
            raise Incomplete(
                f"the time limit of {self._options.timeout:g} s ran out after {self.n_regions:,} "
                "regions, and there are more; allow more time, or search a smaller domain",
                partial,
            )


def _count_cores() -> int:
    if hasattr(os, "sched_getaffinity"):  # the cores that this process may use, where it is told
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
