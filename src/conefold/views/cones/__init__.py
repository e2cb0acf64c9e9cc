"""Pictures of the cone theory: cones, their sets, and data on its way through a network."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes

from conefold.cones import Canonical, Cone, PointSet, ShallowBoundary, Trace
from conefold.errors import InputError
from conefold.views.cones.journeys import draw_canonical, draw_trace
from conefold.views.cones.layers import draw_cone
from conefold.views.cones.shapes import draw_set, draw_shallow

__all__ = ["draw"]

_PAINTERS: dict[type, Callable[..., Axes]] = {
    Cone: draw_cone,
    ShallowBoundary: draw_shallow,
    PointSet: draw_set,
    Canonical: draw_canonical,
    Trace: draw_trace,
}


def draw(thing: object, ax: Axes | None = None, **options: Any) -> Axes:
    """What `cf.plot` does for the values of `conefold.cones`."""
    name = type(thing).__name__
    painter = next((paint for kind, paint in _PAINTERS.items() if isinstance(thing, kind)), None)
    if painter is None:
        raise InputError(
            f"cannot draw a {name}; give a Cone, a set such as cone.preimage(...), "
            "a ShallowBoundary, cf.canonical(net) or cf.trace(net, X, y)"
        )
    if ax is not None and not isinstance(ax, Axes):
        raise InputError(f"ax is a {type(ax).__name__}; give one matplotlib Axes, or leave it out")
    known = list(inspect.signature(painter).parameters)[2:]
    for option in options.keys() - known:
        raise InputError(
            f"a picture of {name} has no option {option!r}; "
            f"its options are {', '.join(known) or 'none'}"
        )
    return painter(thing, ax, **options)
