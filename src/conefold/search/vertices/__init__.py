"""A cell as its vertices, each with the facets it lies on. Fastest up to about five dimensions."""

from conefold.search.vertices.cell import VertexCell, make_cell
from conefold.search.vertices.cutting import begin, enter_child, next_cut, screen, split
from conefold.search.vertices.faces import (
    describe_face,
    list_facets,
    stays_above,
    value_somewhere,
    vanishes_on,
)

__all__ = [
    "VertexCell",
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
