"""Following data through a network."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from conefold.arrays import Integers, read_only
from conefold.cones.algebra import MAX_ENTRIES, dense, spectrum
from conefold.cones.flow import Flow
from conefold.cones.folding import Source, as_network, compose, spans
from conefold.cones.mixing import Separation, as_classes, separation
from conefold.cones.points import as_rows, blocks
from conefold.cones.traces import LayerTrace, Sample, Trace
from conefold.errors import InputError
from conefold.network import Layer
from conefold.tolerance import MEMBERSHIP

MAX_RANK_WORK = 2**34  # a matrix's entries times its shorter side: about 2,500 × 2,500
KEPT_FOR_PICTURES = 1500  # rows


def trace(net: Source, X: ArrayLike, y: ArrayLike | None = None) -> Trace:
    """What each ReLU layer, and then the output, does to the rows of `X` and to their classes `y`.

    Rows *merge* when all of a layer's outputs agree to within float64 rounding. Labels may be of
    any kind. With them, the time grows as the square of the number of rows.

    >>> from conefold.network import Network
    >>> net = Network.from_arrays([[[1.0]], [[1.0]]], [0, 0])
    >>> found = trace(net, [[-2], [-1], [3]], ["a", "b", "b"])
    >>> found.culprit.name, found.culprit.after.merged_rows.tolist()
    ('layer 0', [0, 1])
    """
    network = as_network(net)
    runs = spans(network)
    points, _ = as_rows(X, network.input_shape)
    if not len(points):
        raise InputError("X has no rows; trace needs at least one point")
    names, classes = (None, None) if y is None else as_classes(y, len(points))

    def stand(flow: Flow, groups: Integers) -> Separation | None:
        if classes is None or not classes.any():
            return None
        return separation(flow, groups, classes, network.dtype)

    flow = Flow.exact(points)
    groups = flow.groups(np.arange(len(points)))
    inputs = before = stand(flow, groups)
    steps: list[tuple[str, int | None, slice | None]] = []
    if network.clip is not None and not network.clip.contains(points).all():
        steps.append(("clip", None, None))
    for run in runs:
        is_relu = network.layers[run.stop - 1].can_cut.any()
        steps.append((f"layer {run.stop - 1}" if is_relu else "output", run.stop - 1, run))

    layers = []
    for name, index, span in steps:
        if span is None:
            assert network.clip is not None
            flow, layer = Flow.exact(np.clip(points, network.clip.lower, network.clip.upper)), None
        else:
            flow, layer = flow.through(network.layers[span]), compose(network.layers[span])
        groups = flow.groups(groups)
        rank, condition = _rank_and_condition(layer)
        dead, always_on, faces = _activity(flow, layer)
        after = stand(flow, groups)
        layers.append(
            LayerTrace(
                name=name,
                index=index,
                width=flow.values.shape[1],
                rank=rank,
                condition=condition,
                dead=dead,
                always_on=always_on,
                faces=faces,
                n_distinct=int(np.sum(groups == np.arange(len(groups)))),
                before=before,
                after=after,
            )
        )
        before = after
    kept = np.sort(np.random.default_rng(0).permutation(len(points))[:KEPT_FOR_PICTURES])
    labels = None if names is None or classes is None else read_only(names[classes])
    return Trace(network, tuple(layers), len(points), labels, inputs, Sample(kept, points[kept]))


def _rank_and_condition(layer: Layer | None) -> tuple[int | None, float | None]:
    if layer is None:
        return None, None
    entries = layer.n_inputs * layer.n_outputs
    if entries > MAX_ENTRIES or entries * min(layer.weight.shape) > MAX_RANK_WORK:
        return None, None
    found = spectrum(dense(layer.weight))
    return found.rank, found.condition


def _activity(flow: Flow, layer: Layer | None) -> tuple[Integers, Integers, Integers]:
    """The units that are on in no row and in all, and how many rows have 0, 1, … units on."""
    if layer is None or not layer.can_cut.any():
        return (read_only(np.zeros(0, np.int64)),) * 3
    relu, count = layer.can_cut, len(flow.values)
    by_unit, by_row = np.zeros(len(relu), np.int64), np.empty(count, np.int64)
    for rows in blocks(*flow.values.shape):
        on = (flow.values[rows] > MEMBERSHIP * flow.bulk[rows]) & relu
        by_unit += on.sum(axis=0)
        by_row[rows] = on.sum(axis=1)
    return (
        read_only(np.flatnonzero(relu & (by_unit == 0))),
        read_only(np.flatnonzero(by_unit == count)),
        read_only(np.bincount(by_row, minlength=int(relu.sum()) + 1)),
    )
