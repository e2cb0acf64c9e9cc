"""From the options that say where to search to a domain. `--help` does not import this."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from conefold.arrays import Floats
from conefold.cli.data import Sample, needs_data
from conefold.cli.domains import DomainOptions, Scene
from conefold.cli.parsing import parse_box, parse_integers
from conefold.errors import InputError
from conefold.formats.files import concerning
from conefold.network import Network
from conefold.sets import Box, Slice
from conefold.sets.slice import names_through

_SLICES = ("through", "principal", "features")
_FEATURE_MARGIN = 0.05


def make_scene(options: DomainOptions, net: Network) -> Scene:
    _check_combination(options)
    sample = options.table.read(net)
    clip = None if options.clip is None else parse_box(options.clip, "--clip", net.n_inputs)
    if sample is None:
        return Scene(_plain_box(options, net, clip))

    rows = [] if options.through is None else parse_integers(options.through, "--through")
    anchors = {row: sample.row(row, "--through") for row in rows}
    point = None
    if options.row is not None:
        point = anchors[options.row] = sample.row(options.row, "--row")
    plot_options: dict[str, Any] = {"points": sample.X, "labels": sample.labels}
    plot_options["notes"] = {row: f"row {row}" for row in anchors}

    domain: Box | Slice
    if _given(options, *_SLICES):
        domain = _resized(_slice(options, sample, rows), options, point)
        if options.features is not None and domain.n_coordinates < net.n_inputs:
            plot_options["caption"] = f"the other inputs are as in row {options.row}"
    else:
        plot_options["names"] = sample.names
        if point is None or options.radius is None:
            return Scene(_plain_box(options, net, clip), plot_options, point)
        domain = Box.around(point, options.radius)
    for limits in filter(None, (clip, net.clip)):
        _check_within(limits, anchors)
        domain &= limits
    return Scene(domain, plot_options, point)


def _given(options: DomainOptions, *names: str) -> list[str]:
    values = ((name, getattr(options, name)) for name in names)
    return [f"--{name}" for name, value in values if value is not None and value is not False]


def _check_combination(options: DomainOptions) -> None:
    for rivals in (_given(options, *_SLICES), _given(options, "box", "radius", "margin")):
        if len(rivals) > 1:
            raise InputError(f"{' and '.join(rivals)} say the same kind of thing; keep one")
    if options.table.data is None and (given := _given(options, *_SLICES, "row", "radius")):
        raise needs_data(given[0])
    if options.row is None and options.features is not None:
        raise InputError("--features needs values for the other inputs; name a row, as --row 0")
    if not _given(options, *_SLICES):
        if options.row is None and options.radius is not None:
            raise InputError("--radius needs a centre; name a row, as --row 0")
        if options.margin is not None:
            raise InputError("--margin widens a slice; add --through, --principal or --features")
    if options.radius is not None and not options.radius >= 0:
        raise InputError(f"--radius is {options.radius:g}; give a number, zero or more")


def _plain_box(options: DomainOptions, net: Network, clip: Box | None) -> Box | None:
    if options.box is None and clip is None:
        return None
    box = net.domain or net.clip
    if options.box is not None:
        box = parse_box(options.box, "--box", net.n_inputs)
    with concerning("--clip"):
        return box & clip if box and clip else box or clip


def _slice(options: DomainOptions, sample: Sample, rows: list[int]) -> Slice:
    margin: dict[str, Any] = {} if options.margin is None else {"margin": options.margin}
    if options.principal:
        with concerning("--principal"):
            return Slice.principal(sample.X, **margin)
    if options.features is None:
        if len(rows) < 2:
            raise InputError("--through needs two rows for a line or three for a plane, as 0,1,2")
        with concerning("--through"):
            found = Slice.through(*sample.X[rows], **margin)
        return replace(found, names=tuple(names_through([f"row {row}" for row in rows])))

    names = sample.names or [f"x{index}" for index in range(sample.X.shape[1])]
    with concerning("--features"):
        inputs = find_inputs(options.features, names)
        ranges = Box.enclosing(sample.X[:, inputs], **{"margin": _FEATURE_MARGIN, **margin})
        for place in np.flatnonzero(ranges.lower == ranges.upper):
            if not _given(options, "box", "radius"):
                raise InputError(
                    f"{names[inputs[place]]!r} is the same in every row, so the data give it no "
                    "range; add --box or --radius"
                )
        point = sample.X[options.row]
        return Slice.along(point, inputs, ranges, names=[names[index] for index in inputs])


def _resized(found: Slice, options: DomainOptions, point: Floats | None) -> Slice:
    if options.box is not None:
        size = found.n_coordinates
        return replace(found, within=parse_box(options.box, "--box", size, "axis of the slice"))
    if options.radius is not None:
        centre = found.coordinates(found.origin if point is None else point)
        return replace(found, within=Box.around(centre, options.radius))
    return found


def find_inputs(text: str, names: Sequence[str]) -> list[int]:
    """The inputs in a list of names or indices. A name may itself hold commas."""
    keys = [_key(name) for name in names]
    parts = text.split(",")
    inputs: list[int] = []
    while parts:
        for length in range(len(parts), 0, -1):
            entry = ",".join(parts[:length]).strip()
            fitting = [i for i, name in enumerate(names) if name == entry]
            if fitting := fitting or [i for i, key in enumerate(keys) if key == _key(entry)]:
                break
        if not fitting and entry.isdecimal() and len(entry) < 10 and int(entry) < len(names):
            fitting = [int(entry)]
        if len(fitting) != 1:
            guesses = get_close_matches(entry, names, n=1) if not fitting else []
            guess = f"did you mean {guesses[0]!r}? Or give" if guesses else "give"
            raise InputError(
                f"{len(fitting) or 'no'} inputs are called {entry!r}; {guess} an index from 0 to "
                f"{len(names) - 1}"
            )
        inputs, parts = [*inputs, *fitting], parts[length:]
    return inputs


def _key(name: str) -> str:
    return "".join(name.casefold().split())


def _check_within(limits: Box, anchors: dict[int, Floats]) -> None:
    for row, point in anchors.items():
        for index in np.flatnonzero((point < limits.lower) | (point > limits.upper)):
            raise InputError(
                f"input {index} of row {row} is {point[index]:.10g}, but is to be kept from "
                f"{limits.lower[index]:.10g} to {limits.upper[index]:.10g}; scale the data as the "
                "model expects (--divide-by), or choose another row or range"
            )
