"""Numbers, lists and ranges as people type them."""

import math
import re
from typing import TYPE_CHECKING

from conefold.errors import InputError
from conefold.wording import counted

if TYPE_CHECKING:
    from conefold.arrays import Floats
    from conefold.sets import Box

_BRACKETS = "()[] "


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
    """Numbers with commas between them, in brackets or not.

    >>> parse_numbers("(1, -2.5)", "--point")
    [1.0, -2.5]
    """
    entries = [entry.strip() for entry in text.strip(_BRACKETS).split(",")]
    if any(" " in entry for entry in entries):
        raise InputError(f"{option}: put commas between the numbers, as in 1,-2.5")
    return [parse_number(entry, option) for entry in entries]


def parse_point(text: str, size: int) -> "Floats":
    """(size,): the value of --point."""
    from conefold.arrays import as_floats

    point = as_floats(parse_numbers(text, "--point"), "--point")
    if len(point) != size:
        raise InputError(
            f"--point has {counted(len(point), 'number')}, but needs {size:,}: one for each input"
        )
    return point


def parse_integers(text: str, option: str) -> list[int]:
    """Whole numbers from 0, with commas between them."""
    entries = [entry.strip() for entry in text.strip(_BRACKETS + ",").split(",")]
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
            f"for each {per}, or else one range for all, as {option}=-1:1"
        )
    with concerning(option):
        return Box(*zip(*ranges * (size // len(ranges)), strict=True))


def _parse_range(text: str, option: str) -> tuple[float, float]:
    low, colon, high = (part.strip() for part in text.partition(":"))
    if ":" in high or not (low or colon) or re.search(r"[][()]|\.\.|\d-\d", text):
        raise InputError(
            f"{option}: {text.strip()!r} is neither LOW:HIGH nor a fixed value; write a list like "
            "-1:1,0:5,0.5"
        )
    if not colon:
        high = low
    return parse_number(low or "-inf", option), parse_number(high or "inf", option)
