"""A cell as a dense simplex tableau. Its cost grows gently with the dimension."""

from conefold.search.simplex.bounding import (
    highest,
    list_corners,
    possible_signs,
    reach,
    span,
    stays_above,
    value_somewhere,
)
from conefold.search.simplex.cutting import begin, enter_child, next_cut, screen, split
from conefold.search.simplex.faces import (
    describe_face,
    find_zeros,
    list_facets,
    touching_face,
    vanishes_on,
)
from conefold.search.simplex.tableau import SimplexCell, make_cell

__all__ = [
    "SimplexCell",
    "begin",
    "describe_face",
    "enter_child",
    "find_zeros",
    "highest",
    "list_corners",
    "list_facets",
    "make_cell",
    "next_cut",
    "possible_signs",
    "reach",
    "screen",
    "span",
    "split",
    "stays_above",
    "touching_face",
    "value_somewhere",
    "vanishes_on",
]
