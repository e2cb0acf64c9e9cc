"""Telling the titles, the header and the data apart at the top of a grid."""

from collections import Counter

import numpy as np

from conefold.arrays import Booleans, Floats
from conefold.formats.tables.grid import Grid
from conefold.formats.tables.notation import is_ambiguous
from conefold.formats.tables.words import category_key, is_moment, means_missing, truth, warn

_SAMPLE_ROWS = 200


def find_start(grid: Grid, header: bool | None) -> tuple[int, bool]:
    """The first row after any titles, and whether it is a header. `grid` has no empty rows."""
    top = grid.take(slice(_SAMPLE_ROWS))
    counts = top.filled.sum(axis=1)
    widths = Counter(counts[counts > 1].tolist() or [1])
    usual = max(widths, key=lambda width: (widths[width], width))
    start = int(np.argmax(counts >= usual))
    while start + 1 < len(counts) and _is_wide_title(top, start):
        start += 1 + int(np.argmax(counts[start + 1 :] >= usual))
    is_guess = header is None
    if header is not False:
        # A header with an unnamed column, such as the index of pandas, is not full.
        above = start - 1
        nearly_full = above >= 0 and (2 * counts[above] > usual or _has_gap(top, above))
        if nearly_full and not _names_numbers(top, start) and _is_header(top, above):
            start, header = above, True
        elif is_guess:
            header = _is_header(top, start)
    if not header:
        start = next((row for row in range(start) if not _is_remark(top, row)), start)
    elif is_guess and not top.is_text[start].all():
        warn(
            f"{top.place(start)} is taken as the header, although it holds numbers; "
            "if it is data, put a row of names above it"
        )
    return start, bool(header)


def is_comment(grid: Grid, row: int) -> bool:
    return grid.spelling(row, 0).startswith("#")


def is_second_header(body: Grid) -> bool:
    """Whether the first row under a header names columns of numbers too, as a row of units does."""
    top = body.take(slice(_SAMPLE_ROWS))
    return bool(top.is_text[0].all()) and _names_above_numbers(top, 0) > 1


def _is_remark(top: Grid, row: int) -> bool:
    return is_comment(top, row) or (top.filled[row].sum() == 1 and bool(top.is_text[row].all()))


def _is_wide_title(top: Grid, row: int) -> bool:
    """Whether a row that is as wide as the table is set apart from a header below it."""
    is_apart = top.rows[row + 1] > top.rows[row] + 1 and top.is_text[row].all()
    if is_comment(top, row) and (is_comment(top, row + 1) or _names_numbers(top, row + 1)):
        return bool(top.spelling(row, 0)[:2] in ("# ", "##") or _names_numbers(top, row + 1))
    return bool(is_apart and _names_numbers(top, row + 1))


def _has_gap(top: Grid, row: int) -> bool:
    """Whether a row lacks just the first cell of the row below."""
    here, below = top.take(slice(row, row + 2)).filled
    return np.array_equal(np.flatnonzero(below)[1:], np.flatnonzero(here))


def _is_header(top: Grid, row: int) -> bool:
    is_number = ~top.is_text[row]
    names, numbers = _names_above_numbers(top, row), top.values[row, is_number]
    if not len(numbers):
        return names > 0 or not _looks_like_the_rest(top, row)
    if names > 1:
        return True
    if not _are_numbered_names(numbers):
        return False
    if top.filled[row].sum() > len(numbers):  # such as 2019, 2020, 2021, class
        return names > 0 or _has_name_above_categories(top, row)
    return (
        len(numbers) > 1
        and numbers.tolist() == list(range(len(numbers)))
        and _numbers_columns(top, row)
    )


def _numbers_columns(top: Grid, row: int) -> bool:
    """Whether the row 0, 1, 2, ... is the header that pandas gives to columns without names."""
    below, used = top.take(slice(row + 1, None)), top.filled[row]
    if not len(below.rows):
        return False
    is_whole = ~below.is_text[:, used] & (below.values[:, used] % 1 == 0)
    stands_out = len(below.rows) > 4 and (is_whole.mean(axis=0) < 0.25).any()
    if stands_out or used.sum() > 9 or _has_gap(top, row):
        return True
    if used.sum() > 2:
        warn(f"{top.place(row)} is taken as data; if it numbers the columns, remove it")
    return False


def _names_numbers(top: Grid, row: int) -> bool:
    return bool(top.is_text[row].all()) and _names_above_numbers(top, row) > 0


def _names_above_numbers(top: Grid, row: int) -> int:
    """How many cells of `row` are words with mostly numbers below them, and do not come again."""
    below = top.take(slice(row + 1, None))
    numeric: Booleans = 2 * (~below.is_text).sum(axis=0) > below.filled.sum(axis=0)
    same = below.is_text & (below.values == top.values[row])
    recurs = same[~same.all(axis=1)].any(axis=0)  # as a value, not in a repeated header
    columns = np.flatnonzero(numeric & top.is_text[row] & ~recurs)[:_SAMPLE_ROWS]
    words = (top.spelling(row, column) for column in columns.tolist())
    return sum(not (_is_value(word) or word[0].isdigit()) for word in words)


def _is_value(word: str) -> bool:
    return truth(word) is not None or means_missing(word) or is_ambiguous(word) or is_moment(word)


def _are_numbered_names(numbers: Floats) -> bool:
    """Whether the numbers rise as years, wavelengths or positions do."""
    steps = np.diff(numbers)
    if len(numbers) < 3:
        return numbers.tolist() in ([0], [0, 1]) or (steps.tolist() == [1] and numbers[0] > 1000)
    return bool((steps > 0).all() and (len(numbers) > 9 or np.allclose(steps, steps[0], atol=0)))


def _keys_below(top: Grid, row: int, column: int) -> list[str]:
    return [category_key(top.spelling(other, column)) for other in range(row + 1, len(top.rows))]


def _text_columns(top: Grid, row: int) -> list[int]:
    columns: list[int] = np.flatnonzero(top.is_text[row] & top.filled[row])[:50].tolist()
    return columns


def _has_name_above_categories(top: Grid, row: int) -> bool:
    """Whether some word of `row` never comes again in a column where all others do."""
    for column in _text_columns(top, row):
        counts = Counter(_keys_below(top, row, column))
        is_new = category_key(top.spelling(row, column)) not in counts
        if is_new and counts.total() > 9 and min(counts.values()) > 1:
            return True
    return False


def _looks_like_the_rest(top: Grid, row: int) -> bool:
    """Whether most words of `row` are values, or come again in their columns."""
    words = {column: top.spelling(row, column) for column in _text_columns(top, row)}
    alike = sum(
        _is_value(word) or category_key(word) in _keys_below(top, row, column)
        for column, word in words.items()
    )
    if alike and 2 * alike <= len(words):
        warn(f"{top.place(row)} is taken as the header; if it is data, put a row of names above it")
    return 2 * alike > len(words)
