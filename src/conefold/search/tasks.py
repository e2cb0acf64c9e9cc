"""Threads that share out the tasks of one search, and hand back its records in search order."""

from __future__ import annotations

import heapq
import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain

from conefold.search.entries import working_time
from conefold.search.records import Batch
from conefold.search.walker import Job, Task, Walker

_POLL = 0.05  # seconds between the caller's looks at the clock


@dataclass
class _Output:
    """The records of one task that have not been handed back yet."""

    batches: deque[Batch] = field(default_factory=deque)
    finished: bool = False


class Search:
    """One run of a job. Tasks sort in search order, so the output is the same for any `workers`.

    A worker keeps its task until it is done, and gives parts of it away to those who have none.
    With a `window`, workers pause while that many records wait to be handed back. If the order is
    of no interest, records are handed back as they come.
    """

    def __init__(
        self,
        job: Job,
        workers: int,
        window: int | None = None,
        tasks: Iterable[Task] = ((),),
        in_order: bool = True,
    ) -> None:
        self.n_regions, self.timed_out = 0, False
        self._job, self._workers, self._window = job, workers, window
        self._change = threading.Condition()
        self._in_order, self._waiting = in_order, sorted(tasks)  # a heap
        self._outputs = {task: _Output() for task in self._waiting}
        self._left: dict[Walker, list[Task]] = {}  # to each walker that has a task
        self._n_held, self._stopped = 0, False
        self._error: BaseException | None = None

    @property
    def unfinished(self) -> list[Task]:
        """The cells that the records handed in so far leave to be searched."""
        with self._change:
            return sorted(chain(self._waiting, *self._left.values()))

    def batches(
        self, deadline: float = math.inf, report: Callable[[int, float], None] | None = None
    ) -> Iterator[Batch]:
        """Yield the records, the first time none. `report` hears the regions and share done so far.

        At the `deadline`, in `working_time`, what was found is yielded, gaps and all, and
        `timed_out` is set.
        """
        first = Walker(self._job)
        nothing = first.nothing()
        try:
            for index in range(self._workers):
                walker = None if index else first
                threading.Thread(None, self._work, "conefold-worker", [walker], daemon=True).start()
            yield nothing
            while self._outputs:
                with self._change:
                    self._change.wait_for(self._has_news, min(_POLL, deadline - working_time()))
                    if self._error is not None:
                        raise self._error
                    ready = self._release()
                    self.timed_out = bool(self._outputs) and working_time() >= deadline
                    if self.timed_out:
                        self._stop()
                        ready += [
                            b for _, rest in sorted(self._outputs.items()) for b in rest.batches
                        ]
                        self._outputs = {}
                if report is not None:  # the share is what it would be if all splits were even
                    report(self.n_regions, 1 - sum(0.5 ** len(task) for task in self.unfinished))
                yield from ready
        finally:
            self._stop()

    def _has_news(self) -> bool:
        if self._error is not None or not (self._waiting or self._left):
            return True
        if not self._in_order:
            return self._n_held > 0
        return self._window is not None and 2 * self._n_held > self._window and self._can_release()

    def _can_release(self) -> bool:
        earliest = self._outputs[min(self._outputs)]
        return earliest.finished or bool(earliest.batches)

    def _release(self) -> list[Batch]:
        """The records that no unfinished task comes before."""
        ready: list[Batch] = []
        for task, output in sorted(self._outputs.items()):
            ready += output.batches
            output.batches.clear()
            if output.finished:
                del self._outputs[task]
            elif self._in_order:
                break
        self._n_held -= sum(len(batch.table) for batch in ready)
        self._change.notify_all()
        return ready

    def _stop(self) -> None:
        with self._change:
            self._stopped = True
            for walker in self._left:
                walker.stop()
            self._change.notify_all()

    def _work(self, walker: Walker | None) -> None:
        try:
            while self._await_task():
                walker = walker or Walker(self._job)
                task = self._take_task(walker)
                while task is not None and self._hand_in(task, walker, *walker.advance()):
                    pass
        except BaseException as error:  # raised again in the caller's thread
            with self._change:
                self._error = self._error or error
                self._change.notify_all()

    def _await_task(self) -> bool:
        with self._change:
            self._change.wait_for(lambda: self._stopped or self._waiting)
            return not self._stopped

    def _take_task(self, walker: Walker) -> Task | None:
        """Start the walker on the earliest task, unless another worker was quicker."""
        with self._change:
            if self._stopped or not self._waiting:
                return None
            task = heapq.heappop(self._waiting)
            walker.start(task)
            self._left[walker] = [task]
            return task

    def _hand_in(self, task: Task, walker: Walker, n_regions: int, batch: Batch) -> bool:
        """Take in a stretch's results, and say whether the walker is to go on with its task."""
        with self._change:
            if self._stopped:
                return False
            output = self._outputs[task]
            self.n_regions += n_regions
            if len(batch.table):
                output.batches.append(batch)
                self._n_held += len(batch.table)
            if walker.done:
                output.finished = True
                del self._left[walker]
            else:
                self._share_out(walker)
            if walker.done or self._window is not None or not self._in_order:
                self._change.notify_all()
            self._change.wait_for(lambda: self._stopped or walker.done or self._has_room(task))
            return not (self._stopped or walker.done)

    def _share_out(self, walker: Walker) -> None:
        n_wanting = self._workers - len(self._left) - len(self._waiting)
        # Within a window, others must work just ahead of this walker, so it gives up all it can.
        streaming = self._window is not None and self._workers > 1
        for task in walker.give_away(None if streaming else max(n_wanting, 0)):
            heapq.heappush(self._waiting, task)
            self._outputs[task] = _Output()
            self._change.notify_all()
        self._left[walker] = walker.tasks_left()

    def _has_room(self, task: Task) -> bool:
        if self._window is None or self._n_held <= self._window:
            return True
        return task == min(self._outputs) and not self._outputs[task].batches
