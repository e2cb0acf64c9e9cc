"""Pictures of linear regions."""

from __future__ import annotations

from typing import Literal, get_args

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from conefold.arrays import Floats, as_floats
from conefold.errors import InputError
from conefold.queries import Region, Regions, outlines
from conefold.queries.convex.result import faces_of, problem_of
from conefold.sets import Box
from conefold.views import shading
from conefold.views.canvas import LINES, Canvas, one_ink
from conefold.views.framing import mark_missing
from conefold.views.picture import Extras, Picture
from conefold.views.style import INK, PALETTE, tint
from conefold.views.territories import class_labels, fill_territories
from conefold.views.window import window_around
from conefold.wording import counted

Shade = Literal["mosaic", "class", "gradient", "size"]

_LINE_SHARE = 0.05  # of a typical region's width
_THINNEST, _THICKEST = 0.05, 0.7  # points


def draw_regions(
    regions: Regions, ax: Axes | None, extras: Extras, *, shade: Shade | ArrayLike = "mosaic"
) -> Axes:
    picture = Picture(problem_of(regions), extras)
    shade = _as_shade(shade, len(regions))
    cells = outlines.region_cells(regions)
    canvas = picture.open(ax, cells.vertices)
    if not regions.complete:
        mark_missing(canvas, picture.problem, "regions\nleft out")
    polygons = canvas.outline(cells)
    _fill(picture, canvas, regions, polygons, shade)
    _outline(canvas, polygons)
    if canvas.dimension == 1:
        picture.graph(canvas, cells)
    title = counted(len(regions), "linear region")
    if not regions.complete:
        title = f"Incomplete: {title} of the partition"
    return picture.close(canvas, title, alarm=not regions.complete)


def draw_region(region: Region, ax: Axes | None, extras: Extras) -> Axes:
    """One region, close up; or picked out, on axes that show the others."""
    alone = outlines.alone(region)
    picture, cells = Picture(problem_of(alone), extras), outlines.region_cells(alone)
    window, vertices = None, cells.vertices
    if cells.is_bounded:
        window = Box.enclosing(vertices)
    elif ax is None or not ax.has_data():
        window = window_around(vertices, picture.problem)
    canvas = picture.open(ax, vertices, window=window)
    polygons = canvas.outline(cells)
    colour = tint(PALETTE[1], 0.2)[None]
    canvas.fill(polygons, one_ink(polygons), colour, alpha=0.75, zorder=LINES)
    canvas.stroke(polygons, edgecolors=INK, linewidths=1.3, joinstyle="round", zorder=LINES)
    if canvas.dimension == 1:
        picture.graph(canvas, cells)
    return picture.close(canvas, "One linear region", snug=not cells.is_bounded)


def _outline(canvas: Canvas, polygons: outlines.Outlines) -> None:
    """Lines thin out as regions crowd, and are left out where they would hide the colours."""
    side = 72 * min(canvas.ax.bbox.size) / canvas.ax.figure.dpi  # points
    n_across = max(1, int(np.count_nonzero(polygons.counts))) ** (1 / canvas.dimension)
    width = min(_LINE_SHARE * side / n_across, _THICKEST)
    if width >= _THINNEST:
        canvas.stroke(polygons, edgecolors=INK, linewidths=width, alpha=0.45)


def _as_shade(shade: Shade | ArrayLike, n_regions: int) -> str | Floats:
    if isinstance(shade, str):
        if shade in get_args(Shade):
            return shade
        given = repr(shade)
    else:
        values = as_floats(shade, "shade", infinite=True)
        if values.shape == (n_regions,):
            return values
        given = f"of shape {values.shape}"
    raise InputError(
        f"shade is {given}; choose one of {', '.join(map(repr, get_args(Shade)))}, "
        f"or give a number for each of the {n_regions:,} regions"
    )


def _fill(
    picture: Picture,
    canvas: Canvas,
    regions: Regions,
    polygons: outlines.Outlines,
    shade: str | Floats,
) -> None:
    if not isinstance(shade, str):
        shading.fill_by_value(canvas, polygons, shade, "value")
    elif shade == "class":
        parts = outlines.class_cells(regions, picture.search)
        labels, colours = class_labels(regions.network), picture.choose_colours(parts.winners)
        fill_territories(canvas, canvas.outline(parts), parts.winners, labels, colours, grain=True)
    elif shade == "gradient":
        norms = outlines.gradient_norms(picture.problem, faces_of(regions).batch.patterns)
        shading.fill_by_value(canvas, polygons, norms, "gradient norm")
    elif shade == "size":
        size = "area" if canvas.dimension == 2 else "length"
        shading.fill_by_value(canvas, polygons, regions.volumes(), size, log=True)
    else:
        shading.fill_mosaic(canvas, polygons)
