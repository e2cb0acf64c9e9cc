"""What a worker in another process does: walk for a while, and report what is left."""

from __future__ import annotations

import functools
import io
import math
import pickle
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.core import registry

import conefold
from conefold.errors import ConefoldError
from conefold.search import entries
from conefold.search.ledger import Stretch
from conefold.search.memory import buffer
from conefold.search.records import Batch
from conefold.search.walker import Job, Task, Walker


@dataclass(frozen=True)
class Report:
    """The stretches and the tasks that are `left` make up the tasks that the stint was given."""

    stretches: list[Stretch]
    left: list[Task]


class Workshop:
    """A job as it travels, and on each worker the walkers that are kept for it."""

    def __init__(self, made_by: str, packed: bytes) -> None:
        self._made_by, self._packed = made_by, packed
        self._idle: list[Walker] = []

    @classmethod
    def of(cls, job: Job) -> Workshop:
        _AligningPickler(stream := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(job)
        return cls(arithmetic(), stream.getvalue())

    def __reduce__(self) -> tuple[Any, ...]:
        return Workshop, (self._made_by, self._packed)

    @functools.cached_property
    def _job(self) -> Job:
        if self._made_by != arithmetic():
            raise ConefoldError(
                f"a worker has {arithmetic()}, but this process has {self._made_by}, and the two "
                "could cut a cell differently; give all machines the same release and kind of "
                "processor"
            )
        job: Job = pickle.loads(self._packed)
        return job

    def walk(self, tasks: list[Task], seconds: float, most_records: int) -> Report:
        """Search the tasks in turn, until the time is up or there are that many records.

        Walking back to a deep cell can take longer than that. The stint then goes on, or the same
        task would be sent out for ever, and gains new ground for as long again.
        """
        try:
            walker = self._idle.pop()
        except IndexError:
            walker = Walker(self._job)
        started = arrived = time.monotonic()
        deadline, n_records = math.inf, 0
        stretches, left, has_ended = list[Stretch](), list[Task](), False
        for task in tasks:
            if has_ended:
                left.append(task)
                continue
            walker.start(task)
            n_leaves, found = walker.n_leaves, []
            while not (walker.done or has_ended):
                found.append(walker.advance())
                n_records += len(found[-1][1].table)
                now = time.monotonic()
                if deadline == math.inf and (walker.done or walker.tasks_left() != [task]):
                    deadline = started + max(seconds, 2 * (arrived - started))
                has_ended, arrived = now >= deadline or n_records >= most_records, now
            counts, batches = zip(*found, strict=True)
            n_leaves = walker.n_leaves - n_leaves
            stretches.append(
                Stretch(task, sum(counts), n_leaves, walker.take_close_calls(), Batch.join(batches))
            )
            left += [] if walker.done else walker.tasks_left()
        self._idle.append(walker)
        return Report(stretches, left)


def release() -> str:
    """A name for the code that makes the choices and lays out the records."""
    return f"conefold {conefold.__version__} (kernels {entries.fingerprint()[:12]})"


@functools.cache
def arithmetic() -> str:
    """All that a task's cell depends on, besides the job.

    The kernels keep to IEEE 754, and leave the compiler one choice: to fuse a product with a sum.
    """
    triple, _, features = registry.cpu_target.target_context.codegen().magic_tuple()
    fuses = "+fma" in features.split(",") or not triple.startswith(("x86", "i686"))
    return f"{release()} {'with' if fuses else 'without'} fused multiply-add"


class _AligningPickler(pickle.Pickler):
    """Arrays are to arrive on cache lines, as they were made."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is not np.ndarray or value.dtype.hasobject:
            return NotImplemented
        return _aligned, (value.tobytes(), value.dtype, value.shape)


def _aligned(contents: bytes, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Any:
    array = buffer(*shape, dtype=dtype)
    array[...] = np.frombuffer(contents, dtype).reshape(shape)
    return array
