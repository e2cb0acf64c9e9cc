"""Kernels that the walk calls by their address.

A hook is compiled and cached on its own, so a question waits only for the code that it needs. It
takes (cell, maps, data, depth, stage), where `data` is a bundle of its own, and returns an integer.
"""

from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


class Hook(NamedTuple):
    code: int = 0  # 0 if there is no hook
    data: int = 0
    follows: int = 0  # 1 if it must see the cells on the way to a task as well


def _call_hook(
    typing: Any, code: Any, cell: Any, maps: Any, data: Any, depth: Any, stage: Any
) -> Any:
    kinds = (cell, maps, types.int64, types.int64, types.int64)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention = context.call_conv
        pointer = convention.get_function_type(types.int64, kinds).as_pointer()
        callee = builder.inttoptr(values[0], pointer)
        status, result = convention.call_function(builder, callee, types.int64, kinds, values[1:])
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.int64(types.int64, *kinds), generate


call_hook = intrinsic(_call_hook)  # call_hook(hook.code, cell, maps, hook.data, depth, stage)
