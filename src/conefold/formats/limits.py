"""The sizes past which a file is refused, before it can exhaust the memory."""

from conefold.errors import InputError

MAX_BYTES = 2**29  # of a file once it is unpacked, external data included
MAX_WEIGHTS = 2**26  # stored in all layers together, or in one constant
MAX_UNITS = 2**22  # in the input, or in one layer


def check_bytes(count: int) -> None:
    if count > MAX_BYTES:
        raise InputError(
            f"it unpacks to more than the limit of {MAX_BYTES / 2**20:g} MiB; use a smaller model"
        )


def check_weights(count: int) -> None:
    if count > MAX_WEIGHTS:
        raise InputError(
            f"it needs {count:,} weights, more than the limit of {MAX_WEIGHTS:,}; "
            "use a smaller model"
        )


def check_units(count: int) -> None:
    if count > MAX_UNITS:
        raise InputError(
            f"it needs {count:,} values in one layer, more than the limit of {MAX_UNITS:,}; "
            "use a smaller model"
        )
