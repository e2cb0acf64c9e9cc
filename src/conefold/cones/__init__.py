"""The closed-form geometry of ReLU layers: each one folds space onto a polyhedral cone."""

from conefold.cones.algebra import ConditioningWarning
from conefold.cones.backward import hidden_boundaries, pull_back
from conefold.cones.canonical_form import Canonical, canonical
from conefold.cones.cells import Cell, Cells
from conefold.cones.cone import Cone
from conefold.cones.convex import ConvexSet, PointSet
from conefold.cones.cumulative import cumulative_parameters, from_cumulative
from conefold.cones.curved import Ball
from conefold.cones.mixing import Separation
from conefold.cones.pieces import ShallowPiece
from conefold.cones.sectors import Sector, Sectors
from conefold.cones.shallow import ShallowBoundary
from conefold.cones.traces import LayerTrace, Trace
from conefold.cones.tracing import trace

__all__ = [
    "Ball",
    "Canonical",
    "Cell",
    "Cells",
    "ConditioningWarning",
    "Cone",
    "ConvexSet",
    "LayerTrace",
    "PointSet",
    "Sector",
    "Sectors",
    "Separation",
    "ShallowBoundary",
    "ShallowPiece",
    "Trace",
    "canonical",
    "cumulative_parameters",
    "from_cumulative",
    "hidden_boundaries",
    "pull_back",
    "trace",
]


def __dir__() -> list[str]:
    return list(__all__)  # without the modules, which are not public
