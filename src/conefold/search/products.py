"""The product of a stage's weights with the planes that feed it."""

from typing import NamedTuple

from conefold.arrays import Floats, Integers
from conefold.search.kernels import inline, kernel
from conefold.search.lanes import load16, multiply_add, store, times, zeros16
from conefold.search.memory import buffer, integers, round_up
from conefold.search.stages import PANEL, Stages

SPARE_ROWS = 3  # products are done several rows at a time, and may run on by this many


class Feed(NamedTuple):
    """What one stage passes to the next. Units are counted from their stage's start."""

    rows: Floats  # (rows and spare rows, units): the planes after the bend
    live: Integers  # the units whose planes are not zero


def make_feed(stages: Stages, n_rows: int) -> Feed:
    widest = round_up(int((stages.table["stop"] - stages.table["start"]).max()), 64)
    return Feed(buffer(n_rows + SPARE_ROWS, widest + 8), integers(widest))


def make_planes(stages: Stages, n_rows: int) -> Floats:
    """(rows and spare rows, units and 8 spare). The odd width spreads rows over the cache."""
    return buffer(n_rows + SPARE_ROWS, len(stages.bias) + 8)


@inline
def multiply(
    stages: Stages, stage: int, feed: Feed, n_live: int, n_rows: int, planes: Floats
) -> None:
    """Set the stage's part of the first `n_rows` of `planes` to feed · weights."""
    if stages.table[stage].sparse:
        _multiply_sparse(stages, stage, feed, n_live, n_rows, planes)
        return
    row = 0
    while row < n_rows:
        if n_rows - row == 4 or n_rows - row > 6:
            _multiply_rows(stages, stage, feed, n_live, row, planes, True)
            row += 4
        else:
            _multiply_rows(stages, stage, feed, n_live, row, planes, False)
            row += 3


@inline
def _multiply_rows(
    stages: Stages, stage: int, feed: Feed, n_live: int, row: int, planes: Floats, four: bool
) -> None:
    """Three or four rows, a panel at a time, all in registers."""
    entry, before = stages.table[stage], stages.table[stage - 1]
    for offset in range(0, entry.stop - entry.start, PANEL):
        panel, unit = entry.weights + offset * (before.stop - before.start), entry.start + offset
        first = second = third = fourth = zeros16()
        for index in range(n_live):
            source = feed.live[index]
            weights = load16(stages.weights, panel + PANEL * source)
            first = multiply_add(feed.rows[row, source], weights, first)
            second = multiply_add(feed.rows[row + 1, source], weights, second)
            third = multiply_add(feed.rows[row + 2, source], weights, third)
            if four:
                fourth = multiply_add(feed.rows[row + 3, source], weights, fourth)
        store(planes, (row, unit), first)
        store(planes, (row + 1, unit), second)
        store(planes, (row + 2, unit), third)
        if four:
            store(planes, (row + 3, unit), fourth)


@kernel
def _multiply_sparse(
    stages: Stages, stage: int, feed: Feed, n_live: int, n_rows: int, planes: Floats
) -> None:
    entry, before = stages.table[stage], stages.table[stage - 1]
    for row in range(n_rows):
        for unit in range(entry.start, entry.stop, PANEL):
            store(planes, (row, unit), zeros16())
        for index in range(n_live):
            source, value = before.start + feed.live[index], feed.rows[row, feed.live[index]]
            if value != 0:
                for at in range(stages.pointers[source], stages.pointers[source + 1]):
                    planes[row, stages.targets[at]] += value * stages.weights[at]


@inline
def spread(stages: Stages, stage: int, source: int, value: float, planes: Floats, row: int) -> None:
    """Set the stage's part of one row to what `value` at the unit `source` alone would give."""
    entry, before = stages.table[stage], stages.table[stage - 1]
    at = entry.weights + PANEL * (source - before.start)
    for unit in range(entry.start, entry.stop, PANEL):
        weights = zeros16() if entry.sparse else load16(stages.weights, at)
        store(planes, (row, unit), times(weights, value))
        at += PANEL * (before.stop - before.start)
    for at in range(stages.pointers[source], stages.pointers[source + 1]):
        planes[row, stages.targets[at]] = value * stages.weights[at]
