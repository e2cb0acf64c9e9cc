"""The books of one search: which cells are left, who has them, and what has been found.

Tasks sort in search order. A worker's records are filed under the task at which it stood when it
began to make them, and are due once no unfinished task comes before that.
"""

from __future__ import annotations

import heapq
from collections.abc import Hashable, Iterable
from itertools import chain
from typing import NamedTuple

from conefold.search.records import Batch
from conefold.search.walker import Task


class Stretch(NamedTuple):
    """What a worker found, going on from `start` without a gap."""

    start: Task
    n_regions: int
    n_leaves: int
    n_close_calls: int
    batch: Batch


class Bookmark(NamedTuple):
    """A place to resume from: the cells still to be searched, and the regions outside them."""

    tasks: tuple[Task, ...] = ((),)
    n_regions: int = 0


class Round(NamedTuple):
    """Records that have come due, and where the search stands once they are dealt with."""

    batches: list[Batch]
    bookmark: Bookmark


class Ledger:
    """With a `window`, workers are to pause while that many records have not been released.

    Unless they are wanted `in_order`, records are due at once, and keep the order of their entry.
    """

    def __init__(self, start: Bookmark, window: int | None = None, in_order: bool = True) -> None:
        self.window, self.in_order = window, in_order
        self.waiting = sorted(start.tasks)  # a heap
        self.lent: dict[Hashable, list[Task]] = {}  # to each worker, in search order
        self.n_regions, self.n_leaves, self.n_records, self.n_bytes = start.n_regions, 0, 0, 0
        self.n_close_calls = 0
        self._held: list[tuple[Task, int, Stretch]] = []  # a heap, by start and then by entry
        self._n_held = 0

    @property
    def unfinished(self) -> list[Task]:
        """The cells that the stretches handed in so far leave to be searched."""
        return sorted(chain(self.waiting, *self.lent.values()))

    @property
    def is_finished(self) -> bool:
        return not (self.waiting or self.lent)

    @property
    def front(self) -> Task | None:
        """The earliest unfinished task."""
        return min([*self.waiting[:1], *(tasks[0] for tasks in self.lent.values())], default=None)

    @property
    def is_pressing(self) -> bool:
        """Whether a release should not be put off."""
        if self.is_finished or not self.in_order:
            return self.is_finished or bool(self._held)
        return self.window is not None and 2 * self._n_held > self.window and self._has_due()

    def has_room(self, task: Task) -> bool:
        """Whether to work on a task now. The front must go on, or nothing would come due."""
        if self.window is None or self._n_held <= self.window:
            return True
        return task == self.front and not self._has_due()

    def take(self, most: int) -> list[Task]:
        """Remove the earliest tasks that wait."""
        return [heapq.heappop(self.waiting) for _ in range(min(most, len(self.waiting)))]

    def put(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            heapq.heappush(self.waiting, task)

    def enter(self, stretch: Stretch) -> None:
        self.n_regions += stretch.n_regions
        self.n_leaves += stretch.n_leaves
        self.n_close_calls += stretch.n_close_calls
        if n_records := len(stretch.batch.table):
            start = stretch.start if self.in_order else ()
            heapq.heappush(self._held, (start, self.n_records, stretch))
            self.n_records, self._n_held = self.n_records + n_records, self._n_held + n_records
            self.n_bytes += sum(array.nbytes for array in stretch.batch)

    def take_back(self, worker: Hashable, stretches: list[Stretch], left: list[Task]) -> None:
        """Settle up with a worker that has returned all that it was lent."""
        del self.lent[worker]
        self.put(left)
        for stretch in stretches:
            self.enter(stretch)

    def release(self, regardless: bool = False) -> Round:
        """The records that are due, or `regardless` of the gaps between them, all.

        In order, the bookmark is the front and all after it, whatever has been done there.
        """
        in_order = self.in_order and not regardless
        front, batches = self.front if in_order else None, []
        while self._held and (front is None or self._held[0][0] < front):
            batches.append(heapq.heappop(self._held)[-1].batch)
        self._n_held -= sum(len(batch.table) for batch in batches)
        tasks = self.unfinished if front is None else _onward(front)
        n_regions = self.n_regions - sum(stretch.n_regions for *_, stretch in self._held)
        return Round(batches, Bookmark(tuple(tasks), n_regions))

    def _has_due(self) -> bool:
        front = self.front if self.in_order else None
        return bool(self._held) and (front is None or self._held[0][0] < front)


def _onward(task: Task) -> list[Task]:
    """The task, and those that cover all cells after it."""
    return [task, *((*task[:fork], 1) for fork in reversed(range(len(task))) if not task[fork])]
