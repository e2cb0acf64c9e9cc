"""Regions, boundaries and preimages as Parquet files, one row for each region or piece."""

from conefold.formats.parquet.reading import load_boundary, load_preimage, load_regions
from conefold.formats.parquet.saving import save_result
from conefold.formats.parquet.writing import write_boundary, write_preimage, write_regions

__all__ = [
    "load_boundary",
    "load_preimage",
    "load_regions",
    "save_result",
    "write_boundary",
    "write_preimage",
    "write_regions",
]
