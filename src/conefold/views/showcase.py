"""The demo's picture: a classifier's regions and boundary, how they arise, and a close-up."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import ConnectionPatch, Rectangle

from conefold.arrays import Floats, Integers
from conefold.queries import Boundary, Regions, boundary, regions
from conefold.sets import Box
from conefold.views.plotting import plot
from conefold.views.style import INK

_QUIET = "#5b6170"
_ZOOM = 12


def showcase(found: Regions, edge: Boundary, X: Floats, y: Integers) -> Figure:
    """For a network of three hidden layers on a square, and its data `X` (n, 2) and `y` (n,)."""
    figure = Figure(figsize=(10.0, 6.2))
    first, second, whole, close = (
        figure.add_axes((left / 10.0, bottom / 6.2, side / 10.0, side / 6.2))
        for left, bottom, side in ((0, 2.8, 2.3), (0, 0, 2.3), (2.5, 0, 5.1), (7.8, 0, 2.3))
    )
    for layer, ax in enumerate((first, second)):
        coarse = found.after_layer(layer)
        plot(coarse, ax)
        _bare(ax, f"After layer {layer + 1}", f"{len(coarse):,} regions")

    plot(found, whole, shade="class", points=X, labels=y)
    plot(edge, whole, fill=False)
    _bare(whole, "After layer 3", f"{len(found):,} regions, {len(edge):,} pieces of boundary")

    patch = _busy_patch(found, edge)
    plot(regions(found.network, patch), close, shade="class")
    plot(boundary(found.network, patch), close, fill=False)
    _bare(close, f"{_ZOOM} times closer", "no grid")
    _point_out(whole, close, patch)
    figure.text(0, 0.965, "The exact geometry of a ReLU network", size=19, weight="bold", color=INK)
    return figure


def _bare(ax: Axes, title: str, remark: str) -> None:
    ax.set(xticks=[], yticks=[], xlabel="", ylabel="", title="")
    ax.set_title(title, loc="left", size=10, weight="bold", color=INK, pad=5)
    ax.set_title(remark, loc="right", size=10, color=_QUIET, pad=5)
    if legend := ax.get_legend():
        legend.remove()


def _busy_patch(found: Regions, edge: Boundary) -> Box:
    """The small square on the right in which the boundary has most corners."""
    corners = edge.vertices
    radius = np.ptp(corners, axis=0).max() / _ZOOM / 2
    centres = corners[(corners[:, 0] > 0) & (corners[:, 1] < 0)]
    nearby = np.abs(centres[:, None] - corners).max(axis=2) < radius
    return Box.around(centres[nearby.sum(axis=1).argmax()], radius)


def _point_out(whole: Axes, close: Axes, patch: Box) -> None:
    (left, bottom), (right, top) = patch.lower, patch.upper
    whole.add_artist(
        Rectangle((left, bottom), right - left, top - bottom, fill=False, ec=INK, zorder=5)
    )
    for height in (bottom, top):
        line = ConnectionPatch((right, height), (left, height), whole.transData, close.transData)
        line.set(color=INK, linewidth=0.7, zorder=5)
        close.add_artist(line)
