"""One function that draws whatever can be drawn."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from conefold.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot(thing: object, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw a result on matplotlib axes, which are new unless `ax` is given, and return them."""
    if type(thing).__module__.startswith("conefold.cones"):
        drawn: Axes = import_module("conefold.views.cones").draw(thing, ax, **options)
        return drawn
    raise InputError(f"cannot draw a {type(thing).__name__}")
