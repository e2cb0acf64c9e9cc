"""The exact geometry of ReLU networks.

Each name is imported when it is first used, so `import conefold` costs next to nothing. These
names, with those of `conefold.cones` and `conefold.construct`, are public. No other module is.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from conefold import cones as cones
    from conefold import construct as construct
    from conefold.cones import Cone as Cone
    from conefold.cones import ShallowBoundary as ShallowBoundary
    from conefold.cones import canonical as canonical
    from conefold.cones import trace as trace
    from conefold.construct import ConeClassifier as ConeClassifier
    from conefold.errors import ConefoldError as ConefoldError
    from conefold.errors import Incomplete as Incomplete
    from conefold.errors import InputError as InputError
    from conefold.formats import load as load
    from conefold.formats.parquet import write_boundary as write_boundary
    from conefold.formats.parquet import write_preimage as write_preimage
    from conefold.formats.parquet import write_regions as write_regions
    from conefold.network import Activation as Activation
    from conefold.network import Layer as Layer
    from conefold.network import Network as Network
    from conefold.queries import Boundary as Boundary
    from conefold.queries import Estimate as Estimate
    from conefold.queries import Lipschitz as Lipschitz
    from conefold.queries import Nearest as Nearest
    from conefold.queries import Part as Part
    from conefold.queries import Piece as Piece
    from conefold.queries import Preimage as Preimage
    from conefold.queries import Range as Range
    from conefold.queries import Region as Region
    from conefold.queries import Regions as Regions
    from conefold.queries import ShareEstimate as ShareEstimate
    from conefold.queries import Verdict as Verdict
    from conefold.queries import boundary as boundary
    from conefold.queries import class_preimages as class_preimages
    from conefold.queries import count_regions as count_regions
    from conefold.queries import estimate_boundary as estimate_boundary
    from conefold.queries import estimate_preimage as estimate_preimage
    from conefold.queries import estimate_regions as estimate_regions
    from conefold.queries import iter_regions as iter_regions
    from conefold.queries import lipschitz as lipschitz
    from conefold.queries import nearest as nearest
    from conefold.queries import output_range as output_range
    from conefold.queries import preimage as preimage
    from conefold.queries import region_at as region_at
    from conefold.queries import regions as regions
    from conefold.queries import verify as verify
    from conefold.queries import wins as wins
    from conefold.sets import Box as Box
    from conefold.sets import Polyhedron as Polyhedron
    from conefold.sets import Slice as Slice
    from conefold.views import plot as plot
    from conefold.views.report import report as report

__version__ = "0.1.0"

_PUBLIC = {
    "errors": ["ConefoldError", "Incomplete", "InputError"],
    "network": ["Activation", "Layer", "Network"],
    "sets": ["Box", "Polyhedron", "Slice"],
    "formats": ["load"],
    "formats.parquet": ["write_boundary", "write_preimage", "write_regions"],
    "queries": [
        *["Region", "Regions", "count_regions", "iter_regions", "region_at", "regions"],
        *["Boundary", "Piece", "boundary"],
        *["Part", "Preimage", "ShareEstimate", "class_preimages", "preimage", "wins"],
        *["Nearest", "nearest"],
        *["Lipschitz", "Range", "Verdict", "lipschitz", "output_range", "verify"],
        *["Estimate", "estimate_boundary", "estimate_preimage", "estimate_regions"],
    ],
    "cones": ["Cone", "ShallowBoundary", "canonical", "trace"],
    "construct": ["ConeClassifier"],
    "views": ["plot"],
    "views.report": ["report"],
}
_HOME = {name: module for module, names in _PUBLIC.items() for name in names}
_MODULES = ["cones", "construct"]
__all__ = sorted([*_HOME, *_MODULES])


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"conefold.{name}")
    if name not in _HOME:
        raise AttributeError(f"module 'conefold' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"conefold.{_HOME[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
