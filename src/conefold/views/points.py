"""Data points on top of a picture."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from conefold.arrays import Booleans, Floats, Integers, as_index, as_points
from conefold.errors import InputError
from conefold.network import Network
from conefold.queries.problem import Problem
from conefold.views.canvas import Canvas
from conefold.views.style import GREY, HALO, INK, MARKERS, literal, shortened

_VISIBLE = 2.0**-20  # a point further off the domain than this share of the data's spread is off it
_DEPTH = 0.8  # darkens a class's colour, to stand out on its territory
_FLOOR = 0.03  # the height of points on a line, as a share of the axes


@dataclass(frozen=True, eq=False)
class Points:
    """Points where a picture shows them. Labels are sorted into `groups`, which may be classes."""

    places: Floats  # (n, dimension)
    projected: Booleans  # (n,): whether the point itself lies off the domain's line or plane
    groups: Integers  # (n,): an index into `group_names`
    group_names: Sequence[str]
    by_class: bool
    notes: Mapping[int, str]

    @property
    def classes(self) -> Integers:
        return self.groups if self.by_class else self.groups[:0]


def place_points(
    problem: Problem,
    points: ArrayLike | None,
    labels: ArrayLike | None,
    notes: Mapping[int, str] | None,
) -> Points:
    """Find where the network's inputs `points` (n, inputs) fall in the picture."""
    net, flat = problem.network, problem.flat
    if points is None and (labels is not None or notes):
        raise InputError("labels and notes belong to points; give points too")
    X = np.zeros((0, net.n_inputs)) if points is None else as_points(points, net.input_shape)[0]
    places = (problem.slice.coordinates(X) if problem.slice else X)[:, flat.free]
    shadows = problem.inputs(flat.embed(places))
    spread = np.abs(X).max(axis=0, initial=0.0) + np.abs(shadows).max(axis=0, initial=0.0)
    projected = np.any(np.abs(X - shadows) > _VISIBLE * spread, axis=1)
    notes = {as_index(row, len(X), "a key of notes"): text for row, text in (notes or {}).items()}
    return Points(places, projected, *_sort_labels(labels, len(X), net), notes)


def draw_points(canvas: Canvas, points: Points, colours: Floats) -> None:
    """Draw the points within the window, in the `colours` (classes, 3) of their classes."""
    inside = canvas.window.contains(points.places) if len(points.places) else points.projected
    if not inside.any():
        return
    places = points.places
    if canvas.dimension == 1:
        places = np.column_stack([places, np.full(len(places), _FLOOR)])
    size = float(np.clip(100 / np.sqrt(inside.sum()), 1.5, 5.5))
    large = ~points.projected & points.projected.any()  # these few are really where they appear
    by_colour = points.by_class
    for group in np.unique(points.groups[inside]):
        face = tuple(_DEPTH * colours[group]) if by_colour else "white"
        marker, edge = MARKERS[group % len(MARKERS)], "white" if by_colour else INK
        style: dict[str, Any] = {"marker": marker, "mfc": face, "linestyle": "none"}
        for rows, scale, rim in ((~large, 1.0, edge), (large, 1.7, INK)):
            x, y = places[inside & rows & (points.groups == group)].T
            dots = Line2D(x, y, ms=size * scale, mec=rim, mew=size * scale / 9, **style)
            dots.set(transform=canvas.transform, zorder=2 + scale, rasterized=len(x) > 10_000)
            dots.set(clip_on=False, in_layout=False)  # a point on the frame is drawn whole
            canvas.ax.add_artist(dots)
        if name := shortened(points.group_names[group]):
            canvas.key[f"labelled {name}"] = Line2D([], [], mec=INK, mew=0.5, **style)
    if points.projected[inside].any():
        note = "small points are\nprojected" if large[inside].any() else "points are\nprojected"
        canvas.key[note] = Line2D([], [], marker=".", color=GREY, linestyle="none")
    for row, text in points.notes.items():
        if inside[row]:
            _write_beside(canvas, places[row], text)


def _write_beside(canvas: Canvas, place: Floats, text: str) -> None:
    low, high = canvas.window.lower[-1], canvas.window.upper[-1]
    at_top = canvas.dimension == 2 and place[1] > high - (high - low) / 10
    offset = (0, -17 if at_top else 9)
    note = canvas.ax.annotate(
        literal(text), tuple(place), offset, canvas.transform, "offset points"
    )
    note.set(horizontalalignment="center", color=INK, path_effects=[HALO], zorder=4)


def _sort_labels(
    labels: ArrayLike | None, count: int, net: Network
) -> tuple[Integers, Sequence[str], bool]:
    """Each label's group, the groups' names, and whether the groups are the network's classes."""
    unlabelled = np.zeros(count, np.int64), [""], False
    if labels is None:
        return unlabelled
    given = np.asarray(labels, dtype=object).ravel()
    if len(given) != count:
        raise InputError(f"there are {count} points but {len(given)} labels; give one for each")
    found, groups = np.unique([_as_text(label) for label in given], return_inverse=True)
    indices = [str(index) for index in range(net.n_classes)]
    for names in (net.class_names or indices, indices):
        known = {_as_text(name): index for index, name in enumerate(names)}
        if all(text in known for text in found):
            classes = np.array([known[text] for text in found], np.int64)
            return classes[groups], net.class_names or indices, True
    return (groups, found.tolist(), False) if len(found) <= len(MARKERS) else unlabelled


def _as_text(label: object) -> str:
    """A table may hold the class 7 as 7.0."""
    return str(label).strip().removesuffix(".0")
