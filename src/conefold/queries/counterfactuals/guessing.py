"""Points of a target near a given one, from forward passes and local linear programs."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from conefold.arrays import Floats
from conefold.queries.conditions import climbing
from conefold.queries.conditions.targets import Target
from conefold.queries.counterfactuals.distances import Vantage
from conefold.search.entries import working_time

_CONDITIONS, _ROUNDS = 3, 6  # the conditions to try, and how often to move on to a new region
_ALONG = np.append(2.0 ** np.linspace(-4, 3, 29), 1.001)
_BEYOND = 2.0 ** np.arange(-52.0, 0.0, 0.5)
_CLOSE = 2.0**-12  # a firm point within this share of the distance needs no bettering
_FAIR = 1.01


def linear_distances(vantage: Vantage, target: Target) -> list[float]:
    """About how far each condition would be, were the network everywhere as at the origin."""
    return [_shortfall(vantage, rows) for rows in _planes_by_condition(target, vantage.origin)]


def first_guess(
    vantage: Vantage, target: Target, likely: list[float], deadline: float
) -> Floats | None:
    """A point that is firmly in the target, and as near as a short search finds.

    It tries the conditions whose `likely` distances are least.
    """
    found = [
        point
        for condition in np.argsort(likely)[:_CONDITIONS]
        for point in _follow(vantage, target, condition, vantage.origin, deadline)
    ]
    if not found and working_time() < deadline:
        guess = _first_on_ray(vantage, target, climbing.best_guesses(target, deadline)[0])
        if guess is not None:
            row = target.weakest(target.rows(guess[None]))[1][0]
            condition = int(np.searchsorted(target.starts, row, "right")) - 1
            found = [guess, *_follow(vantage, target, condition, guess, deadline)]
    return _nearest_of(vantage, np.array(found)) if found else None


def _follow(
    vantage: Vantage, target: Target, condition: int, point: Floats, deadline: float
) -> Iterator[Floats]:
    """Take the network to be linear as at `point`, go to the nearest point by that, and repeat."""
    last = None
    for _ in range(_ROUNDS):
        planes = _planes_by_condition(target, point)[condition]
        if np.array_equal(planes, last) or working_time() > deadline:  # type: ignore[arg-type]
            return
        aim, last = vantage.nearest_above(planes), planes
        if aim is None:
            return
        crossing = _first_on_ray(vantage, target, aim)
        point = aim if crossing is None else crossing
        if crossing is not None:
            yield crossing


def _first_on_ray(vantage: Vantage, target: Target, through: Floats) -> Floats | None:
    points = vantage.clip(_ray(vantage.origin, through, _ALONG))
    # A tie may be a thin part, which is for the search to judge.
    return _nearest_firm(vantage, target, points[target.holds(points, with_room=True)])


def make_firm(
    vantage: Vantage, target: Target, nearest: Floats, insides: list[Floats], decides: bool
) -> Floats:
    """A point next to `nearest`, on the target's rim, that rounding cannot take out of the target.

    `insides` are points to lean towards. A thin target has no such point.
    """
    distance, found = vantage.distances(nearest[None])[0], []
    for candidates in _steps_inside(vantage, target, nearest, insides):
        point = _nearest_firm(vantage, target, candidates)
        if point is not None:
            found.append(point)
            if vantage.distances(point[None])[0] <= distance * (1 + _CLOSE):
                return point
    if not decides:  # a closed set holds its rim, which beats a firm point in some other part
        near = [point for point in found if vantage.distances(point[None])[0] <= distance * _FAIR]
        return _nearest_of(vantage, np.array(near)) if near else nearest
    for inside in insides:  # where classes tie, no point is firm
        points = vantage.clip(_ray(nearest, inside, _BEYOND))
        steps = np.linalg.norm((points - nearest) / vantage.scales, vantage.norm, axis=1)
        points = points[(steps >= distance * _CLOSE / 16) & vantage.problem.domain.contains(points)]
        # One by one, as the caller will: a batch is rounded otherwise.
        found += islice((point for point in points if target.holds(point[None])[0]), 1)
    if found:
        return _nearest_of(vantage, np.array(found))
    return next((point for point in insides if target.holds(point[None])[0]), nearest)


def _steps_inside(
    vantage: Vantage, target: Target, nearest: Floats, insides: list[Floats]
) -> Iterator[Floats]:
    yield _ray(vantage.origin, nearest, 1 + _BEYOND)
    for inside in insides:
        yield _ray(nearest, inside, np.append(_BEYOND, 1 / _BEYOND))
        for planes in _planes_by_condition(target, inside):
            if np.all(planes @ np.append(inside, 1.0) >= 0):
                lengths = np.linalg.norm(planes[:, :-1] * vantage.scales, axis=1)
                planes[:, -1] -= _CLOSE * lengths * vantage.distances(nearest[None])[0]
                deeper = vantage.nearest_above(planes)
                if deeper is not None:
                    yield _ray(nearest, deeper, _BEYOND * 2**8)


def _ray(start: Floats, through: Floats, lengths: Floats) -> Floats:
    return np.asarray(start + lengths[:, None] * (through - start))


def _nearest_firm(vantage: Vantage, target: Target, points: Floats) -> Floats | None:
    points = vantage.clip(points)
    points = points[vantage.problem.domain.contains(points)]
    points = points[target.firmness(points) >= 1]
    return _nearest_of(vantage, points) if len(points) else None


def _nearest_of(vantage: Vantage, points: Floats) -> Floats:
    return np.asarray(points[np.argmin(vantage.distances(points))])


def _planes_by_condition(target: Target, point: Floats) -> list[Floats]:
    planes = target.planes(point[None], np.arange(target.starts[-1])[None])[0]
    return np.split(planes, target.starts[1:-1])


def _shortfall(vantage: Vantage, planes: Floats) -> float:
    """About how far the origin is from where none of the planes is negative."""
    lengths = np.linalg.norm(planes[:, :-1] * vantage.scales, axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.nanmax(np.append(-planes @ np.append(vantage.origin, 1.0) / lengths, 0.0)))
