"""From a sketch to polytopes that hold every row and exclude every foreign one.

A *stray* is a row that no polytope of its class holds in the sketch. It gets a small polytope of
its own, and is carved out of any foreign one. All the new facets pass close to it, so a wrong
label costs units but hardly any accuracy.
"""

from typing import NamedTuple

import numpy as np

from conefold.arrays import Booleans, Floats, Integers
from conefold.construct.covering.carving import carve, surround
from conefold.construct.covering.cover import Cover, Facet, Part
from conefold.construct.covering.layout import Layout
from conefold.construct.refusals import too_many_units

_BAND = 2.0**-8  # within this share of the soft margin, a plane does not decide a row


class _Draft(NamedTuple):
    """One of the sketch's polytopes."""

    label: int
    facets: list[Facet]
    heights: Floats  # (rows,): at most −1 where a row is clearly inside, at least 1 where outside
    distances: Floats  # (rows,): the summed violations


def mend(
    points: Floats, labels: Integers, layout: Layout, *, spare: int, max_units: int
) -> tuple[Cover, Booleans]:
    """The cover, and the rows (rows,) that it honours: all but at most `spare` strays."""
    drafts = [_draft(points, labels, layout, group) for group in range(len(layout.labels))]
    homes, distances = _homes(labels, drafts)
    honoured = _honoured(labels, homes >= 0, distances, spare)
    cover, strays = Cover(), honoured & (homes < 0)

    def check_size(coming: int = 0) -> None:
        if cover.least_units + coming > max_units:
            raise _too_large(max_units, int((homes < 0).sum()), len(labels))

    # Only strays that nearly coincide share a polytope, which costs a facet and four more units.
    check_size(coming=5 * len(np.unique(np.round(8 * points[strays]), axis=0)))
    for label in np.unique(labels[strays]).tolist():  # first, as they reach the limit soonest
        rows = np.flatnonzero(strays & (labels == label))
        foreign = np.flatnonzero(honoured & (labels != label))
        for part in surround(cover, points, rows, foreign, label):
            cover.parts.append(part)
            check_size()
    for index, draft in enumerate(drafts):
        if len(members := np.flatnonzero(homes == index)):
            whole = Part(draft.label, tuple(map(cover.add_facet, draft.facets)), len(members))
            intruders = np.flatnonzero(honoured & (labels != draft.label) & (draft.heights < 1))
            for part in carve(cover, points, whole, members, intruders):
                cover.parts.append(part)
                check_size()
    return cover, honoured


def _draft(points: Floats, labels: Integers, layout: Layout, group: int) -> _Draft:
    planes, sides = np.nonzero(layout.sides == group)
    outwards = 1.0 - 2.0 * sides
    weights, biases = layout.weights[planes] * outwards[:, None], layout.biases[planes] * outwards
    values = weights @ points.T + biases[:, None]
    label = int(layout.labels[group])
    # Classes that are spread alike give a plane with no direction, which parts no rows.
    useful = (values[:, labels != label].max(axis=1) >= _BAND) & (np.ptp(values, axis=1) > _BAND)
    weights, biases, values = weights[useful], biases[useful], values[useful]
    lengths = np.linalg.norm(weights, axis=1)
    facets = list(map(Facet, weights / lengths[:, None], -biases / lengths, _BAND / lengths))
    heights = values.max(axis=0, initial=-np.inf) / _BAND
    return _Draft(label, facets, heights, 1 / lengths @ np.maximum(values, 0.0))


def _homes(labels: Integers, drafts: list[_Draft]) -> tuple[Integers, Floats]:
    """(rows,): the draft that holds each row best, or −1; and its distance from its class."""
    homes, heights = np.full(len(labels), -1), np.full(len(labels), -1.0)
    distances = np.full(len(labels), np.inf)
    for index, draft in enumerate(drafts):
        own = labels == draft.label
        deeper = own & (draft.heights < heights)
        homes[deeper], heights[deeper] = index, draft.heights[deeper]
        np.minimum(distances, draft.distances, out=distances, where=own)
    return homes, distances


def _honoured(labels: Integers, held: Booleans, distances: Floats, spare: int) -> Booleans:
    """(rows,): all but the `spare` strays furthest from their classes. No class loses every row."""
    may_go = ~held
    for label in np.setdiff1d(labels, labels[held]):
        rows = np.flatnonzero(labels == label)
        may_go[rows[distances[rows].argmin()]] = False
    strays = np.flatnonzero(may_go)
    honoured = np.ones(len(labels), dtype=bool)
    honoured[strays[np.argsort(-distances[strays], kind="stable")[:spare]]] = False
    return honoured


def _too_large(max_units: int, n_strays: int, n_rows: int) -> Exception:
    if not n_strays:
        return too_many_units(max_units, "although no row lies among other classes")
    share = -(-1000 * n_strays // n_rows) / 1000
    return too_many_units(
        max_units,
        f"as {n_strays:,} of the {n_rows:,} rows lie among other classes",
        f", or let them be misclassified with max_training_error={share:g}",
    )
