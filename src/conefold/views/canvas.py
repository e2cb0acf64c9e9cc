"""Axes that show a window on a domain, and the few kinds of mark that are made on them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.path import Path
from matplotlib.transforms import Transform

from conefold.arrays import Floats, Integers
from conefold.queries.outlines import Cells, Outlines
from conefold.sets import Box

# Everything lies under matplotlib's own layers, which start at 1, so that users can draw on top.
BACKDROP, FILLS, EDGES, PLATEAUS, LINES = 0.1, 0.2, 0.3, 0.4, 0.9

_MOST_VECTORS = 100_000  # more corners than this go into an SVG or PDF as pixels
_LONGEST_PATH = 200_000  # corners; the renderer has a limit on what one stroke may cover


@dataclass(frozen=True, eq=False)
class Canvas:
    """In one dimension, an interval is drawn as a band, from the height 0 to the height 1."""

    ax: Axes
    window: Box
    key: dict[str, Artist] = field(default_factory=dict)  # the legend's entries

    @property
    def dimension(self) -> int:
        return self.window.n_coordinates

    @property
    def transform(self) -> Transform:
        return self.ax.transData if self.dimension == 2 else self.ax.get_xaxis_transform()

    def outline(self, cells: Cells) -> Outlines:
        """The cells as polygons."""
        corners, counts = cells.outlines(self.window.lower, self.window.upper)
        if self.dimension == 2:
            return Outlines(corners, counts)
        ends = np.sort(corners.reshape(-1, 2), axis=1)
        heights = np.tile([0.0, 0.0, 1.0, 1.0], len(ends))
        return Outlines(np.column_stack([ends[:, [0, 1, 1, 0]].ravel(), heights]), 2 * counts)

    def fill(self, polygons: Outlines, inks: Integers, palette: Floats, **style: Any) -> None:
        """Fill each polygon with the row of `palette` (colours, 3) that `inks` (polygons,) names.

        All polygons of one colour are one path, which is quick and leaves no seams between them.
        """
        vertices, codes = _closed(polygons)
        colours = np.repeat(inks, _with_closing(polygons.counts))
        order = np.argsort(colours, kind="stable")
        used, starts = np.unique(colours[order], return_index=True)
        paths = [Path(vertices[rows], codes[rows]) for rows in np.split(order, starts)[1:]]
        style = {"linewidths": 0, "zorder": FILLS, **style}
        self._add(PathCollection(paths, facecolors=palette[used], **style), len(vertices))

    def stroke(self, polygons: Outlines, **style: Any) -> None:
        """Draw the polygons' edges."""
        vertices, codes = _closed(polygons)
        starts = np.flatnonzero(codes == Path.MOVETO)
        breaks = starts[np.unique(starts // _LONGEST_PATH, return_index=True)[1]]
        paths = list(map(Path, np.split(vertices, breaks)[1:], np.split(codes, breaks)[1:]))
        style = {"joinstyle": "bevel", "zorder": EDGES, **style}
        self._add(PathCollection(paths, facecolors="none", **style), len(vertices))

    def lines(self, segments: Floats, **style: Any) -> None:
        """Draw `segments` (n, 2, 2)."""
        style = {"capstyle": "round", "zorder": LINES, **style}
        self._add(LineCollection(list(segments), **style), 2 * len(segments))

    def _add(self, marks: PathCollection | LineCollection, n_corners: int) -> None:
        marks.set(transform=self.transform, rasterized=n_corners > _MOST_VECTORS, snap=False)
        marks.set_in_layout(False)  # it lies within the axes, and measuring it takes time
        self.ax.add_collection(marks, autolim=False)


def one_ink(polygons: Outlines) -> Integers:
    """The `inks` that give all polygons the first colour."""
    return np.zeros(len(polygons.counts), np.int64)


def _with_closing(counts: Integers) -> Integers:
    return np.asarray(counts + (counts > 0))


def _closed(polygons: Outlines) -> tuple[Floats, Any]:
    """The vertices and codes of one path, in which each polygon returns to its first corner."""
    counts = polygons.counts[polygons.counts > 0]
    stops = np.cumsum(counts)
    vertices = np.insert(polygons.corners, stops, polygons.corners[stops - counts], axis=0)
    codes = np.full(len(vertices), Path.LINETO)
    closings = stops + np.arange(len(counts))
    codes[closings - counts], codes[closings] = Path.MOVETO, Path.CLOSEPOLY
    return vertices, codes
