"""The exact regions and boundary on one plane, as the arrays that the page draws."""

from __future__ import annotations

from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from conefold.arrays import Floats, Integers, Words
from conefold.errors import Incomplete
from conefold.network import Network
from conefold.queries import boundary
from conefold.queries.outlines import Cells, gradient_norms, logits_at
from conefold.queries.problem import Problem
from conefold.queries.running import Options, Run
from conefold.search.records import Batch, Goal
from conefold.sets import Box, Slice
from conefold.views.points import place_points
from conefold.views.report import limits
from conefold.views.report.census import contest
from conefold.views.report.effort import Effort
from conefold.views.report.extents import close_up
from conefold.views.report.packing import as_shares
from conefold.views.report.slicing import Cut
from conefold.views.report.subject import Subject
from conefold.views.style import PALETTE
from conefold.wording import counted

_NEAR, _MOST_ZOOM = 4, 2**16
_MOST_GRAPHS = len(PALETTE)


class Plane(NamedTuple):
    cut: Cut
    regions: int
    polygons: int  # a region that the boundary crosses has several
    pieces: int | None  # of the boundary; None if time ran out
    remarks: list[str]  # what is left out
    drawing: dict[str, Any] | None  # for the script; None if nothing was found in time


def map_plane(subject: Subject, cut: Cut, effort: Effort, share: float, most: int) -> Plane:
    """Search a cut for at most `most` polygons, in about a `share` of the time that is left."""
    called = f"The slice “{cut.title}”" if cut.title else "The domain"
    reason, is_late, zoom = "", False, 1
    while zoom <= _MOST_ZOOM:
        box = close_up(cut.box, cut.focus if zoom <= _NEAR else _aside(subject, cut), zoom)
        domain = subject.cut(cut.origin, cut.directions, box, cut.names)
        problem = contest(subject.network, domain)
        cells, timed_out = _search(problem, effort.options(share / 2), most)
        if cells is not None:
            break
        is_late |= timed_out
        zoom *= max(4, zoom) if timed_out else max(2, zoom // 4)  # a try that is late costs most
        reason = "takes too long to search" if is_late else f"has more than {most:,} polygons"
    else:
        remark = effort.omit(
            f"{called} {reason}, even close up, and is not drawn.", for_time=is_late
        )
        return Plane(cut, 0, 0, None, [remark], None)

    remarks = []
    if zoom > 1:
        less = f"{called} {reason}, so only a close-up is drawn: 1/{zoom:,} of each axis."
        remarks.append(effort.omit(less, for_time=is_late))
    drawing = _polygons(cells, box) | _frame(domain, box) | _data(subject, problem, box)
    try:
        edge = boundary(subject.network, domain, **effort.keywords(max(share, 0.5)))
    except Incomplete:
        late = f"{called} is drawn without the line of its boundary, as time ran out."
        remarks.append(effort.omit(late, for_time=True))
        pieces, ends = None, np.zeros((0, len(box.lower)))
    else:
        pieces, ends = len(edge), edge.vertices[edge.faces.ravel()]
    if len(subject.X) > limits.POINTS:
        remarks.append(f"{limits.POINTS:,} of the {counted(len(subject.X), 'row')} are drawn.")
    drawing["boundary"] = as_shares(ends, box)
    return Plane(cut, len(drawing["gradients"]), len(cells.faces), pieces, remarks, drawing)


def bending_layers(network: Network) -> list[int]:
    return [index for index, layer in enumerate(network.layers) if layer.can_cut.any()]


def _aside(subject: Subject, cut: Cut) -> Floats:
    """A point beside the focus. Folds often meet at a round point, which no close-up thins out."""
    box = cut.box
    point = cut.focus + (box.upper - cut.focus) * np.array([0.031, 0.017])[: len(cut.focus)]
    is_box = isinstance(subject.cut(cut.origin, cut.directions, box, cut.names).within, Box)
    return point if is_box else cut.focus


def _search(problem: Problem, options: Options, most: int) -> tuple[Cells | None, bool]:
    """Each region's part for each class, unless they are too many; and whether time ran out."""
    run = Run(problem, Goal.CLASS_CELLS, options)
    batches, count = [], 0
    with closing(run.rounds()) as rounds:
        for due, _ in rounds:
            batches += due
            count += sum(len(batch.table) for batch in due)
            if count > most:
                return None, False
    if not run.complete:
        return None, True
    return Cells(run.faces(Batch.join(batches)).with_vertices), False


def _polygons(cells: Cells, box: Box) -> dict[str, Any]:
    problem, patterns = cells.problem, cells.batch.patterns
    corners, counts = cells.vertices, cells.batch.table["n_points"]
    n_layers = len(bending_layers(problem.network))
    partings = _partings(problem, patterns)
    starts = partings < max(n_layers, 1)
    found = {
        "corners": as_shares(corners, box),
        "counts": counts.astype(np.uint16),
        "winners": cells.winners.astype(np.min_scalar_type(problem.network.n_classes)),
        "partings": partings.astype(np.min_scalar_type(n_layers + 1)),
        "gradients": _logarithms(gradient_norms(problem, patterns[starts])),
    }
    n_outputs = problem.network.n_outputs
    if n_outputs <= (_MOST_GRAPHS if len(box.lower) == 1 else 1):
        logits = logits_at(problem, corners)
        low, high = logits.min(), logits.max()
        levels = (logits - low) / (high - low) if high > low else np.full_like(logits, 0.5)
        found |= {"levels": levels.astype(np.float32), "levelRange": [low, high]}
    return found


def _partings(problem: Problem, patterns: Words) -> Integers:
    """(cells,): how many bending layers treat each cell as they do the one before it.

    The search gives cells in the order of their patterns, so the cells that make up a region of
    the first few layers follow each other, and these numbers hold every coarser partition.
    """
    layers = problem.network.layers
    sizes = [layers[index].can_cut.sum() for index in bending_layers(problem.network)]
    owners, changes = np.repeat(np.arange(len(sizes)), sizes), patterns[1:] ^ patterns[:-1]
    partings = np.full(len(changes), max(len(sizes), 1))
    for layer in reversed(range(len(sizes))):
        partings[(changes & problem.layout.pack(owners[None] == layer)).any(axis=1)] = layer
    return np.append(0, partings)


def _logarithms(values: Floats) -> Any:
    """To base 10, which float32 holds whatever the units."""
    with np.errstate(divide="ignore"):
        return np.log10(values).astype(np.float32)


def _frame(domain: Slice, box: Box) -> dict[str, Any]:
    """The axes, and how a point of the picture becomes the network's input."""
    return {
        "axes": domain.names,
        "lower": box.lower.tolist(),
        "upper": box.upper.tolist(),
        "origin": domain.origin,
        "directions": domain.directions,
    }


def _data(subject: Subject, problem: Problem, box: Box) -> dict[str, Any]:
    rows = subject.some_rows(limits.POINTS)
    if not len(rows):
        return {}
    points = place_points(problem, subject.X[rows], None, None)
    inside = box.contains(points.places)
    return {
        "points": as_shares(points.places[inside], box),
        "groups": subject.points.groups[rows[inside]].astype(np.uint32),
        "projected": points.projected[inside].astype(np.uint8),
    }
