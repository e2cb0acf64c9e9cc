"""PyTorch's convolution, pooling and resizing, with its own arguments."""

from collections.abc import Sequence

import numpy as np

from conefold.arrays import Integers
from conefold.formats.lowering import windows
from conefold.formats.lowering.bends import Site
from conefold.formats.lowering.values import Value, numbers
from conefold.formats.lowering.windows import Sweep

Sizes = Sequence[int]  # one for each axis, or one for all


def convolve(
    site: Site,
    x: Value,
    kernel: Value,
    bias: Value | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    is_transposed: bool,
    output_padding: Sizes,
    groups: int,
    *backend_flags: bool,
) -> Value:
    weight = numbers(kernel, "weight")
    sweeps = _sweeps(x, weight.ndim - 2, weight.shape[2:], stride, dilation, padding)
    if not is_transposed:
        return windows.convolve(x, weight, bias, [sweep.taps() for sweep in sweeps], groups)
    taps = [
        sweep._replace(after=sweep.after - extra).transposed_taps()
        for sweep, extra in zip(sweeps, _each(output_padding, len(sweeps)), strict=True)
    ]
    return windows.convolve(x, windows.filters_first(weight, groups), bias, taps, groups)


def average(
    site: Site,
    x: Value,
    window: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    ceil: bool = False,
    count_padding: bool = True,
    divisor: int | None = None,
) -> Value:
    sweeps = _sweeps(x, _rank(site), window, stride or window, (1,), padding)
    taps = [sweep.taps(ceil=ceil) for sweep in sweeps]
    shares = [s.shares(t, count_padding=count_padding) for s, t in zip(sweeps, taps, strict=True)]
    if divisor is not None:
        shares = [np.full_like(each, 1 if axis else divisor) for axis, each in enumerate(shares)]
    return windows.average(x, taps, shares)


def maximum(
    site: Site,
    x: Value,
    window: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    dilation: Sizes = (1,),
    ceil: bool = False,
) -> Value:
    sweeps = _sweeps(x, _rank(site), window, stride or window, dilation, padding)
    return windows.pool_maximum(site, x, [sweep.taps(ceil=ceil) for sweep in sweeps])


def adaptive_average(site: Site, x: Value, outputs: Sizes) -> Value:
    taps = _adaptive_taps(x, outputs)
    return windows.average(x, taps, [(each >= 0).sum(axis=1) for each in taps])


def adaptive_maximum(site: Site, x: Value, outputs: Sizes) -> Value:
    return windows.pool_maximum(site, x, _adaptive_taps(x, outputs))


def interpolate(
    site: Site, x: Value, outputs: Sizes, align_corners: bool, *scales: float | None
) -> Value:
    positions = []
    for axis, (before, after) in enumerate(zip(x.shape[2:], outputs, strict=True)):
        scale = scales[axis] if axis < len(scales) else None
        if align_corners or before == after:
            positions.append(np.linspace(0, before - 1, after))
        else:
            positions.append((np.arange(after) + 0.5) / (scale or after / before) - 0.5)
    return windows.interpolate(x, positions)


def _rank(site: Site) -> int:
    return 3 if "3d" in site.operator else 2  # PyTorch pools a line as an image of one row


def _each(sizes: Sizes, rank: int) -> Sizes:
    return [*sizes] * rank if len(sizes) == 1 else sizes


def _sweeps(
    x: Value, rank: int, window: Sizes, stride: Sizes, dilation: Sizes, padding: Sizes
) -> list[Sweep]:
    columns = (x.shape[-rank:], window, stride, dilation, padding, padding)
    return [Sweep(*fields) for fields in zip(*(_each(c, rank) for c in columns), strict=True)]


def _adaptive_taps(x: Value, outputs: Sizes) -> list[Integers]:
    taps = []
    for size, count in zip(x.shape[-len(outputs) :], outputs, strict=True):
        ends = np.arange(count + 1)[:, None] * size
        starts, stops = ends[:-1] // count, -(-ends[1:] // count)
        positions = starts + np.arange((stops - starts).max())
        taps.append(np.where(positions < stops, positions, -1))
    return taps
