"""A cell as a dense simplex tableau. Its cost grows gently with the dimension."""

from conefold.search.simplex.cutting import begin, enter_child, next_cut, screen, split
from conefold.search.simplex.faces import (
    describe_face,
    list_facets,
    stays_above,
    value_somewhere,
    vanishes_on,
)
from conefold.search.simplex.tableau import SimplexCell, make_cell

__all__ = [
    "SimplexCell",
    "begin",
    "describe_face",
    "enter_child",
    "list_facets",
    "make_cell",
    "next_cut",
    "screen",
    "split",
    "stays_above",
    "value_somewhere",
    "vanishes_on",
]
