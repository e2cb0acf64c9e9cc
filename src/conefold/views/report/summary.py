"""The top of a report, in plain words: what the network is, and what was found."""

from __future__ import annotations

import math
from xml.etree.ElementTree import Element

import numpy as np

from conefold.network import Network
from conefold.network.layer import activation_name
from conefold.queries.convex.stepping import chunks
from conefold.sets import Box
from conefold.views.markup import Content, number, percent, table, tag
from conefold.views.report.census import Census
from conefold.views.report.subject import Subject
from conefold.wording import counted, listed

_MOST_CLASSES = 12
_MANY_DIMENSIONS = 20


def summary(subject: Subject, census: Census, omissions: list[str]) -> Element:
    words = tag(
        "div",
        tag("p", _network(subject)),
        tag("p", _domain(subject)),
        tag("p", *_findings(subject, census)),
        _accuracy(subject),
    )
    items = (tag("li", sentence) for sentence in omissions)
    left_out = tag("aside.remark", tag("h3", "Left out"), tag("ul", *items)) if omissions else None
    return tag("section.summary", words, _shares(subject, census), left_out)


def _network(subject: Subject) -> str:
    net = subject.network
    inputs = counted(net.n_inputs, "input")
    if subject.given_names or net.feature_names:
        inputs += f" ({listed(subject.input_names)})"
    elif sum(size > 1 for size in net.input_shape) > 1:
        inputs += f" ({' × '.join(map(str, net.input_shape))})"
    head = f", followed by a {net.head.replace('_', '-')}" if net.head else ""
    outputs = counted(net.n_outputs, "output")
    return f"This network takes {inputs} {_body(net)} to {outputs}{head}. {_rule(subject)}"


def _body(net: Network) -> str:
    bending = [layer for layer in net.layers if layer.can_cut.any()]
    if not bending:
        return "by one affine map"
    kinds = {activation_name(layer).replace("leaky", "leaky ReLU") for layer in bending}
    kind = kinds.pop() if len(kinds) == 1 else "mixed slopes"
    units = counted(net.n_units, "ReLU" if kind == "ReLU" else "unit")
    detail = "" if kind in ("ReLU", "mixed slopes") else f" ({kind})"
    return f"through {units}{detail} in {counted(len(bending), 'layer')}"


def _rule(subject: Subject) -> str:
    net = subject.network
    if subject.is_scalar:
        return "Its “boundary” on this page is where the output is 0."
    if net.n_outputs == 1:
        side = "above" if net.decision == "max" else "below"
        return f"It decides for {subject.class_names[1]} where its logit is {side} 0."
    end = "largest" if net.decision == "max" else "smallest"
    if net.class_names or net.head in ("softmax", "log_softmax"):
        return f"The class with the {end} output wins."
    return f"This page reads the outputs as scores of classes, of which the {end} wins."


def _domain(subject: Subject) -> str:
    problem, flat, size = subject.problem, subject.problem.flat, subject.dimension
    dimensions = counted(size, "dimension")
    if problem.slice is not None:
        shape = f"a slice of {dimensions} through the inputs"
    elif not len(flat.walls) and not flat.ties[:, :-1].any():
        shape = f"a box of {dimensions}"
    else:
        shape = f"a polyhedron of {dimensions}"
    fixed = [
        f"{subject.coordinate_names[index]} = {number(tie[-1])}"
        for index, tie in sorted(zip(flat.tied.tolist(), flat.ties.tolist(), strict=True))
        if not any(tie[:-1])
    ]
    if (cut := problem.slice) is not None:
        still = np.flatnonzero(~cut.directions.any(axis=0))
        fixed += [f"{subject.input_names[i]} = {number(cut.origin[i])}" for i in still]
        fixed = fixed if len(fixed) <= _MANY_DIMENSIONS else []
    held = f", at {listed(fixed)}" if fixed else ""
    ranges = _ranges(subject.axis_names, subject.window)
    if subject.is_bounded:
        return f"The domain is {shape}, with {ranges}{held}."
    guide = "around the data" if len(subject.X) else "where the first layer folds"
    return (
        f"The domain has {dimensions} and is unbounded{held}. Pictures and shares are of the part "
        f"{guide}, with {ranges}."
    )


