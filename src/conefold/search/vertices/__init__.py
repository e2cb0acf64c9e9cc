"""A cell as its vertices, each with the facets it lies on. Fastest up to about five dimensions."""

from conefold.search.vertices.bounding import (
    highest,
    list_corners,
    possible_signs,
    reach,
    span,
    stays_above,
    value_somewhere,
)
from conefold.search.vertices.cell import VertexCell, make_cell
from conefold.search.vertices.cutting import begin, enter_child, next_cut, split
from conefold.search.vertices.describing import describe_face
from conefold.search.vertices.faces import find_zeros, list_facets, touching_face, vanishes_on
from conefold.search.vertices.signs import screen

__all__ = [
    "VertexCell",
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
