"""Pictures of the cone theory: cones, their sets, and data on its way through a network."""

from __future__ import annotations

from collections.abc import Callable

from matplotlib.axes import Axes

from conefold.cones import Canonical, Cone, PointSet, ShallowBoundary, Trace
from conefold.errors import InputError
from conefold.views.cones.journeys import draw_canonical, draw_trace
from conefold.views.cones.layers import draw_cone
from conefold.views.cones.shapes import draw_set, draw_shallow

__all__ = ["painter_of"]

_PAINTERS: dict[type, Callable[..., Axes]] = {
    Cone: draw_cone,
    ShallowBoundary: draw_shallow,
    PointSet: draw_set,
    Canonical: draw_canonical,
    Trace: draw_trace,
}


def painter_of(thing: object) -> Callable[..., Axes]:
    """The function that takes this value of `conefold.cones`, the axes and options of its own."""
    for kind, paint in _PAINTERS.items():
        if isinstance(thing, kind):
            return paint
    raise InputError(
        f"cannot draw a {type(thing).__name__}; give a Cone, a set such as cone.preimage(...), "
        "a ShallowBoundary, cf.canonical(net) or cf.trace(net, X, y)"
    )
