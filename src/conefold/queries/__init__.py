"""The questions that users ask, each a thin layer over the search."""

from conefold.queries.boundaries import Boundary, Piece
from conefold.queries.deciding import boundary
from conefold.queries.enumerating import count_regions, iter_regions, region_at, regions
from conefold.queries.estimating import (
    Estimate,
    estimate_boundary,
    estimate_preimage,
    estimate_regions,
)
from conefold.queries.extremes import Lipschitz, Range, lipschitz, output_range
from conefold.queries.inverting import class_preimages, preimage
from conefold.queries.nearing import Nearest, nearest
from conefold.queries.outputs import wins
from conefold.queries.partitions import Regions
from conefold.queries.preimages import Part, Preimage
from conefold.queries.region import Region
from conefold.queries.verifying import Verdict, verify

__all__ = [
    "Boundary",
    "Estimate",
    "Lipschitz",
    "Nearest",
    "Part",
    "Piece",
    "Preimage",
    "Range",
    "Region",
    "Regions",
    "Verdict",
    "boundary",
    "class_preimages",
    "count_regions",
    "estimate_boundary",
    "estimate_preimage",
    "estimate_regions",
    "iter_regions",
    "lipschitz",
    "nearest",
    "output_range",
    "preimage",
    "region_at",
    "regions",
    "verify",
    "wins",
]
