"""The question of whether any input in a domain gives an unsafe output."""

from __future__ import annotations

import os
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from conefold.arrays import Floats, read_only
from conefold.errors import InputError
from conefold.network import Network
from conefold.queries import climbing
from conefold.queries.outputs import Outputs, as_conditions, with_conditions
from conefold.queries.problem import Problem, Source, as_network, pose
from conefold.queries.region import Convex
from conefold.queries.running import CellChoice, Options, Run
from conefold.queries.specifications import problems_of
from conefold.queries.targets import Target
from conefold.search.records import Goal
from conefold.sets import Domain, Polyhedron
from conefold.sets.flat import EmptyDomain, flatten

if TYPE_CHECKING:
    from conefold.formats.vnnlib import Specification

_PATIENCE = 64  # unsafe parts to look through for a witness that rounding cannot spoil


@dataclass(frozen=True, eq=False)
class Verdict:
    """The status is "sat" if some input is unsafe, "unsat" if none is, or else "timeout".

    With "sat", `witness` (inputs,) is such an input of the network. Otherwise it is None.
    """

    status: Literal["sat", "unsat", "timeout"]
    witness: Floats | None = None

    def _repr_html_(self) -> str:
        from conefold.views.notebook import verdict_html

        return verdict_html(self)


class _Witness(NamedTuple):
    firmness: float
    inputs: Floats


def verify(
    net: Source,
    spec: str | os.PathLike[str] | None = None,
    *,
    domain: Domain | None = None,
    unsafe: Outputs | None = None,
    logits: bool = False,
    workers: int | None = None,
    timeout: float | None = None,
    progress: bool | None = None,
    cell: CellChoice = "auto",
) -> Verdict:
    """Find an input in the domain whose output is unsafe, or prove that there is none.

    Give either `spec`, the path of a VNN-LIB file, or `unsafe`, which is any set of outputs that
    `preimage` takes, with a `domain`. The other arguments are as there.

    >>> from conefold import Box, Layer, Network
    >>> diamond = Network([Layer([[1, 0], [0, 1]], slope=-1), Layer([[1, 1]], slope=1)])
    >>> verify(diamond, domain=Box(-1, 1), unsafe=Box(2.5, np.inf)).status
    'unsat'
    >>> verify(diamond, domain=Box(0, 1), unsafe=Box(2, np.inf)).witness.tolist()
    [1.0, 1.0]
    """
    options, network = Options(workers, timeout, progress, cell), as_network(net)
    if spec is not None and domain is None and unsafe is None:
        from conefold.formats.vnnlib import read_specification

        return verify_specification(network, read_specification(spec), logits, options)
    if spec is not None or unsafe is None:
        raise InputError(
            "give either a VNN-LIB file, as verify(net, 'property.vnnlib'), or sets, as "
            "verify(net, domain=inputs, unsafe=outputs)"
        )
    conditions = as_conditions(network, unsafe, logits)
    return _decide([with_conditions(pose(network, domain), conditions)], options)


def verify_specification(
    network: Network, specification: Specification, logits: bool, options: Options
) -> Verdict:
    network = replace(network, head=None) if logits else network
    return _decide(problems_of(network, specification), options)


def _decide(problems: list[Problem], options: Options) -> Verdict:
    """Guess first, then search. A witness that rounding could spoil is only a fallback."""
    targets, found = [Target(problem) for problem in problems], list[_Witness]()
    for target in targets:
        guess = climbing.best_guesses(target, options.deadline)[0]
        if target.contains(guess[None])[0]:
            found.append(_as_witness(target, guess))
            if found[-1].firmness >= 1:
                return _sat(found)

    for target in targets:
        run = Run(target.problem, Goal.CONDITIONS, options, window=1024, in_order=False)
        patience = _PATIENCE if _has_interior(target.problem) else 1
        with closing(parts_found(run)) as parts:
            for part in parts:
                if part.dimension == target.problem.flat.dimension:
                    patience -= 1
                elif found and patience > 1:
                    continue  # a thin part is no better than the witness at hand
                found.append(_as_witness(target, part.interior_point))
                if found[-1].firmness >= 1 or patience <= 1:
                    return _sat(found)
        if not run.complete:
            return _sat(found) if found else Verdict("timeout")
    return _sat(found) if found else Verdict("unsat")


def parts_found(run: Run) -> Generator[Convex, None, None]:
    for batch in run:
        faces = run.faces(batch)
        yield from (Convex(faces, row) for row in range(len(faces)))


def _has_interior(problem: Problem) -> bool:
    """Whether some condition holds on an open set of outputs."""
    assert problem.scores is not None
    assert problem.conditions is not None
    rows = np.column_stack([problem.scores.weight, problem.scores.bias])
    for planes in np.split(rows, problem.conditions.starts[1:-1]):
        with suppress(EmptyDomain):
            if not len(flatten(Polyhedron(-planes[:, :-1], planes[:, -1])).tied):
                return True
    return False


def _as_witness(target: Target, point: Floats) -> _Witness:
    """The point, moved to numbers of the model's own precision if it is then still unsafe."""
    problem = target.problem
    if problem.slice is None:
        rounded = target.representable(point[None])
        if problem.domain.contains(rounded)[0] and target.contains(rounded)[0]:
            point = rounded[0]
    return _Witness(float(target.firmness(point[None])[0]), problem.inputs(point[None])[0])


def _sat(found: list[_Witness]) -> Verdict:
    return Verdict("sat", read_only(max(found, key=lambda witness: witness.firmness).inputs + 0.0))
