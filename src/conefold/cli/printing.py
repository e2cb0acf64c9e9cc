"""Results on standard output, as text or JSON, and remarks on standard error."""

import json
import math
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_CONTROLS = ("Cc", "Cs", "Zl", "Zp")
_REORDERING = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")


def show(facts: Mapping[str, Any], lines: Iterable[str], *, as_json: bool) -> None:
    """Print a result: `facts` as one JSON object, or else the `lines`.

    Arrays become lists. JSON has no infinity and no NaN, so they become null.
    """
    if as_json:
        print(json.dumps(_jsonable(facts), allow_nan=False), flush=True)
    else:
        say(*lines)


def say(*lines: str) -> None:
    """Print lines of a result."""
    print("\n".join(map(plain, lines)), flush=True)


def note(remark: str) -> None:
    """Print a remark that is no part of the result."""
    print("conefold:", "\n".join(map(plain, remark.split("\n"))), file=sys.stderr, flush=True)


def plain(text: str) -> str:
    r"""`text` with whatever would steer a terminal spelled out.

    >>> print(plain("größe\x1b[2J"))
    größe\x1b[2J
    """
    if text.isprintable():
        return text
    return "".join(ascii(letter)[1:-1] if _steers(letter) else letter for letter in text)


def columns(rows: Iterable[Sequence[object]], *, right: Sequence[int] = ()) -> list[str]:
    """Lines in which the rows' entries are aligned: to the left, but for the columns `right`.

    >>> columns([("cat", 5), ("horse", 12)], right=[1])
    ['cat     5', 'horse  12']
    """
    cells = [[plain(str(entry)) for entry in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    sides = [">" if index in right else "<" for index in range(len(widths))]
    return ["  ".join(map("{:{}{}}".format, row, sides, widths)).rstrip() for row in cells]


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """
    >>> counted(1, "region"), counted(1200, "class", "classes")
    ('1 region', '1,200 classes')
    """
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def _steers(letter: str) -> bool:
    category, direction = unicodedata.category(letter), unicodedata.bidirectional(letter)
    return category in _CONTROLS or direction in _REORDERING


def _jsonable(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _jsonable(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
