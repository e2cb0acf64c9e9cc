"""A cell as a norm's ball less some half-spaces, for the search for the nearest point.

It has no vertices, and in the 2-norm it is not a polyhedron. All that is known about it comes from
*prices*, the multipliers of its cuts. Any prices give sound bounds, and good ones tight bounds.
"""

from conefold.search.balls.ball import Ball, make_ball
from conefold.search.balls.spanning import possible_signs, span

__all__ = ["Ball", "make_ball", "possible_signs", "span"]
