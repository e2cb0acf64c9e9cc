"""The nearest point in many dimensions, by branch and bound on growing balls."""

import math

import numpy as np

from conefold.errors import InputError
from conefold.queries.counterfactuals.bracket import SHARES, Bracket
from conefold.search.chart import Chart, chart_around
from conefold.search.nearest.approach import FIRM
from conefold.search.nearest.hunt import Hunt
from conefold.search.stages import make_layout

_FEW_SHARES = (0.5, 1.0)  # without a time limit, no bound is needed on the way
_BLIND_RADII = 4.0 ** np.arange(-3, 6)  # in the network's own scale, while no point is known
_TOO_NEAR, _ZOOMS = 2.0**-13, 3  # they must end, as the distance may be 0
_FINE, _COARSEST = 1e3, 1e5  # distortions; each factor of 10 costs the distance a digit


class Hunting:
    """Narrows a bracket. Each ball is searched in a chart whose `unit` is at least its radius."""

    def __init__(self, bracket: Bracket) -> None:
        self._bracket, self._vantage = bracket, bracket.vantage
        self._ceiling, self._n_zooms = math.inf, 0  # on the unit, after finds that were too near

    def grow_blindly(self) -> None:
        """Look for a first point."""
        problem, scales = self._vantage.problem, self._vantage.scales
        natural = np.median(problem.chart.scales / scales[problem.flat.free[problem.chart.axes]])
        for radius in natural * _BLIND_RADII:
            if self._bracket.point is not None or not self._bracket.is_open():
                return
            chart = self._chart(radius)
            if _distortion(chart) > _FINE or not self._search(self._hunt(chart), radius, 1.0):
                return

    def grow_to_the_best(self) -> None:
        bracket = self._bracket
        while bracket.is_open():
            unit, hunt = self._finest_hunt()
            for share in _FEW_SHARES if bracket.options.deadline == math.inf else SHARES:
                is_new = bracket.is_open() and bracket.lower < share * unit
                if is_new and not self._search(hunt, unit, share):
                    break

    def _search(self, hunt: Hunt, unit: float, share: float) -> bool:
        """False if its find is too near the origin for this chart, which calls for a finer one."""
        bracket = self._bracket

        def report() -> None:
            bracket.report(bracket.lower, hunt.radius * unit if hunt.best else bracket.upper)

        bracket.timed_out = not hunt.search(share, bracket.options.deadline, report)
        if hunt.best is not None and hunt.radius < _TOO_NEAR and self._n_zooms < _ZOOMS:
            self._ceiling, self._n_zooms = unit * _TOO_NEAR, self._n_zooms + 1
            return False
        if hunt.best is not None:
            bracket.take(*(self._vantage.place(offset, unit) for offset in hunt.best))
        if not bracket.timed_out:
            covered = hunt.best is not None or share * unit >= self._vantage.furthest
            bracket.lower = bracket.upper if covered else share * unit
        return True

    def _finest_hunt(self) -> tuple[float, Hunt]:
        """The largest radius to go on to without losing narrow features, and a search of it."""
        lower = self._bracket.lower
        unit = min(self._bracket.upper, max(self._ceiling, 4 * lower))
        while _distortion(chart := self._chart(unit)) > _FINE and unit > 4 * lower:
            unit /= 4
        if _distortion(chart) > _COARSEST:
            raise InputError(
                f"the distance is over {lower:.3g}, and beside it the range of some feature "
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
        if conditions is not None and self._bracket.decides:
            strict = np.where(conditions.strict, conditions.strict, FIRM)
            conditions = conditions._replace(strict=strict)
        layout = make_layout(chart, layers, problem.scores, conditions)
        return Hunt(chart, layout, self._vantage.norm, self._bracket.options.n_workers)


def _distortion(chart: Chart) -> float:
    """How much larger a first unit is on the chart's unit box than on the domain's part of it."""
    sizes = np.abs(chart.first.coefficients)
    reach = np.append(np.minimum(np.maximum(chart.upper, -chart.lower), 1.0), 1.0)
    felt = sizes @ reach
    return float(np.max(sizes.sum(axis=1)[felt > 0] / felt[felt > 0], initial=1.0))
