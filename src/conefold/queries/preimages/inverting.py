"""The question of which inputs give certain outputs."""

from dataclasses import replace

import numpy as np

from conefold.network.sources import Source, as_network
from conefold.queries.conditions.outputs import (
    Outputs,
    as_conditions,
    made_disjoint,
    winning,
    with_conditions,
)
from conefold.queries.conditions.targets import Target
from conefold.queries.convex.faces import Faces
from conefold.queries.preimages.covering import largest_parts
from conefold.queries.preimages.result import Preimage
from conefold.queries.problem import Problem, pose
from conefold.queries.running import CellChoice, Options, Run
from conefold.search.cluster import Cluster
from conefold.search.records import Batch, Goal
from conefold.sets import Domain


def preimage(
    net: Source,
    outputs: Outputs,
    domain: Domain | None = None,
    *,
    logits: bool = False,
    workers: int | None = None,
    timeout: float | None = None,
    progress: bool | None = None,
    cell: CellChoice = "auto",
    exact: bool = False,
    client: Cluster | None = None,
) -> Preimage:
    """All inputs in the domain whose outputs lie in a set.

    `outputs` is a `Box`, a `Polyhedron`, `cf.wins(k)`, or a list of these for their union. Sets are
    closed and may be thin: `Box(y, y)` is a point. They are sets of the model's real outputs, head
    included, unless `logits` is true. The other arguments are as in `regions`.

    >>> from conefold import Box, Layer, Network
    >>> diamond = Network([Layer([[1, 0], [0, 1]], slope=-1), Layer([[1, 1]], slope=1)])
    >>> round(preimage(diamond, Box(0, 1), Box(-2, 2)).share(), 9)
    0.125
    >>> preimage(diamond, Box(1, 1), Box(-2, 2))
    Preimage(4 parts of dimension 1 in 2 dimensions)
    """
    options = Options(workers, timeout, progress, cell, client)
    problem = pose_preimage(net, outputs, domain, logits, exact)
    run = Run(problem, Goal.CONDITIONS, options)
    parts = _folds_last(largest_parts(run.faces(), united=True))
    found = Preimage(parts, Target(problem), run.unfinished)
    run.require_complete(found)
    return found


def class_preimages(
    net: Source,
    domain: Domain | None = None,
    *,
    workers: int | None = None,
    timeout: float | None = None,
    progress: bool | None = None,
    cell: CellChoice = "auto",
    exact: bool = False,
    client: Cluster | None = None,
) -> list[Preimage]:
    """The preimage of `cf.wins(k)` for each class k, all from one search.

    >>> from conefold import Box, Network
    >>> hinge = Network.from_arrays([[[1.0, 0.0]], [[2.0]]], [[0.0], [-1.0]])
    >>> [round(found.share(), 9) for found in class_preimages(hinge, Box(-1, 1))]
    [0.75, 0.25]
    """
    options = Options(workers, timeout, progress, cell, client)
    plain = pose(as_network(net), domain, exact=exact)
    conditions = [winning(plain.network, k) for k in range(plain.network.n_classes)]
    run = Run(with_conditions(plain, conditions), Goal.CONDITIONS, options, prunes=False)
    faces = _folds_last(largest_parts(run.faces(), united=False))
    winners = faces.batch.table["winner"]
    found = [
        Preimage(
            faces.take(np.flatnonzero(winners == k)),
            Target(with_conditions(plain, [condition])),
            run.unfinished,
        )
        for k, condition in enumerate(conditions)
    ]
    run.require_complete(found)
    return found


def pose_preimage(
    net: Source, outputs: Outputs, domain: Domain | None, logits: bool, exact: bool
) -> Problem:
    network = as_network(net)
    conditions = made_disjoint(as_conditions(network, outputs, logits))
    return with_conditions(pose(network, domain, exact=exact), conditions)


def part_off_folds(faces: Faces) -> tuple[Faces, Faces]:
    """The parts that lie on no fold, and those that do."""
    on_fold = faces.batch.zeros.any(axis=1)
    folded = faces.take(np.flatnonzero(on_fold))
    return faces.take(np.flatnonzero(~on_fold)) if len(folded) else faces, folded


def _folds_last(faces: Faces) -> Faces:
    """This is the order in which a stream can settle them."""
    plain, folded = part_off_folds(faces)
    return replace(faces, batch=Batch.join([plain.batch, folded.batch])) if len(folded) else faces
