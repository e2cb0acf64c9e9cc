"""Closing in on the distance to a target: a guess from above, and growing balls from below."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import closing

import numpy as np

from conefold.arrays import Floats
from conefold.queries import guessing
from conefold.queries.distances import Vantage
from conefold.queries.problem import VERTICES_ARE_FASTER
from conefold.queries.region import Convex
from conefold.queries.running import Options, Run
from conefold.queries.surveying import nearest_within
from conefold.queries.targets import Target
from conefold.search.chart import chart_around
from conefold.search.nearest.approach import FIRM
from conefold.search.nearest.hunt import Hunt
from conefold.search.records import Goal
from conefold.search.stages import make_layout
from conefold.tolerance import DOUBT

Report = Callable[[float, float], None]

# Shares of the best known distance. Small balls cost little, and leave a bound if time runs out.
_RADII = (0.5, 1.0)
_MANY_RADII = (1 / 64, 1 / 16, 1 / 8, 1 / 4, 0.36, 0.5, 0.64, 0.8, 1.0)
_BLIND_RADII = 4.0 ** np.arange(-3, 6)  # in the network's own scale, while no point is known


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
    elif vantage.problem.flat.dimension > VERTICES_ARE_FASTER:
        search.grow_blindly()
    if search.point is None and search.lower < math.inf:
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
        self.insides: list[Floats] = []

    def take(self, point: Floats, inside: Floats) -> None:
        self.point, self.upper = point, float(self._vantage.distances(point[None])[0])
        self.insides.append(inside)

    def grow_blindly(self) -> None:
        problem, scales = self._vantage.problem, self._vantage.scales
        natural = np.median(problem.chart.scales / scales[problem.flat.free[problem.chart.axes]])
        for radius in natural * _BLIND_RADII:
            if self.point is not None or self.lower == math.inf or self.timed_out:
                return
            self._search(self._hunt(radius), radius, 1.0)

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
        """A ball that is far smaller than its chart is searched again in a chart of its size."""
        few = self._vantage.problem.flat.dimension <= VERTICES_ARE_FASTER
        hurried = self._options.timeout not in (None, math.inf)
        while self.lower < self.upper and not self.timed_out:
            unit = self.upper
            hunt = None if few else self._hunt(unit)
            for share in _MANY_RADII if hurried or few else _RADII:
                if self.lower < min(share * unit, self.upper) and not self.timed_out:
                    if hunt is None:
                        self._survey(share * unit)
                    else:
                        self._search(hunt, unit, share)
            if 0 < self.upper < unit * math.sqrt(DOUBT) and not self.timed_out:
                self.lower = 0.0

    def _survey(self, radius: float) -> None:
        self._report(self.lower, self.upper)
        radius = min(radius, self.upper)
        found, complete = nearest_within(self._vantage, radius, self._decides, self._options)
        if found is not None and self._vantage.distances(found[0][None])[0] < self.upper:
            self.take(*found)
        self.timed_out = not complete
        self.lower = min(radius, self.upper) if complete else self.lower

    def _search(self, hunt: Hunt, unit: float, share: float) -> None:
        def report() -> None:
            self._report(self.lower, hunt.radius * unit if hunt.best else self.upper)

        self.timed_out = not hunt.search(share, self._options.deadline, report)
        if hunt.best is not None:
            self.take(*(self._vantage.place(offset, unit) for offset in hunt.best))
        if not self.timed_out:
            covered = hunt.best is not None or share * unit >= self._vantage.furthest
            self.lower = self.upper if covered else share * unit

    def _hunt(self, unit: float) -> Hunt:
        """A search in the chart in which this distance is 1."""
        vantage, problem = self._vantage, self._vantage.problem
        free, layers, first = vantage.flat.free, problem.network.layers, problem.first_bend
        origin, scales = vantage.origin[free], unit * vantage.scales[free]
        chart = chart_around(origin, scales, vantage.flat, problem.slice, layers[: first + 1])
        conditions = problem.conditions
        if conditions is not None and self._decides:
            conditions = conditions._replace(
                strict=np.where(conditions.strict, conditions.strict, FIRM)
            )
        layout = make_layout(chart, layers[first:], problem.scores, conditions)
        return Hunt(chart, layout, vantage.norm, self._options.n_workers)
