"""The closed-form geometry of ReLU layers: each one folds space onto a polyhedral cone."""

from conefold.cones.algebra import ConditioningWarning
from conefold.cones.cone import Cone
from conefold.cones.cumulative import cumulative_parameters, from_cumulative

__all__ = ["ConditioningWarning", "Cone", "cumulative_parameters", "from_cumulative"]
