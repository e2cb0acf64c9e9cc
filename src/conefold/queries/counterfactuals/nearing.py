"""The question of the nearest input that changes the decision, or reaches a set of outputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from conefold.arrays import Floats, Integers, as_floats, as_index, as_points, read_only
from conefold.errors import InputError
from conefold.network.sources import Source, as_network
from conefold.queries.conditions.outputs import (
    Condition,
    Outputs,
    Wins,
    as_conditions,
    winning,
    wins,
    with_conditions,
)
from conefold.queries.counterfactuals.closing import close_in
from conefold.queries.counterfactuals.distances import Vantage
from conefold.queries.problem import Problem, pose
from conefold.queries.running import Options, as_norm
from conefold.queries.status import status_line
from conefold.search.entries import working_time
from conefold.sets import Box, Domain, Slice
from conefold.sets.flat import EmptyDomain


@dataclass(frozen=True, eq=False)
class Nearest:
    """The answer of `cf.nearest` for one point.

    Attributes:
        status: "found"; "none" if the domain has no such input, which is a proof; or "timeout".
        distance: the exact distance, or infinity. After a timeout, that of `point`.
        lower_bound: nothing nearer exists. It is `distance` unless time ran out.
        point: (coordinates,), or None. It lies just far enough beyond `distance` that rounding in
            the model's own precision cannot undo the change.
    """

    status: Literal["found", "none", "timeout"]
    distance: float
    lower_bound: float
    point: Floats | None

    def _repr_html_(self) -> str:
        from conefold.views.notebook import nearest_html

        return nearest_html(self)


def nearest(
    net: Source,
    x: ArrayLike,
    domain: Domain | None = None,
    norm: float = 2,
    target: Outputs | int | str | None = None,
    *,
    frozen: Iterable[int | str] = (),
    scales: ArrayLike | None = None,
    logits: bool = False,
    workers: int | None = None,
    timeout: float | None = None,
    progress: bool | None = None,
) -> Nearest | list[Nearest]:
    """The nearest input to `x` at which the decision is another, or the outputs are in `target`.

    Args:
        x: one point, in the domain's coordinates; or one a row, which gives a list.
        domain: where the answer may lie, such as a `Box` of each feature's range.
        norm: 1, 2 or `np.inf`.
        target: a class, by its index or name; or any set of outputs that `preimage` takes.
        frozen: the features that must not change, by index or name.
        scales: (coordinates,): a change by a feature's scale counts as a distance of 1.
        timeout: seconds for all rows together; each gets an equal share of what is left.

    >>> from conefold import Layer, Network
    >>> diamond = Network([Layer([[1, 0], [0, 1]], slope=-1), Layer([[1, 1]], -1, slope=1)])
    >>> found = nearest(diamond, [0.5, 0.25], frozen=[0])
    >>> found.status, round(found.distance, 9), found.point.round(9).tolist()
    ('found', 0.25, [0.5, 0.5])
    """
    options, order = Options(workers, timeout, progress, "auto"), as_norm(norm)
    plain = pose(as_network(net), domain)
    points, single = as_points(x, plain.point_shape)
    held, units = _as_features(plain, frozen), _as_scales(plain, scales)
    wanted = wins(target) if isinstance(target, int | np.integer | str) else target
    given = None if wanted is None else as_conditions(plain.network, wanted, logits)
    members = wanted if isinstance(wanted, list | tuple) else [wanted]
    decides = all(member is None or isinstance(member, Wins) for member in members)

    found = []
    with status_line(options.progress) as say:
        for row, point in enumerate(points):
            share = (options.deadline - working_time()) / (len(points) - row)
            own = replace(options, started=working_time(), timeout=max(share, 0.0), progress=False)
            report = _reporter(say, "" if single else f"row {row + 1:,} of {len(points):,}: ")
            try:
                problem = _holding(plain, point, held)
            except EmptyDomain:
                found.append(Nearest("none", math.inf, math.inf, None))
                continue
            problem = with_conditions(problem, given or _upsets(plain, point))
            lower, upper, best = close_in(
                Vantage(problem, point, units, order), decides, own, report
            )
            status: Literal["found", "none", "timeout"] = "none" if best is None else "found"
            best = None if best is None else read_only(best + 0.0)
            found.append(
                Nearest(status if lower >= upper else "timeout", upper, min(lower, upper), best)
            )
    return found[0] if single else found


def _reporter(say: Callable[[str], None], prefix: str) -> Callable[[float, float], None]:
    return lambda lower, upper: say(f"{prefix}the distance is between {lower:.4g} and {upper:.4g}")


def _upsets(problem: Problem, point: Floats) -> list[Condition]:
    """For each other class, where it beats the one that wins at the point."""
    winner = int(problem.network.predict(problem.inputs(point[None]))[0])
    holds = winning(problem.network, winner)
    return [holds.broken(row) for row in range(len(holds.rows))]


def _holding(problem: Problem, point: Floats, held: Integers) -> Problem:
    """The problem with these coordinates fixed at the point's."""
    if not len(held):
        return problem
    lower, upper = np.full(len(point), -np.inf), np.full(len(point), np.inf)
    lower[held] = upper[held] = point[held]
    domain = problem.domain
    within = domain.within if isinstance(domain, Slice) else domain
    if isinstance(within, Box) and np.any((lower > within.upper) | (upper < within.lower)):
        raise EmptyDomain("a frozen feature is outside its range")
    within &= Box(lower, upper)
    if isinstance(domain, Slice):
        problem = pose(problem.network, Slice(domain.origin, domain.directions, within))
    else:
        problem = pose(problem.network, within)
    flat = problem.flat  # a polyhedron's equations are solved with rounding, but these are known
    ties, is_held = flat.ties.copy(), np.isin(flat.tied, held)
    ties[is_held, :-1], ties[is_held, -1] = 0.0, point[flat.tied[is_held]]
    return replace(problem, flat=replace(flat, ties=ties))


def _as_features(problem: Problem, features: Iterable[int | str]) -> Integers:
    names: Sequence[str] = (problem.slice is None and problem.network.feature_names) or ()
    size = problem.domain.n_coordinates
    listed = [features] if isinstance(features, int | str) else list(features)
    if listed and all(isinstance(entry, bool | np.bool_) for entry in listed):
        if len(listed) != size:
            raise InputError(f"frozen is a mask of {len(listed)} entries; it needs {size}")
        return np.flatnonzero(listed)
    for name in (entry for entry in listed if isinstance(entry, str) and entry not in names):
        known = f"one of {', '.join(map(repr, names[:20]))}, or " if names else ""
        raise InputError(f"no feature is named {name!r}; give {known}an index from 0 to {size - 1}")
    indices = (names.index(entry) if isinstance(entry, str) else entry for entry in listed)
    return np.array([as_index(index, size, "a frozen feature") for index in indices], np.int64)


def _as_scales(problem: Problem, scales: ArrayLike | None) -> Floats:
    size, given = problem.domain.n_coordinates, as_floats(1 if scales is None else scales, "scales")
    if given.size not in (1, size) or not np.all(given > 0):
        raise InputError(
            f"scales must be {size} positive numbers, one for each feature; "
            "to keep a feature as it is, list it in frozen"
        )
    return np.broadcast_to(given.ravel(), size)
