"""Numbers, lists and ranges as people type them."""

import math
import re
from typing import TYPE_CHECKING

from conefold.errors import InputError

if TYPE_CHECKING:
    from conefold.sets import Box


def parse_number(text: str, option: str) -> float:
    """A number, which may be infinite. A minus sign pasted from a document is a minus."""
    try:
        value = float(text.replace("−", "-"))
    except ValueError:
        value = math.nan
    if math.isnan(value):
        raise InputError(f"{option}: {text.strip()!r} is not a number; write one like -1.5 or 2e3")
    return value


def parse_numbers(text: str, option: str) -> list[float]:
    """
    >>> parse_numbers("1, -2.5", "--point")
    [1.0, -2.5]
    """
    return [parse_number(entry, option) for entry in text.split(",")]


def parse_integers(text: str, option: str) -> list[int]:
    """Whole numbers from 0, with commas between them."""
    entries = [entry.strip() for entry in text.split(",")]
    for entry in entries:
        if not re.fullmatch(r"[0-9]{1,18}", entry):
            raise InputError(
                f"{option}: {entry!r} is not a whole number from 0; write a list like 0,1,2"
            )
    return [int(entry) for entry in entries]


def parse_box(text: str, option: str, size: int, per: str = "input") -> "Box":
    """A box in `size` coordinates: LOW:HIGH or a fixed value for each, or one entry for all.

    A bound that is left out is infinite.

    >>> parse_box("-1:1,0:,0.5", "--box", 3)
    Box([-1.0, 0.0, 0.5], [1.0, inf, 0.5])
    """
    from conefold.formats.files import concerning
    from conefold.sets import Box

    ranges = [_parse_range(entry, option) for entry in text.split(",")]
    if len(ranges) not in (1, size):
        raise InputError(
            f"{option} has {len(ranges)} entries, but needs {size}: LOW:HIGH or a fixed value "
            f"for each {per}, or else one range for all"
        )
    with concerning(option):
        return Box(*zip(*ranges * (size // len(ranges)), strict=True))


def _parse_range(text: str, option: str) -> tuple[float, float]:
    low, colon, high = (part.strip() for part in text.partition(":"))
    if ":" in high or not (low or colon):
        raise InputError(f"{option}: {text.strip()!r} is neither LOW:HIGH nor a fixed value")
    if not colon:
        high = low
    return parse_number(low or "-inf", option), parse_number(high or "inf", option)
