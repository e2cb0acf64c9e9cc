"""The storage of the cells between the domain and the current cell.

A vertex is homogeneous, (u, weight), scaled so that its largest entry is near 1. Weight 0 makes it
a ray, and a line is two opposite rays. Vertices never move, so a cell shares them with its children
and is only a list of their numbers. Both the vertices and the lists are stacks.
"""

from typing import Any, NamedTuple

from conefold.arrays import Floats, Integers, Words
from conefold.search.bits import bit, count
from conefold.search.chart import Chart
from conefold.search.kernels import inline
from conefold.search.lanes import exceeds, load32, multiply_add, zeros32
from conefold.search.maps import Maps
from conefold.search.memory import Capacity, buffer, fields, integers

# The cell at one depth is members[start:stop], whose first `n_lines` pairs are lines. It and its
# ancestors use `n_vertices` vertices and `top` members. Once it is split, its on child is
# members[top:middle] and its off child members[middle:end]; the `child_` fields are theirs.
# Each line has one of the `line_axes`, on which all other members are 0.
_FRAME = fields("start stop top n_lines n_vertices middle end child_lines child_vertices line_axes")
_LINK = fields("n_vertices next_facet", "measure")


class VertexCell(NamedTuple):
    frames: Any  # (depth,) records
    members: Integers
    points: Floats  # (vertices, dimension + 1)
    facets: Words  # (vertices, words): bit t says that the vertex is on the cut made at depth t
    above: Words  # (vertices, words): the current stage's units that are positive at the vertex
    below: Words  # (vertices, words): and those that are negative
    lists: Integers  # (dimension + 3, vertices): working space, for lists of vertices
    rows: Floats  # (depth, dimension + 2): working space, for orthogonalising
    chain: Any  # (dimension + 1,) records: working space, for measuring


def make_cell(chart: Chart, n_words: int, capacity: Capacity) -> VertexCell:
    dimension = chart.dimension
    n_vertices = 2048 * capacity.cells + 2 * dimension + capacity.depth
    return VertexCell(
        buffer(capacity.depth + 1, dtype=_FRAME),
        integers(4 * n_vertices),
        buffer(n_vertices, dimension + 1),
        integers(n_vertices, capacity.depth // 64),
        integers(n_vertices, n_words),
        integers(n_vertices, n_words),
        integers(dimension + 3, n_vertices),
        buffer(capacity.depth + dimension, dimension + 2),
        buffer(dimension + 1, dtype=_LINK),
    )


@inline
def value_at(cell: VertexCell, maps: Maps, vertex: int, unit: int) -> float:
    value = 0.0
    for row in range(maps.dimension + 1):
        value += maps.planes[row, unit] * cell.points[vertex, row]
    return value


@inline
def sure_signs(
    cell: VertexCell, maps: Maps, vertex: int, word: int, doubt: float
) -> tuple[int, int]:
    """The word's units that are above `doubt` at the vertex, and those that are below -doubt."""
    above = below = 0
    for offset in range(0, 64 if maps.stages.cuts[word] >> 32 else 32, 32):
        values = zeros32()
        for row in range(maps.dimension + 1):
            planes = load32(maps.planes, (row, 64 * word + offset))
            values = multiply_add(cell.points[vertex, row], planes, values)
        above |= exceeds(values, doubt) << offset
        below |= exceeds(-doubt, values) << offset
    return above, below


@inline
def has(sets: Words, vertex: int, member: int) -> bool:
    """Whether `member` is in the vertex's bit set."""
    found: bool = sets[vertex, member >> 6] & bit(member) != 0
    return found


@inline
def count_shared(cell: VertexCell, depth: int, first: int, second: int) -> int:
    """How many of the cuts so far both vertices lie on."""
    shared: int = count(cell.facets[first, 0] & cell.facets[second, 0])
    for word in range(1, (depth + 63) >> 6):
        shared += count(cell.facets[first, word] & cell.facets[second, word])
    return shared


@inline
def dot(cell: VertexCell, first: int, second: int, size: int) -> float:
    """The product of two of the working `rows`."""
    product = 0.0
    for axis in range(size):
        product += cell.rows[first, axis] * cell.rows[second, axis]
    return product
