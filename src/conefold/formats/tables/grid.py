"""The cells of a file as numbers and texts, before anything is known of headers and columns."""

import math
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from conefold.arrays import Booleans, Floats, Integers
from conefold.formats.tables import limits
from conefold.formats.tables.notation import Mark, read_number
from conefold.formats.tables.words import spelled, tidy

Record = tuple[int, list[Any]]  # the number of a row, and its cells: each a str or a float
_BLOCK_CELLS = 2**16


@dataclass(frozen=True, eq=False)
class Grid:
    """A rectangle of cells.

    Attributes:
        values: (rows, columns), the number in each cell, or else the index of its text.
        is_text: (rows, columns), which of the two it is.
        texts: the distinct texts. The first is "", for an empty cell.
        rows: (rows,), the number under which the user finds each row.
        row_word: what the user calls that number.
        mark: the file's decimal mark, if it shows one.
        lengths: (rows,), how many cells each row spells out, if rows can be too short.
    """

    values: Floats
    is_text: Booleans
    texts: Sequence[str]
    rows: Integers
    row_word: str = "row"
    mark: Mark | None = None
    lengths: Integers | None = None

    @property
    def filled(self) -> Booleans:
        """(rows, columns): which cells are not empty."""
        filled: Booleans = ~self.is_text | (self.values != 0)
        return filled

    def place(self, row: int) -> str:
        return f"{self.row_word} {self.rows[row]}"

    def spelling(self, row: int, column: int) -> str:
        value = self.values[row, column]
        return self.texts[int(value)] if self.is_text[row, column] else spelled(value)

    def take(self, rows: slice | Booleans | Integers) -> "Grid":
        return replace(
            self,
            values=self.values[rows],
            is_text=self.is_text[rows],
            rows=self.rows[rows],
            lengths=None if self.lengths is None else self.lengths[rows],
        )


class Lexicon:
    """Reads cells one by one, and gives each distinct text an index."""

    def __init__(self, mark: Mark | None) -> None:
        self.mark = mark
        self._indices = {"": 0}
        self._known: dict[str, tuple[float, bool]] = {}

    @property
    def texts(self) -> list[str]:
        return list(self._indices)

    def read(self, cells: Iterable[str]) -> tuple[Floats, Booleans]:
        """The `values` and `is_text` of a Grid for these cells."""
        known = self._known
        pairs = np.array([known.get(cell) or self._learn(cell) for cell in cells]).reshape(-1, 2)
        return pairs[:, 0], pairs[:, 1].astype(bool)

    def _learn(self, cell: str) -> tuple[float, bool]:
        text = tidy(cell)
        number = read_number(text, self.mark)
        if number is None:
            self._known[cell] = self._indices.setdefault(text, len(self._indices)), True
        else:
            self._known[cell] = number, False
        return self._known[cell]


def grid_of_texts(records: Iterable[Record], mark: Mark | None) -> Grid:
    """The grid of rows whose cells are all str."""
    return _assemble(records, mark, lambda cells: _plain_numbers(cells, mark))


def grid_of_cells(records: Iterable[Record], mark: Mark | None) -> Grid:
    """The grid of rows whose cells are str or finite floats."""

    def numbers(cells: list[Any]) -> Floats:
        return np.array([math.nan if isinstance(cell, str) else cell for cell in cells])

    return replace(_assemble(records, mark, numbers), lengths=None)


def _assemble(
    records: Iterable[Record], mark: Mark | None, numbers: Callable[[list[Any]], Floats]
) -> Grid:
    """`numbers` reads many cells at once, and leaves NaN where a closer look is needed."""
    lexicon = Lexicon(mark)
    rows: list[int] = []
    lengths: list[int] = []
    values, flags, width = array("d"), bytearray(), 0
    for block in _blocks(records):
        rows += (row for row, _ in block)
        lengths += (len(cells) for _, cells in block)
        width = max(width, *lengths[-len(block) :])
        limits.check_size(len(rows), width)
        cells = list(chain.from_iterable(cells for _, cells in block))
        found = numbers(cells)
        is_text = ~np.isfinite(found)
        others = np.flatnonzero(is_text)
        found[others], is_text[others] = lexicon.read(map(cells.__getitem__, others.tolist()))
        values.frombytes(found.tobytes())
        flags += is_text.tobytes()
    sizes = np.array(lengths, dtype=np.int64)
    return Grid(
        _padded(np.frombuffer(values), sizes, width, 0.0),
        _padded(np.frombuffer(flags, dtype=bool), sizes, width, True),
        lexicon.texts,
        np.array(rows, dtype=np.int64),
        mark=mark,
        lengths=sizes,
    )


def _blocks(records: Iterable[Record]) -> Iterator[list[Record]]:
    block, size = [], 0
    for record in records:
        if record[1]:
            block.append(record)
            size += len(record[1])
        if size >= _BLOCK_CELLS:
            yield block
            block, size = [], 0
    if block:
        yield block


def _padded(cells: Any, lengths: Integers, width: int, empty: float) -> Any:
    """(rows, width): the `cells` of all rows, which come one after another."""
    if cells.size == len(lengths) * width:
        return cells.reshape(len(lengths), width)
    matrix = np.full((len(lengths), width), empty, dtype=cells.dtype)
    matrix[np.arange(width) < lengths[:, None]] = cells
    return matrix


def _plain_numbers(cells: list[str], mark: Mark | None) -> Floats:
    """The cells that float() reads as `read_number` would; NaN for the rest."""
    joined = plain = "\0".join(cells)
    for sign in "_" if mark == "." else "_.":  # float() would take 1_0, and misread 1.234
        plain = plain.replace(sign, "?")
    if mark == ",":
        plain = plain.replace(",", ".")
    numbers, remaining = array("d"), map(float, cells if plain == joined else plain.split("\0"))
    while len(numbers) < len(cells):
        try:
            numbers.extend(remaining)
        except ValueError:  # what was read so far is kept, and `remaining` goes on after the cell
            numbers.append(math.nan)
    return np.frombuffer(numbers)
