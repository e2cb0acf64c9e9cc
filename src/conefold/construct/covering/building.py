"""From labelled rows to a network that has been checked on them."""

from typing import NamedTuple

import numpy as np

from conefold.arrays import Floats, Integers
from conefold.construct import checking
from conefold.construct.construction import Construction
from conefold.construct.covering.cover import Cover, Facet, Part
from conefold.construct.covering.mending import mend
from conefold.construct.covering.sketching import sketch
from conefold.construct.covering.wiring import wire
from conefold.construct.refusals import NotSeparable, named_rows, too_many_units
from conefold.construct.scaling import Scaling
from conefold.construct.threads import one_blas_thread
from conefold.network import Network


class Built(NamedTuple):
    network: Construction
    scorer: Network  # from the features to a score for each part; the lowest wins
    parts: list[Part]  # the one with most rows first
    spread: Floats  # (features,): the unit in which each feature's distances are measured


def build(points: Floats, labels: Integers, n_classes: int, *, spare: int, max_units: int) -> Built:
    """A network that is one-hot on all but at most `spare` rows. Equal rows must have one label."""
    scaling = Scaling.of(points)
    if (labels == labels[0]).all():  # the other classes were outvoted, so all of space will do
        everywhere = Facet(np.zeros(points.shape[1]), 1.0, 1.0)
        cover = Cover([everywhere], [Part(int(labels[0]), (0,), len(labels))])
        honoured = np.ones(len(labels), dtype=bool)
    else:
        standard = scaling(points)
        with one_blas_thread():
            layout = sketch(standard, labels, max_units)
            cover, honoured = mend(standard, labels, layout, spare=spare, max_units=max_units)
    cover.parts.sort(key=lambda part: -part.n_rows)
    layers, scoring = wire(cover, scaling, n_classes)
    net = Construction(layers)
    if net.n_units > max_units:
        mend_it = ", or allow some errors with max_training_error"
        raise too_many_units(max_units, f"namely {net.n_units:,}", mend_it)
    net = _checked(net, points, labels, np.flatnonzero(honoured))
    return Built(net, Network([*net.layers[:2], scoring]), cover.parts, scaling.spread)


def _checked(net: Construction, points: Floats, labels: Integers, rows: Integers) -> Construction:
    """`net` in float32 if it is then still one-hot on the `rows`, or else as it is."""
    points, targets = points[rows], np.eye(net.n_outputs)[labels[rows]]
    single = checking.rounded(net)
    checks = (checking.missed_in_float32, checking.missed_rows)
    if single is not None and not any(len(check(single, points, targets)) for check in checks):
        return single
    if len(missed := rows[checking.missed_rows(net, points, targets)]):
        raise NotSeparable(
            f"float64 cannot tell {named_rows(missed)} from rows of other classes; round the "
            "features, or subtract any large offset from them",
            missed,
        )
    return net
