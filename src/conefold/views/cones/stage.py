"""Axes of two or three dimensions, on which convex sets are drawn as far as a window reaches."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.patheffects import withStroke
from mpl_toolkits.mplot3d import art3d  # type: ignore[import-untyped, unused-ignore]

from conefold.arrays import Floats
from conefold.cones.cells import Cell, Inequalities
from conefold.errors import InputError
from conefold.sets import Box, Polyhedron
from conefold.views.style import GREY, INK, PALE, new_axes, tint
from conefold.views.window import as_window

MARGIN = 0.18  # around what must be seen, as a share of its extent
UNEVEN = 8.0  # axes whose extents differ by more than this get scales of their own
_TOUCHING = 1e-7  # as a share of the window


class Stage:
    """`ax`, made ready. On axes that already hold a picture, its window and its look are kept."""

    def __init__(self, ax: Axes | None, landmarks: Floats, window: Box | None) -> None:
        """`landmarks` (n, dimension) are the points that the window must show by default."""
        self.dimension = landmarks.shape[1]
        self.is_new = ax is None or not ax.has_data()
        if window is not None:
            window = as_window(window, self.dimension)
        self.ax: Any = _axes(ax, self.dimension)
        if window is None and not self.is_new:
            limits = [getattr(self.ax, f"get_{name}lim")() for name in "xyz"[: self.dimension]]
            window = Box(*np.sort(limits).T)
        self.window = window or _around(landmarks)
        self.size = self.window.upper - self.window.lower
        for axis, name in enumerate("xyz"[: self.dimension]):
            getattr(self.ax, f"set_{name}lim")(self.window.lower[axis], self.window.upper[axis])
        if self.is_new:
            self._dress()

    def outline(self, convex: Polyhedron) -> tuple[int, list[Floats]]:
        """The visible part's dimension, and its point, segment, polygon or a solid's polygons."""
        # In the window's own coordinates every axis has the same size.
        seen = Inequalities.closed(convex.A, convex.b).before(np.diag(self.size), self.window.lower)
        cube = Box(np.zeros(self.dimension), 1.0).as_polyhedron()
        seen &= Inequalities.closed(cube.A, cube.b)
        cell = Cell(seen)
        parts = [] if cell.is_empty else [cell.vertices]
        if cell.dimension == 3:
            reach = _TOUCHING * np.linalg.norm(seen.A, axis=1)
            touching = np.unique(seen.b - cell.vertices @ seen.A.T < reach, axis=1)
            parts = [cell.vertices[rows] for rows in touching.T if rows.sum() >= 3]
        return cell.dimension, [self.window.lower + _in_turn(part) * self.size for part in parts]

    def paint(self, sets: Iterable[tuple[Polyhedron, Any]], *, zorder: float = 2) -> None:
        """Draw closed sets, each in its colour."""
        polygons, colours = [], []
        for convex, colour in sets:
            dimension, parts = self.outline(convex)
            if dimension == 0:
                self.dots(parts[0], color=colour, ms=9, mec="white", zorder=zorder + 5)
            elif dimension == 1:
                self.lines(parts, colors=[colour], linewidths=3.5, zorder=zorder + 1)
            else:
                polygons += parts
                colours += [colour] * len(parts)
        faces = [tint(to_rgb(colour), 0.3) for colour in colours]
        opacity = 0.92 if self.dimension == 2 else 0.8
        self.polygons(polygons, facecolors=faces, edgecolors="white", alpha=opacity, zorder=zorder)

    def polygons(self, corners: list[Floats], **style: Any) -> None:
        if corners and self.dimension == 3:
            self.ax.add_collection3d(art3d.Poly3DCollection(corners, **style))
        elif corners:
            self.ax.add_collection(PolyCollection(corners, **style), autolim=False)

    def lines(self, ends: Iterable[Floats], **style: Any) -> None:
        if segments := list(ends):
            kind = art3d.Line3DCollection if self.dimension == 3 else LineCollection
            self.ax.add_collection(kind(segments, capstyle="round", **style), autolim=False)

    def dots(self, points: Floats, **style: Any) -> None:
        self.ax.plot(*points[self.window.contains(points)].T, **{"marker": "o", "ls": ""} | style)

    def arrow(self, start: Floats, step: Floats) -> None:
        if self.dimension == 3:
            self.ax.quiver(*start, *step, color=INK, lw=2, arrow_length_ratio=0.14, zorder=6)
        else:
            look = {"arrowstyle": "-|>", "color": INK, "lw": 2, "shrinkA": 0, "shrinkB": 0}
            self.ax.annotate("", start + step, start, arrowprops=look, size=15, zorder=6)

    def write(self, place: Floats, text: str, **style: Any) -> None:
        if self.window.contains(place):
            halo = [withStroke(linewidth=2.5, foreground="white", alpha=0.7)]
            look = {"ha": "center", "va": "center", "color": INK, "path_effects": halo, "zorder": 9}
            self.ax.text(*place, text, **look | style)

    def label(self, place: Floats, text: str, along: Floats, away_from: Floats) -> None:
        """Write beside a `place` on a line, on the side that a direction does not point to."""
        line = along / self.size
        aside = np.cross(line, self._camera()) if self.dimension == 3 else line[::-1] * [1, -1]
        aside *= -1 if aside @ (away_from / self.size) > 0 else 1
        self.write(place + self.step(aside * self.size, 0.025 * self.dimension), text, size=13)

    def turn(self, score: Callable[[Floats], float]) -> None:
        """In 3-D, look from where the score is best. It takes the direction to the camera."""
        if self.dimension == 3 and self.is_new:
            views = product(
                (22, -22), (angle for angle in range(360) if angle % 90 in (25, 40, 65))
            )
            self.ax.view_init(*max(views, key=lambda view: score(_towards(*view)) + view[0] / 400))

    def _camera(self) -> Floats:
        return _towards(self.ax.elev, self.ax.azim)

    def step(self, direction: Floats, share: float) -> Floats:
        """A vector along `direction` that is this share of the window long."""
        return direction * (share / (np.linalg.norm(direction / self.size) or 1.0))

    def _dress(self) -> None:
        ax, is_even = self.ax, self.size.max() <= UNEVEN * self.size.min()
        ax.tick_params(colors=GREY, labelsize=8)
        ax.locator_params(nbins=5)
        if self.dimension == 2:
            ax.set_aspect("equal" if is_even else "auto")
            ax.spines[:].set_color(PALE)
            return
        ax.set_box_aspect(tuple(self.size) if is_even else (1, 1, 1), zoom=1.05)
        ax.computed_zorder = False
        ax.tick_params(pad=-2)
        for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
            axis.set_pane_color(tint(PALE, 0.6))
            axis.line.set_color(PALE)
        ax.grid(False)


def check_dimension(n_coordinates: int) -> None:
    if n_coordinates not in (2, 3):
        raise InputError(
            f"cones and their sets are drawn in 2 or 3 coordinates, not {n_coordinates}; "
            "cf.plot(cf.trace(net, X, y)) shows layers of any width"
        )


def _axes(ax: Axes | None, dimension: int) -> Axes:
    """Axes of the right dimension. Empty flat ones give up their place to 3-D ones."""
    if ax is None:
        return new_axes(projection="3d" if dimension == 3 else None)
    if (ax.name == "3d") == (dimension == 3):
        return ax
    place, figure = ax.get_subplotspec(), ax.figure
    if dimension == 2 or place is None or ax.has_data():
        kind = 'with projection="3d"' if dimension == 3 else "that are flat"
        raise InputError(f"this picture has {dimension} dimensions; give axes {kind}, or none")
    ax.remove()
    solid: Axes = figure.add_subplot(place, projection="3d")
    return solid


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def _towards(elevation: float, azimuth: float) -> Floats:
    up, around = np.radians([elevation, azimuth])
    return np.array([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])


def _around(landmarks: Floats) -> Box:
    lower, upper = landmarks.min(axis=0), landmarks.max(axis=0)
    sizes = upper - lower
    longest = sizes.max() or np.abs(upper).max() or 1.0
    sizes = np.where((sizes == 0) | (UNEVEN * sizes >= longest), longest, sizes)
    centre, reach = (lower + upper) / 2, (0.5 + MARGIN) * sizes
    return Box(centre - reach, centre + reach)


def _in_turn(corners: Floats) -> Floats:
    """A flat polygon's corners, in order around it."""
    offsets = corners - corners.mean(axis=0)
    across, up = np.linalg.svd(offsets)[2][:2] @ offsets.T
    return corners[np.argsort(np.arctan2(up, across))]
