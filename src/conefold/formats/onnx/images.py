"""Operators on images (batch, channels, *axes): convolution and pooling."""

from collections.abc import Sequence

from conefold.arrays import Floats
from conefold.errors import InputError
from conefold.formats.lowering import algebra, bends, windows
from conefold.formats.lowering.values import Value, numbers
from conefold.formats.lowering.windows import Sweep
from conefold.formats.onnx.node import Node


def conv(node: Node, x: Value, kernel: Value, bias: Value | None = None) -> Value:
    weight = _kernel(node, kernel)
    taps = [_padded(node, sweep).taps() for sweep in _sweeps(node, x, weight.shape[2:])]
    return windows.convolve(x, weight, bias, taps, node.get("group", 1))


def conv_transpose(node: Node, x: Value, kernel: Value, bias: Value | None = None) -> Value:
    weight, groups = _kernel(node, kernel), node.get("group", 1)
    sweeps = _sweeps(node, x, weight.shape[2:])
    extras = node.get("output_padding", [0] * len(sweeps))
    wanted = node.get("output_shape", [None] * len(sweeps))
    taps = []
    # Some files list the batch and the channels in output_shape too.
    for sweep, extra, size in zip(sweeps, extras, wanted[-len(sweeps) :], strict=True):
        before, after = sweep.before, sweep.after
        full = (sweep.size - 1) * sweep.stride + sweep.span + extra
        if size is not None:
            before, after = _halves(node, full - size) if size <= full else (0, full - size)
        elif _padding_rule(node).startswith("SAME"):  # as in onnxruntime, it only ever crops
            before, after = _halves(node, max(0, full - sweep.size * sweep.stride))
        taps.append(sweep._replace(before=before, after=after - extra).transposed_taps())
    return windows.convolve(x, windows.filters_first(weight, groups), bias, taps, groups)


def pool(node: Node, x: Value) -> Value:
    sweeps = [_padded(node, sweep) for sweep in _sweeps(node, x, node.need("kernel_shape"))]
    taps = [sweep.taps(ceil=bool(node.get("ceil_mode", 0))) for sweep in sweeps]
    pairs = list(zip(sweeps, taps, strict=True))
    if _padding_rule(node) != "NOTSET" and any(len(t) != len(s.taps()) for s, t in pairs):
        raise InputError("runtimes differ on ceil_mode with auto_pad; export it with explicit pads")
    if node.operator == "MaxPool":
        return windows.pool_maximum(node.site, x, taps)
    counts = bool(node.get("count_include_pad", 0))
    return windows.average(x, taps, [s.shares(t, count_padding=counts) for s, t in pairs])


def global_pool(node: Node, x: Value) -> Value:
    images = algebra.grouped(x, range(2, x.ndim), keep=True)
    is_maximum = node.operator == "GlobalMaxPool"
    return bends.largest(node.site, images) if is_maximum else algebra.mean(images)


def _kernel(node: Node, kernel: Value) -> Floats:
    weight = numbers(kernel, "weight")
    if tuple(node.get("kernel_shape", weight.shape[2:])) != weight.shape[2:]:
        raise ValueError("kernel_shape is not the weight's")
    return weight


def _padding_rule(node: Node) -> str:
    return node.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def _sweeps(node: Node, x: Value, window: Sequence[int]) -> list[Sweep]:
    """With the explicit pads."""
    rank = len(window)
    strides, dilations = (node.get(name) or [1] * rank for name in ("strides", "dilations"))
    pads = node.get("pads") or [0] * 2 * rank
    if any(pads) and _padding_rule(node) != "NOTSET":
        raise InputError("it has both pads and auto_pad; export the model with one of them")
    if not rank or min(*window, *strides, *dilations) < 1 or min(pads) < 0:
        raise ValueError("sizes, strides and dilations must be positive, and pads not negative")
    columns = (x.shape[2:], window, strides, dilations, pads[:rank], pads[rank:])
    return [Sweep(*fields) for fields in zip(*columns, strict=True)]


def _padded(node: Node, sweep: Sweep) -> Sweep:
    if not _padding_rule(node).startswith("SAME"):
        return sweep
    last_start = (sweep.size - 1) // sweep.stride * sweep.stride
    padding = last_start + sweep.span - sweep.size  # negative if strides skip entries
    if node.operator == "Conv" and padding < -2:
        raise InputError("runtimes differ on auto_pad with so long a stride; use explicit pads")
    before, after = _halves(node, max(0, padding) if node.operator == "Conv" else padding)
    return sweep._replace(before=before, after=after)


def _halves(node: Node, padding: int) -> tuple[int, int]:
    """Padding before and after. The odd one goes at the end only for SAME_UPPER."""
    before = int((padding + (_padding_rule(node) != "SAME_UPPER")) / 2)
    return before, padding - before
