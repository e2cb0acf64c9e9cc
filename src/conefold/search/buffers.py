"""The type that arrays have inside kernels, where no index counts from the end.

numba tests every signed index for being negative. In loops as short as the search's, that is a
fifth of the time.
"""

import operator
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model
from numba.np import arrayobj


class BufferType(types.Array):  # type: ignore[misc]
    def __init__(self, array: Any) -> None:
        name = f"buffer({array.dtype}, {array.ndim}d)"
        super().__init__(array.dtype, array.ndim, "C", name=name, aligned=array.aligned)

    def copy(self, **changes: Any) -> Any:
        return types.Array(self.dtype, self.ndim, "C", aligned=self.aligned).copy(**changes)


register_model(BufferType)(models.ArrayModel)


def element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """A pointer to array[index], for the first two arguments of a call."""
    kind, index = signature.args[:2]
    many = isinstance(index, types.BaseTuple)
    given = (
        zip(cgutils.unpack_tuple(builder, values[1]), index, strict=True)
        if many
        else [(values[1], index)]
    )
    indices = [context.cast(builder, value, own, types.intp) for value, own in given]
    array = context.make_array(kind)(context, builder, values[0])
    return cgutils.get_item_pointer(context, builder, kind, array, indices)


@lower_builtin(operator.getitem, BufferType, types.Integer)  # type: ignore[untyped-decorator]
@lower_builtin(operator.getitem, BufferType, types.BaseTuple)  # type: ignore[untyped-decorator]
def _read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    if isinstance(signature.return_type, types.Array):  # a row
        return arrayobj.getitem_arraynd_intp(context, builder, signature, values)
    pointer = element(context, builder, signature, values)
    return arrayobj.load_item(context, builder, signature.args[0], pointer)


@lower_builtin(operator.setitem, BufferType, types.Any, types.Any)  # type: ignore[untyped-decorator]
def _write(context: Any, builder: Any, signature: Any, values: Any) -> None:
    kind, pointer = signature.args[0], element(context, builder, signature, values)
    value = context.cast(builder, values[2], signature.args[2], kind.dtype)
    arrayobj.store_item(context, builder, kind, value, pointer)
