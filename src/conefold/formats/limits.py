"""The sizes past which a file is refused, before it can exhaust the memory."""

import math
from collections.abc import Sequence

from conefold.errors import InputError

MAX_BYTES = 2**29  # of a file once it is unpacked, external data included
MAX_WEIGHTS = 2**26  # stored in all layers together, or in one constant
MAX_UNITS = 2**22  # in the input, or in one layer
MAX_LOWERED_UNITS = 2**23  # that lowering makes, in all layers together
MAX_WORK = 2**28  # weights and entries of all the tensors that lowering passes through
MAX_STEPS = 2**16  # nodes of a graph, or operations of a module


def check_bytes(count: int) -> None:
    if count > MAX_BYTES:
        raise InputError(
            f"it unpacks to more than the limit of {MAX_BYTES / 2**20:g} MiB; use a smaller file"
        )


def check_weights(count: int) -> None:
    if count > MAX_WEIGHTS:
        raise InputError(
            f"it needs {count:,} weights, more than the limit of {MAX_WEIGHTS:,}; "
            "use a smaller model"
        )


def check_shape(shape: Sequence[int]) -> None:
    """Refuse an array that would be too large, before it is made."""
    check_weights(math.prod(map(int, shape)))


def check_steps(count: int) -> None:
    if count > MAX_STEPS:
        raise InputError(f"it has more than the limit of {MAX_STEPS:,} steps; use a smaller model")


def check_lowering(n_units: int, work: int) -> None:
    if n_units > MAX_LOWERED_UNITS or work > MAX_WORK:
        raise InputError(
            f"lowering it takes more than the limit of {MAX_LOWERED_UNITS:,} units or "
            f"{MAX_WORK:,} intermediate values; use a smaller model"
        )


def check_units(count: int) -> None:
    if count > MAX_UNITS:
        raise InputError(
            f"it needs {count:,} values in one layer, more than the limit of {MAX_UNITS:,}; "
            "use a smaller model"
        )
