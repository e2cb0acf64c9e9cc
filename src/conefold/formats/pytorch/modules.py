"""From a PyTorch module to a Network."""

import copy
import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from conefold.errors import InputError
from conefold.formats import limits
from conefold.formats.lowering.endings import finish
from conefold.formats.lowering.symbolic import Shape, Symbolic
from conefold.formats.pytorch.tracing import Border, Trace
from conefold.formats.pytorch.trainable import Trainable
from conefold.network import Network

_PRECISIONS = {torch.float16: "float16", torch.float64: "float64"}
_ASK = "pass the shape of one sample, without the batch axis, such as input_shape=(3, 32, 32)"


def from_module(original: Any, input_shape: Shape | None) -> Network:
    """What the module computes in evaluation mode on a batch of one. Only a copy of it is run."""
    with torch.inference_mode(False), torch.no_grad():
        module, options = _copied(original), {}
        if isinstance(module, Trainable):  # the clip is the network's again, and adds no units
            options, module.lower = module.options, None
            input_shape = module.input_shape
        tensors = chain(module.parameters(), module.buffers())
        dtype = next((x.dtype for x in tensors if x.is_floating_point()), torch.float32)
        shape = input_shape or _inferred_shape(module, dtype)
        limits.check_units(math.prod(shape))
        if len(shape) > 1 and shape[0] == 1 and _has_batch_axis(_copied(module), shape, dtype):
            shape = shape[1:]
        trace = Trace()
        output = trace.memory.read(_run(module, trace, (1, *shape), dtype))
    if isinstance(output, InputError):
        raise output
    precision = _PRECISIONS.get(dtype, "float32")
    return finish(output, has_batch=True, input_shape=shape, dtype=precision, **options)


class _DetachedCopies(TorchFunctionMode):  # type: ignore[misc]
    """Lets `deepcopy` take tensors that have a history, such as pruned weights."""

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if function is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return function(*args, **(kwargs or {}))


def _copied(original: Any) -> Any:
    original = getattr(original, "_orig_mod", original)  # as it was before torch.compile
    if isinstance(original, nn.DataParallel | nn.parallel.DistributedDataParallel):
        original = original.module
    for tensor in chain(original.parameters(), original.buffers()):
        if nn.parameter.is_lazy(tensor) or tensor.is_meta:
            raise InputError("some of its weights have no values yet; load or train them first")
    try:
        with _DetachedCopies():
            module = copy.deepcopy(original).cpu()
    except Exception as error:  # whatever the module holds may refuse
        raise InputError(f"it cannot be copied ({error}); export it as ONNX instead") from error
    with suppress(NotImplementedError):  # an exported program's mode was fixed at export
        module.eval()
    return module


def _inferred_shape(module: Any, dtype: Any) -> Shape:
    """The one length of a flat input, among those of its matrices, that the module takes."""
    widths = {each.in_features for each in module.modules() if hasattr(each, "in_features")}
    widths = widths or {n for each in module.parameters() if each.ndim == 2 for n in each.shape}
    if any(hasattr(each, "kernel_size") for each in module.modules()):  # it takes images
        widths = set()
    trial = _copied(module)  # running may change it
    taken = [width for width in sorted(widths) if _takes(trial, (width,), dtype)]
    if len(taken) != 1:
        raise InputError(f"the shape of its input cannot be told from its layers; {_ASK}")
    return (taken[0],)


def _has_batch_axis(module: Any, shape: Shape, dtype: Any) -> bool:
    return not _takes(module, shape, dtype) and _takes(module, shape[1:], dtype)


def _takes(module: Any, shape: Shape, dtype: Any) -> bool:
    try:
        with torch.random.fork_rng(devices=[]):
            module(torch.zeros((1, *shape), dtype=dtype))
    except Exception:  # the module is the user's own code
        return False
    return True


def _run(module: Any, trace: Trace, shape: Shape, dtype: Any) -> Any:
    """The module's output tensor. Its input is NaN, which shows if it gets past the trace."""
    symbolic = Symbolic.input(shape)
    x = torch.full(shape, math.nan, dtype=dtype)
    trace.memory.write(x, symbolic)
    for name, part in module.named_modules():
        if name and not isinstance(part, torch.jit.ScriptModule):
            _name_scope(trace, name, part)
    try:
        with torch.jit.optimized_execution(False), Border(trace), trace:
            output = module(x)
    except Exception as error:
        if trace.refusal is None:
            raise InputError(
                f"it fails on an input of shape {shape} ({type(error).__name__}: {error}); {_ASK}"
            ) from error
    if trace.refusal:
        raise trace.refusal
    outputs = [each for each in tree_leaves(output) if each is not None]
    if len(outputs) != 1 or not isinstance(outputs[0], torch.Tensor):
        kinds = ", ".join(type(each).__name__ for each in outputs[:8]) or "nothing"
        raise InputError(f"it returns {kinds}; wrap it in a module that returns one tensor")
    return outputs[0]


def _name_scope(trace: Trace, name: str, part: Any) -> None:
    def leave(*_: Any) -> None:
        trace.scopes.pop()

    scope = (name, any(True for _ in part.children()))
    part.register_forward_pre_hook(lambda *_: trace.scopes.append(scope))
    part.register_forward_hook(leave, always_call=True)
