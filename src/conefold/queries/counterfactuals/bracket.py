"""What is known so far about the distance to a target."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from conefold.arrays import Floats
from conefold.queries.counterfactuals.distances import Vantage
from conefold.queries.running import Options
from conefold.search.entries import working_time

Report = Callable[[float, float], None]

# Of the best known distance. Small balls cost little, and leave a bound if time runs out.
SHARES = (1 / 64, 1 / 16, 1 / 8, 1 / 4, 0.36, 0.5, 0.64, 0.8, 1.0)


@dataclass(eq=False)
class Bracket:
    """Nothing is nearer than `lower`, and `point` is at `upper`. `insides` are in the target.

    A target that `decides` is where classes win, and its thin parts do not count.
    """

    vantage: Vantage
    decides: bool
    options: Options
    report: Report
    lower: float = 0.0
    upper: float = math.inf
    point: Floats | None = None
    insides: list[Floats] = field(default_factory=list)
    timed_out: bool = False

    def take(self, point: Floats, inside: Floats) -> None:
        self.point, self.upper = point, float(self.vantage.distances(point[None])[0])
        self.insides.append(inside)

    def is_open(self) -> bool:
        """Whether there is a gap to close, and time for it."""
        self.timed_out |= working_time() >= self.options.deadline
        return self.lower < self.upper and not self.timed_out
