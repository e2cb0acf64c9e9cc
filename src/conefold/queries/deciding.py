"""The question of where the decision changes, or where an output crosses a level.

Both are a contest between classes: a level set parts the scores (0, output − level). The search
records every facet on which a winner is caught up with. Most are cut by a lead and are recorded
once. A facet on a fold is seen from both sides, and is sorted out here.
"""

import numpy as np

from conefold.arrays import Floats, Integers, as_floats, as_index
from conefold.errors import InputError
from conefold.network import Layer, Network
from conefold.network.heads import level_in_logits
from conefold.queries.boundaries import Boundary, Question
from conefold.queries.lookup import first_occurrences, precedes
from conefold.queries.problem import Problem, Source, as_network, pose
from conefold.queries.running import CellChoice, Options, Run
from conefold.queries.stepping import cross
from conefold.search.records import UNKNOWN, WHOLE, Batch, Goal, starts_of
from conefold.sets import Domain


def boundary(
    net: Source,
    domain: Domain | None = None,
    output: int | None = None,
    level: float | None = None,
    *,
    logits: bool = False,
    workers: int | None = None,
    timeout: float | None = None,
    progress: bool | None = None,
    cell: CellChoice = "auto",
) -> Boundary:
    """Where the network's decision changes; or, given `output` or `level`, where they are equal.

    `level` is a value of the model's real output, head included, unless `logits` is true; without
    it the level is logit 0. A network of one output needs no `output`, and its decision boundary
    is the level set of logit 0. The other arguments are as in `regions`.

    >>> from conefold import Box, Layer, Network
    >>> diamond = Network([Layer([[1, 0], [0, 1]], slope=-1), Layer([[1, 1]], slope=1)])
    >>> found = boundary(diamond, Box([-2, -2], [2, 2]), level=1)
    >>> len(found), round(found.measure() ** 2, 9)
    (4, 32.0)
    """
    options = Options(workers, timeout, progress, cell)
    network = as_network(net)
    question, scores = _ask(network, output, level, logits)
    return search_boundary(pose(network, domain, scores), question, options)


def search_boundary(problem: Problem, question: Question, options: Options) -> Boundary:
    run = Run(problem, question.goal, options)
    batch = Batch.join(list(run))
    batch = batch.take(_settle_folds(problem, question, batch))
    found = Boundary(problem, question, batch, run.has_vertices, run.complete)
    run.require_complete(found)
    return found


def _ask(
    network: Network, output: int | None, level: float | None, logits: bool
) -> tuple[Question, Layer]:
    """The question in full, and the layer of scores whose largest wins."""
    size, sign = network.n_outputs, 1.0 if network.decision == "max" else -1.0
    if output is None and level is None:
        if size == 1:
            return Question(Goal.LEVEL_SET, reversed=sign < 0), _against_zero(np.array([sign]), 0.0)
        return Question(Goal.BORDERS), Layer(sign * np.eye(size), slope=1.0)

    if output is None and size > 1:
        raise InputError(
            f"the network has {size} outputs, so a level needs one of them; "
            f"give output (--output), from 0 to {size - 1}"
        )
    output = as_index(0 if output is None else output, size, "output")
    value = as_floats(0.0 if level is None else level, "level")
    if value.ndim:
        raise InputError(f"level has shape {value.shape}; give one number")
    logits = logits or level is None
    mix, threshold = level_in_logits(None if logits else network.head, size, output, float(value))
    return Question(Goal.LEVEL_SET, output, float(value), logits), _against_zero(mix, threshold)


def _against_zero(mix: Floats, threshold: float) -> Layer:
    return Layer([np.zeros_like(mix), mix], [0.0, -threshold], slope=1.0)


def _settle_folds(problem: Problem, question: Question, batch: Batch) -> Integers:
    """Fill in each record's class across its facet, and return the rows that are pieces."""
    table, layout = batch.table, problem.layout
    whole, open_ended = table["facet"] == WHOLE, table["other"] == UNKNOWN
    on_wall = ~whole & (layout.columns[table["facet"]] < 0)
    rows = np.flatnonzero(open_ended & ~whole & ~on_wall)
    planes = batch.planes[starts_of(table["n_facets"])[rows]]
    far = cross(problem, batch.patterns[rows], table["winner"][rows], table["facet"][rows], planes)

    table["other"][rows], table["other"][whole] = far.winners, table["winner"][whole]
    changes = far.winners != table["winner"][rows]
    keep = ~on_wall
    if question.goal == Goal.LEVEL_SET:
        table["other"][on_wall], keep = 1 - table["winner"][on_wall], np.ones_like(keep)
        # The rim of a plateau is part of the plateau, but may also be where the decision changes.
        changes = np.where(far.tied, changes & (question.level is None), far.level)
    keep[rows] = changes
    if not len(rows):
        return np.flatnonzero(keep)

    near_side = np.column_stack([batch.patterns, table["winner"]])
    far_side = np.column_stack([batch.patterns, table["other"]])
    far_side[rows, :-1] = layout.pack(far.patterns)
    far_side[on_wall, -1] = -1 - table["facet"][on_wall]
    # Two convex cells share one facet at most, so the pair of them names it.
    in_order = precedes(near_side, far_side)[:, None]
    names = np.where(in_order, np.hstack([near_side, far_side]), np.hstack([far_side, near_side]))
    kept = np.flatnonzero(keep)
    return kept[first_occurrences(names[kept])]
