"""The questions that users ask, each a thin layer over the search."""

from conefold.queries.boundaries import Boundary, Piece
from conefold.queries.deciding import boundary
from conefold.queries.enumerating import count_regions, iter_regions, region_at, regions
from conefold.queries.partitions import Regions
from conefold.queries.region import Region

__all__ = [
    "Boundary",
    "Piece",
    "Region",
    "Regions",
    "boundary",
    "count_regions",
    "iter_regions",
    "region_at",
    "regions",
]
