"""The table of PyTorch's operations. One that is not in it is refused.

Each function takes the step's `Site`, then the operation's own arguments, with tensors as values.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from conefold.errors import InputError
from conefold.formats import limits
from conefold.formats.lowering import algebra, bends, values
from conefold.formats.lowering.bends import Site
from conefold.formats.lowering.symbolic import Symbolic
from conefold.formats.lowering.values import Value, constant, numbers
from conefold.formats.pytorch import images

Operand = Value | float
_AXES = ("1d", "2d", "3d")

# These give their operand as it is; `copy` gives its second.
COPIES = {"_to_copy", "alias_copy", "clone", "copy", "lift_fresh_copy"}
# These are views, though PyTorch does not declare them so.
VIEWS = {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes"}
# These read only their operand's shape and type.
FACTORIES = {
    *("empty", "empty_strided", "new_empty_strided"),
    *(f"{kind}_like" for kind in ("empty", "full", "ones", "zeros")),
    *(f"new_{kind}" for kind in ("empty", "full", "ones", "zeros")),
}
# These only move, repeat or drop entries.
MOVES = {
    *("cat", "channel_shuffle", "flip", "gather", "index", "index_put", "index_select", "repeat"),
    *("pixel_shuffle", "pixel_unshuffle", "roll", "stack", "where"),
    *("_index_put_impl", "_unsafe_index", "select_scatter", "slice_scatter"),
    *(f"{kind}_pad{axes}" for kind in ("reflection", "replication") for axes in _AXES),
    *(
        f"{kind}{axes}"
        for kind in ("upsample_nearest", "_upsample_nearest_exact")
        for axes in _AXES
    ),
}


def _value(operand: Operand) -> Value:
    return operand if isinstance(operand, Symbolic) else np.asarray(operand, np.float64)


def _times(a: Operand, b: Operand) -> Value:
    return algebra.multiply(_value(a), _value(b))


def _add(site: Site, a: Value, b: Operand, alpha: float = 1) -> Value:
    return algebra.add(a, _times(b, alpha))


def _divide(site: Site, a: Value, b: Operand, rounding_mode: str | None = None) -> Value:
    if rounding_mode is not None:
        raise InputError("rounding is not piecewise linear; leave out rounding_mode")
    return algebra.divide(a, _value(b))


def _add_product(
    site: Site, bias: Value, a: Value, b: Value, beta: float = 1, alpha: float = 1
) -> Value:
    product = _times(algebra.matmul(a, b), alpha)
    return _add(site, product, bias, beta) if beta else product


def _index_add(
    site: Site, x: Value, axis: int, index: Value, source: Value, alpha: float = 1
) -> Value:
    targets = constant(index, "index").ravel()
    counts = np.bincount(targets, minlength=x.shape[axis])
    limits.check_shape((x.size, counts.max()))
    is_term = np.arange(max(1, counts.max())) < counts[:, None]
    terms = np.zeros(is_term.shape, np.int64)
    terms[is_term] = np.argsort(targets, kind="stable")
    places = np.moveaxis(values.places_in(source.shape), axis, -1)[..., terms]
    sums = algebra.mix(source, places, is_term.astype(float), only_signs=True)
    return _add(site, x, values.rearrange(sums, lambda array: np.moveaxis(array, -1, axis)), alpha)


def _batch_norm(
    site: Site,
    x: Value,
    scale: Value | None,
    bias: Value | None,
    mean: Value | None,
    variance: Value | None,
    *settings: Any,
) -> Value:
    is_training = settings[0] is True  # then momentum and epsilon; one variant has only those
    if is_training or mean is None or variance is None:
        raise InputError(
            "it normalises by the statistics of its input, which is not piecewise linear; "
            "use batch normalisation with track_running_stats=True"
        )
    channels = x.shape[1]
    gain = np.ones(channels) if scale is None else scale
    shift = np.zeros(channels) if bias is None else bias
    shape = (channels, *[1] * (x.ndim - 2))
    return algebra.normalise(x, (gain, shift, mean, variance), settings[-1], shape)


def _groups(x: Value, axes: int | Sequence[int] | None, keep: bool) -> Value:
    chosen = [axes] if isinstance(axes, int) else axes or range(x.ndim)
    return algebra.grouped(x, chosen, keep)


def _sum(site: Site, x: Value, axes: Any = None, keep: bool = False, dtype: Any = None) -> Value:
    return (algebra.mean if site.operator == "mean" else algebra.total)(_groups(x, axes, keep))


def _extreme(site: Site, x: Value, other: Any = None, keep: bool = False) -> Value:
    """Of two tensors, or of one along some axes."""
    is_maximum = "max" in site.operator
    if isinstance(other, np.ndarray | Symbolic):
        return bends.extreme(site, [x, other], is_maximum=is_maximum)
    return (bends.largest if is_maximum else bends.smallest)(site, _groups(x, other, keep))


def _clamp(site: Site, x: Value, low: Operand | None = None, high: Operand | None = None) -> Value:
    lower, upper = _value(-np.inf if low is None else low), _value(np.inf if high is None else high)
    if isinstance(lower, Symbolic) or isinstance(upper, Symbolic):
        raised = bends.extreme(site, [x, lower], is_maximum=True)
        return bends.extreme(site, [raised, upper], is_maximum=False)
    return bends.clip(site, x, lower, upper)


def _bend(site: Site, x: Value, slope: Operand) -> Value:
    return bends.bend(site, x, numbers(_value(slope), "slope"))


def _threshold(site: Site, x: Value, threshold: float, value: float) -> Value:
    if threshold != value:
        raise InputError("it jumps at its threshold; make the value equal to the threshold")
    return _clamp(site, x, threshold)


def _pad(site: Site, x: Value, amounts: list[int], fill: float = 0.0) -> Value:
    widths = list(zip(amounts[0::2], amounts[1::2], strict=True))[::-1]  # the last axis is first
    return values.pad(x, [(0, 0)] * (x.ndim - len(widths)) + widths, "constant", np.array(fill))


OPERATIONS: dict[str, Callable[..., Value]] = {
    # Affine maps
    "add": _add,
    "sub": lambda site, a, b, alpha=1: _add(site, a, b, -alpha),
    "rsub": lambda site, a, b, alpha=1: _add(site, _value(b), a, -alpha),
    "mul": lambda site, a, b: _times(a, b),
    "div": _divide,
    "neg": lambda site, x: algebra.negate(x),
    "index_add": _index_add,
    **dict.fromkeys(["sum", "mean"], _sum),
    **dict.fromkeys(["mm", "bmm", "mv", "dot"], lambda site, a, b: algebra.matmul(a, b)),
    **dict.fromkeys(["addmm", "addmv", "baddbmm"], _add_product),
    **dict.fromkeys(["native_batch_norm", "_native_batch_norm_legit_no_training"], _batch_norm),
    **dict.fromkeys(["convolution", "_convolution"], images.convolve),
    **dict.fromkeys(["avg_pool2d", "avg_pool3d"], images.average),
    **dict.fromkeys(["_adaptive_avg_pool2d", "_adaptive_avg_pool3d"], images.adaptive_average),
    **{
        f"upsample_{k}linear{axes}": images.interpolate
        for k, axes in zip(["", "bi", "tri"], _AXES, strict=True)
    },
    # Constants written into a tensor
    "constant_pad_nd": _pad,
    "fill": lambda site, x, value: _value(value),
    "masked_fill": lambda site, x, mask, fill: algebra.choose(mask, _value(fill), x),
    "zero": lambda site, x: np.zeros(()),
    # Bends
    "abs": lambda site, x: _bend(site, x, -1.0),
    "relu": lambda site, x: _bend(site, x, 0.0),
    "leaky_relu": lambda site, x, slope=0.01: _bend(site, x, slope),
    "rrelu_with_noise": lambda site, x, _, low=1 / 8, high=1 / 3: _bend(site, x, (low + high) / 2),
    "_prelu_kernel": _bend,
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda site, x, high: _clamp(site, x, None, high),
    "hardtanh": lambda site, x, low=-1.0, high=1.0: _clamp(site, x, low, high),
    "hardsigmoid": lambda site, x: _divide(site, _clamp(site, _add(site, x, 3.0), 0.0, 6.0), 6.0),
    "threshold": _threshold,
    **dict.fromkeys(["max", "min", "amax", "amin", "maximum", "minimum"], _extreme),
    **{f"max_pool{axes}_with_indices": images.maximum for axes in _AXES[1:]},
    **{f"adaptive_max_pool{axes}": images.adaptive_maximum for axes in _AXES[1:]},
}
