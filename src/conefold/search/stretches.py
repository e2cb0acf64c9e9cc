"""Kernels run in short stretches, so that Python can deal with time limits, Ctrl-C and buffers."""

import time

from conefold.search.memory import Capacity, OutOfCells, OutOfDepth, OutOfRecords

STRETCH = 0.01  # seconds in the kernel between two returns to Python
_LACKING: dict[type, str] = {OutOfDepth: "depth", OutOfCells: "cells", OutOfRecords: "records"}
SHORTAGES = (OutOfDepth, OutOfCells, OutOfRecords)


def steps_to_take(steps: int, started: float) -> int:
    """How many fill a stretch, if `steps` have taken since `started` on `time.perf_counter`."""
    ratio = STRETCH / (time.perf_counter() - started + 1e-6)
    return int(min(max(steps * min(ratio, 16), 1), 1 << 18))


def enlarged(capacity: Capacity, shortage: Exception) -> Capacity:
    """With twice as much of what a kernel has run out of."""
    return capacity.doubled(_LACKING[type(shortage)])
