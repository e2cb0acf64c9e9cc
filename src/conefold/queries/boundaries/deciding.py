"""The question of where the decision changes, or where an output crosses a level.

Both are a contest between classes: a level set parts the scores (0, output − level). The search
records every facet on which a winner is caught up with. Most are cut by a lead and are recorded
once. A facet on a fold is seen from both sides, and is sorted out here.
"""

import numpy as np

from conefold.arrays import Floats, as_floats, as_index
from conefold.errors import InputError
from conefold.network import Layer, Network
from conefold.network.heads import level_in_logits
from conefold.queries.boundaries.result import Boundary, Question
from conefold.queries.convex.faces import Faces
from conefold.queries.convex.lookup import pair_off
from conefold.queries.problem import Problem, Source, as_network, pose
from conefold.queries.running import CellChoice, Options, Run
from conefold.search.cluster import Cluster
from conefold.search.records import Goal, Seen
from conefold.search.stages import FIRST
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
    exact: bool = False,
    client: Cluster | None = None,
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
    options = Options(workers, timeout, progress, cell, client)
    return search_boundary(*pose_boundary(net, domain, output, level, logits, exact), options)


def pose_boundary(
    net: Source,
    domain: Domain | None,
    output: int | None,
    level: float | None,
    logits: bool,
    exact: bool = False,
) -> tuple[Problem, Question]:
    network = as_network(net)
    question, scores = _ask(network, output, level, logits)
    return pose(network, domain, scores, exact), question


def search_boundary(problem: Problem, question: Question, options: Options) -> Boundary:
    run = Run(problem, question.goal, options)
    faces = run.faces()
    found = Boundary(settle_folds(faces, question, run.complete)[0], question, run.complete)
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


def settle_folds(faces: Faces, question: Question, complete: bool) -> tuple[Faces, Faces]:
    """The pieces, each with the class across it; and the facets whose other side is missing.

    A piece on a fold takes the place of its later side, so a stream can settle it on the way.
    """
    table = faces.batch.table
    rows = np.flatnonzero(table["seen"] != Seen.ONCE)
    partners = pair_off(faces.own_keys(rows))
    near, far, paired = table[rows], table[rows[partners]], partners >= 0
    tied, far_tied = near["seen"] == Seen.FROM_A_TIE, far["seen"] == Seen.FROM_A_TIE
    on_wall = near["face"] < faces.problem.layout.stages.table[FIRST].start

    speaks = np.where(tied == far_tied, np.arange(len(rows)) < partners, far_tied)
    changes = near["winner"] != far["winner"]
    if question.goal == Goal.LEVEL_SET:
        # The rim of a plateau is part of the plateau, but may also be where the decision changes.
        changes = np.where(tied | far_tied, changes & (question.level is None), True)
    # Inside a finished search, only a sliver at the limit of precision leaves a facet unpaired.
    counts_alone = ~tied & np.where(on_wall, question.goal == Goal.LEVEL_SET, complete)
    table["other"][rows[paired]] = far["winner"][paired]
    keep = np.ones(len(table), bool)
    keep[rows] = np.where(paired, speaks & changes, counts_alone)
    places, lonely = np.arange(len(table)), rows[~paired & ~on_wall]
    places[rows[paired]], places[lonely] = np.maximum(rows, rows[partners])[paired], len(table)
    pieces = np.flatnonzero(keep)[np.argsort(places[keep], kind="stable")]
    return faces.take(pieces) if len(rows) else faces, faces.take(lonely)
