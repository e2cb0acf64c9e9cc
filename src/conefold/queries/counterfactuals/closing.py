"""Closing in on the distance to a target: a guess from above, and growing balls from below."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import closing

import numpy as np

from conefold.arrays import Floats
from conefold.errors import InputError
from conefold.queries.conditions.targets import Target
from conefold.queries.convex.region import Convex
from conefold.queries.counterfactuals import guessing
from conefold.queries.counterfactuals.distances import Vantage
from conefold.queries.counterfactuals.surveying import nearest_within
from conefold.queries.problem import VERTICES_ARE_FASTER
from conefold.queries.running import Options, Run
from conefold.search.chart import Chart, chart_around
from conefold.search.entries import working_time
from conefold.search.nearest.approach import FIRM
from conefold.search.nearest.hunt import Hunt
from conefold.search.records import Goal
from conefold.search.stages import make_layout

Report = Callable[[float, float], None]

# Shares of the best known distance. Small balls cost little, and leave a bound if time runs out.
_RADII = (0.5, 1.0)
_MANY_RADII = (1 / 64, 1 / 16, 1 / 8, 1 / 4, 0.36, 0.5, 0.64, 0.8, 1.0)
_BLIND_RADII = 4.0 ** np.arange(-3, 6)  # in the network's own scale, while no point is known
_TOO_NEAR, _ZOOMS = 2.0**-13, 3  # they must end, as the distance may be 0
_FINE, _COARSEST = 1e3, 1e5  # distortions; each factor of 10 costs the distance a digit


def close_in(
    vantage: Vantage, decides: bool, options: Options, report: Report
) -> tuple[float, float, Floats | None]:
    """A lower and an upper bound on the distance, which meet unless time runs out, and a point.

    A target that `decides` is where classes win, and its thin parts do not count.
    """
    target, origin = Target(vantage.problem), vantage.origin
    is_met = target.holds if decides else target.contains
    if vantage.problem.domain.contains(origin) and is_met(origin[None])[0]:
        return 0.0, 0.0, guessing.make_firm(vantage, target, origin, [origin], decides)
    if vantage.furthest == 0:
        return math.inf, math.inf, None
    search = _Search(vantage, decides, options, report)
    guess = guessing.first_guess(vantage, target, options.deadline)
    if guess is not None:
        search.take(guess, guess)
    elif vantage.problem.chart.dimension > VERTICES_ARE_FASTER:
        search.grow_blindly()
    if search.point is None and search.lower < math.inf and search.has_time():
        search.find_any_point()
    if search.point is None:
        return search.lower, math.inf, None
    search.grow_to_the_best()
    point = guessing.make_firm(vantage, target, search.point, search.insides[::-1], decides)
    upper = search.upper if search.lower >= search.upper else vantage.distances(point[None])[0]
    return search.lower, float(upper), point


class _Search:
    """Nothing is nearer than `lower`, and `point` is at `upper`."""

    def __init__(self, vantage: Vantage, decides: bool, options: Options, report: Report) -> None:
        self._vantage, self._decides, self._options, self._report = (
            vantage,
            decides,
            options,
            report,
        )
        self.lower, self.upper, self.timed_out = 0.0, math.inf, False
        self.point: Floats | None = None
        self._ceilings = [math.inf]
        self.insides: list[Floats] = []

    def take(self, point: Floats, inside: Floats) -> None:
        self.point, self.upper = point, float(self._vantage.distances(point[None])[0])
        self.insides.append(inside)

    def has_time(self) -> bool:
        self.timed_out |= working_time() >= self._options.deadline
        return not self.timed_out

    def grow_blindly(self) -> None:
        problem, scales = self._vantage.problem, self._vantage.scales
        natural = np.median(problem.chart.scales / scales[problem.flat.free[problem.chart.axes]])
        for radius in natural * _BLIND_RADII:
            if self.point is not None or self.lower == math.inf or not self.has_time():
                return
            chart = self._chart(radius)
            if _distortion(chart) > _FINE or not self._search(self._hunt(chart), radius, 1.0):
                return

    def find_any_point(self) -> None:
        problem = self._vantage.problem
        run = Run(problem, Goal.CONDITIONS, self._options, window=1024, in_order=False)
        with closing(run.rounds()) as rounds:
            for faces in (run.faces(batch) for batches, _ in rounds for batch in batches):
                counts = (faces.dimensions == problem.flat.dimension) | (not self._decides)
                if counts.any():
                    inside = Convex(faces, int(counts.argmax())).interior_point
                    return self.take(inside, inside)
        self.lower = math.inf if run.complete else self.lower

    def grow_to_the_best(self) -> None:
        few = self._vantage.problem.flat.dimension <= VERTICES_ARE_FASTER
        hurried = self._options.timeout not in (None, math.inf)
        while self.lower < self.upper and self.has_time():
            unit, hunt = (self.upper, None) if few else self._finest_hunt()
            for share in _MANY_RADII if hurried or few else _RADII:
                if self.lower < min(share * unit, self.upper) and not self.timed_out:
                    if hunt is None:
                        self._survey(share * unit)
                    elif not self._search(hunt, unit, share):
                        break

    def _survey(self, radius: float) -> None:
        self._report(self.lower, self.upper)
        radius = min(radius, self.upper)
        found, complete = nearest_within(self._vantage, radius, self._decides, self._options)
        if found is not None and self._vantage.distances(found[0][None])[0] < self.upper:
            self.take(*found)
        self.timed_out = not complete
        self.lower = min(radius, self.upper) if complete else self.lower

    def _search(self, hunt: Hunt, unit: float, share: float) -> bool:
        """False if its find is too near the origin for this chart, which calls for a finer one."""

        def report() -> None:
            self._report(self.lower, hunt.radius * unit if hunt.best else self.upper)

        self.timed_out = not hunt.search(share, self._options.deadline, report)
        if hunt.best is not None and hunt.radius < _TOO_NEAR and len(self._ceilings) <= _ZOOMS:
            self._ceilings.append(unit * _TOO_NEAR)
            return False
        if hunt.best is not None:
            self.take(*(self._vantage.place(offset, unit) for offset in hunt.best))
        if not self.timed_out:
            covered = hunt.best is not None or share * unit >= self._vantage.furthest
            self.lower = self.upper if covered else share * unit
        return True

    def _finest_hunt(self) -> tuple[float, Hunt]:
        """The largest radius to go on to without losing narrow features, and a search of it."""
        unit = min(self.upper, max(self._ceilings[-1], 4 * self.lower))
        while _distortion(chart := self._chart(unit)) > _FINE and unit > 4 * self.lower:
            unit /= 4
        if _distortion(chart) > _COARSEST:
            raise InputError(
                f"the distance is over {self.lower:.3g}, and beside it the range of some feature "
                "is too narrow for float64 to follow; give each feature's range or spread as "
                "scales (--scales), or freeze the narrow ones"
            )
        return unit, self._hunt(chart)

    def _chart(self, unit: float) -> Chart:
        """The chart in which this distance is 1."""
        vantage, problem = self._vantage, self._vantage.problem
        free, layers, first = vantage.flat.free, problem.network.layers, problem.first_bend
        origin, scales = vantage.origin[free], unit * vantage.scales[free]
        return chart_around(origin, scales, vantage.flat, problem.slice, layers[: first + 1])

    def _hunt(self, chart: Chart) -> Hunt:
        problem = self._vantage.problem
        conditions, layers = problem.conditions, problem.network.layers[problem.first_bend :]
        if conditions is not None and self._decides:
            conditions = conditions._replace(
                strict=np.where(conditions.strict, conditions.strict, FIRM)
            )
        layout = make_layout(chart, layers, problem.scores, conditions)
        return Hunt(chart, layout, self._vantage.norm, self._options.n_workers)


def _distortion(chart: Chart) -> float:
    """How much larger a first unit is on the chart's unit box than on the domain's part of it."""
    sizes = np.abs(chart.first.coefficients)
    reach = np.append(np.minimum(np.maximum(chart.upper, -chart.lower), 1.0), 1.0)
    felt = sizes @ reach
    return float(np.max(sizes.sum(axis=1)[felt > 0] / felt[felt > 0], initial=1.0))