def _ranges(names: list[str], box: Box) -> str:
    ends = [f"from {number(a)} to {number(b)}" for a, b in zip(box.lower, box.upper, strict=True)]
    if len(ends) > 2 and len(set(ends)) == 1:
        return f"each coordinate {ends[0]}"
    shown = [f"{name} {span}" for name, span in zip(names, ends, strict=True)]
    return listed(shown, most=5 if len(shown) <= 5 else 2)


def _findings(subject: Subject, census: Census) -> list[Content]:
    found: list[Content] = []
    if census.regions == 1 and census.complete:
        found += ["The whole domain is ", tag("strong", "one linear region"), ". "]
    elif census.regions > 1:
        count = counted(census.regions, "linear region")
        found += [
            "The network cuts the domain into ",
            tag("strong", f"exactly {count}" if census.complete else f"at least {count}"),
            ": convex pieces, on each of which it is one affine formula. ",
        ]
    if census.extremes is not None:
        low, high = map(number, census.extremes)
        found += ["Its output runs ", tag("strong", f"from {low} to {high}"), ". "]
    if census.shares is not None:
        top, winners = int(census.shares.argmax()), np.count_nonzero(census.shares)
        place = "the domain" if subject.is_bounded else "the part shown"
        amount = f"{'about ' * bool(census.samples)}{percent(census.shares[top])} of {place}"
        if winners == 1:
            amount = "every point that was tried" if census.samples else f"all of {place}"
        verb = "It has " if subject.is_scalar else "It decides for "
        rank = ", the largest share" if winners > 2 else ""
        found += [verb, tag("strong", subject.class_names[top]), f" on {amount}{rank}."]
    return found


def _accuracy(subject: Subject) -> Element | None:
    if not len(subject.X):
        return None
    rows = counted(len(subject.X), "row")
    if not subject.points.by_class or subject.is_scalar:
        return tag("p", f"The data have {rows}.")
    parts = chunks(subject.problem, len(subject.X))
    decisions = np.concatenate([subject.network.predict(subject.X[part]) for part in parts])
    right = int(np.sum(decisions == subject.points.groups))
    return tag("p", "On the data it gets ", tag("strong", f"{right:,} of {rows}"), " right.")


def _shares(subject: Subject, census: Census) -> Element | None:
    shares = census.shares
    if shares is None:
        return None
    order = np.argsort(-shares, kind="stable")
    shown = np.sort(order) if len(order) <= _MOST_CLASSES else order[:_MOST_CLASSES]
    rows: list[list[Content]] = []
    for index in shown:
        paint = f"width:{100 * shares[index]:.2f}%;background:{subject.class_colours[index]}"
        bar = tag("span.bar", tag("span", style=paint) if shares[index] else None)
        text = "not seen" if census.samples and not shares[index] else percent(shares[index])
        rows.append([tag("span", subject.class_names[index]), bar, text])
    if len(rest := order[_MOST_CLASSES:]):
        rows.append([f"{len(rest):,} more", None, percent(shares[rest].sum())])
    method = "Exact: the sum of the volumes of each class's polytopes."
    if census.samples:
        margin = 98 / math.sqrt(census.samples)  # 1.96 standard errors at a share of one half
        method = (
            f"Estimated from {census.samples:,} uniform points; with 95% confidence, each is "
            f"within {math.ceil(10 * margin) / 10:g} percentage points."
        )
        if subject.dimension > _MANY_DIMENSIONS:
            method += " In so many dimensions, such points are nothing like real data."
    title = "Share of the domain" if subject.is_bounded else "Share of the part shown"
    return tag("div.shares", tag("h3", title), table([], rows), tag("p.caption", method))
