"""Convolution, pooling and resampling: each output reads a window of the last few axes.

Along one axis, *taps* (outputs, window) are the positions that each output reads. A position
outside the axis is padding.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from conefold.arrays import Floats, Integers
from conefold.errors import InputError
from conefold.formats import limits
from conefold.formats.lowering import bends
from conefold.formats.lowering.algebra import add, mix
from conefold.formats.lowering.symbolic import Shape
from conefold.formats.lowering.values import Value, numbers, rearrange, reshaped


class Sweep(NamedTuple):
    """How a kernel moves along one axis of `size` entries, padded `before` and `after`."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int = 0
    after: int = 0

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def taps(self, *, ceil: bool = False) -> Integers:
        """With `ceil`, a last window may hang over the end, if it starts before the padding."""
        room = self.before + self.size + self.after - self.span
        count = (-(-room // self.stride) if ceil else room // self.stride) + 1
        if ceil and (count - 1) * self.stride >= self.before + self.size:
            count -= 1
        return self._outputs(count) * self.stride - self.before + self._offsets()

    def transposed_taps(self) -> Integers:
        """Those of a transposed convolution, whose padding is cut off its output."""
        count = (self.size - 1) * self.stride + self.span - self.before - self.after
        source, rest = np.divmod(self._outputs(count) + self.before - self._offsets(), self.stride)
        return np.where(rest == 0, source, -1)

    def shares(self, taps: Integers, *, count_padding: bool) -> Integers:
        """(outputs,): how many entries an average over each window is shared among."""
        low, high = (-self.before, self.size + self.after) if count_padding else (0, self.size)
        return np.asarray(np.count_nonzero((taps >= low) & (taps < high), axis=1))

    def _outputs(self, count: int) -> Integers:
        if count < 1:
            raise ValueError(f"a window of {self.span} leaves no output on an axis of {self.size}")
        limits.check_shape((count, self.kernel))
        return np.arange(count)[:, None]

    def _offsets(self) -> Integers:
        return np.arange(self.kernel) * self.dilation


def convolve(
    x: Value, kernel: Floats, bias: Value | None, taps: Sequence[Integers], groups: int
) -> Value:
    """`x` is (batch, channels, *image), and `kernel` (filters, channels / groups, *window)."""
    (batch, channels), (filters, depth) = x.shape[:2], kernel.shape[:2]
    if groups < 1 or channels != groups * depth or filters % groups:
        raise ValueError(f"{channels} channels in {groups} groups do not fit the kernel")
    places, outputs = _windows(x.shape, taps, copies=batch * filters * depth)
    starts = np.arange(batch * channels) * math.prod(x.shape[2:])
    # The axes are batch, group, filter, position, channel and tap.
    sources = starts.reshape(batch, groups, 1, 1, depth, 1) + np.maximum(places, 0)[:, None]
    weights = kernel.reshape(groups, filters // groups, 1, depth, -1) * (places >= 0)[:, None]
    flat = mix(x, sources.reshape(*sources.shape[:4], -1), weights.reshape(*weights.shape[:3], -1))
    result = reshaped(flat, (batch, filters, *outputs))
    if bias is None:
        return result
    return add(result, numbers(bias, "bias").reshape(filters, *[1] * len(outputs)))


def filters_first(kernel: Floats, groups: int) -> Floats:
    """A transposed convolution's kernel (channels, filters / groups, …) in `convolve`'s layout."""
    by_group = kernel.reshape(groups, -1, *kernel.shape[1:]).swapaxes(1, 2)
    return by_group.reshape(-1, *by_group.shape[2:])


def average(x: Value, taps: Sequence[Integers], shares: Sequence[Integers]) -> Value:
    """Each window's sum, over the product of its `shares`: one array (outputs,) for each axis."""
    places, outputs = _windows(x.shape, taps, copies=_n_images(x.shape, taps))
    counts = math.prod(np.ix_(*shares), start=np.ones((), np.int64)).reshape(-1, 1)
    if not counts.all():
        raise InputError("a window holds only padding; pad by less than the window's size")
    return _weighted(x, places, (places >= 0) / counts, outputs)


def pool_maximum(site: bends.Site, x: Value, taps: Sequence[Integers]) -> Value:
    """The largest entry of each window; padding takes no part."""
    places, outputs = _windows(x.shape, taps, copies=_n_images(x.shape, taps))
    if not (places >= 0).any(axis=1).all():
        raise InputError("a window holds only padding; pad by less than the window's size")
    places, leading = places.reshape(*outputs, -1), x.shape[: x.ndim - len(taps)]
    contenders = rearrange(x, lambda array: array.reshape(*leading, -1)[..., places])
    return bends.largest(site, contenders, places >= 0)


def interpolate(x: Value, positions: Sequence[Floats]) -> Value:
    """Linear interpolation at `positions` (outputs,) along each of the last axes."""
    taps, shares = [], []
    for size, wanted in zip(x.shape[x.ndim - len(positions) :], positions, strict=True):
        share, below = np.modf(np.clip(wanted, 0, size - 1))
        n_taps = 2 if share.any() else 1
        taps.append(below.astype(np.int64)[:, None] + np.arange(n_taps))
        shares.append(np.column_stack([1 - share, share])[:, :n_taps])
    places, outputs = _windows(x.shape, taps, copies=_n_images(x.shape, taps))
    weights = np.ones((1, 1))
    for along_axis in shares:
        weights = np.kron(weights, along_axis)
    return _weighted(x, places, weights, outputs)


def _windows(shape: Shape, taps: Sequence[Integers], copies: int) -> tuple[Integers, Shape]:
    """(outputs, window): flat indices into one image, −1 for padding; and the outputs' shape."""
    limits.check_shape((copies, *(along_axis.size for along_axis in taps)))
    places = np.zeros((1, 1), np.int64)
    for size, along_axis in zip(shape[len(shape) - len(taps) :], taps, strict=True):
        outer, inner = places[:, None, :, None], along_axis[None, :, None, :]
        places = np.where((outer >= 0) & (inner >= 0) & (inner < size), outer * size + inner, -1)
        places = places.reshape(len(outer) * len(along_axis), -1)
    return places, tuple(len(along_axis) for along_axis in taps)


def _n_images(shape: Shape, taps: Sequence[Integers]) -> int:
    return math.prod(shape[: len(shape) - len(taps)])


def _weighted(x: Value, places: Integers, weights: Floats, outputs: Shape) -> Value:
    leading, image = x.shape[: x.ndim - len(outputs)], x.shape[x.ndim - len(outputs) :]
    starts = np.arange(math.prod(leading))[:, None, None] * math.prod(image)
    return reshaped(mix(x, starts + np.maximum(places, 0), weights), (*leading, *outputs))
