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
# A find at under this share of a ball's radius is sought again in a smaller one. That must end, as
# the distance may be 0.
TOO_NEAR, ZOOMS = 2.0**-13, 3


@dataclass(eq=False)
class Bracket:
    """Nothing is nearer than `lower`, and `point` is at `upper`. `insides` lead into the target.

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
        self.upper = float(self.vantage.distances(point[None])[0])
        self.point = self.vantage.into_domain(point)
        self.insides.append(self.vantage.into_domain(inside))

    def is_open(self) -> bool:
        """Whether there is a gap to close, and time for it."""
        self.timed_out |= working_time() >= self.options.deadline
        return self.lower < self.upper and not self.timed_out
