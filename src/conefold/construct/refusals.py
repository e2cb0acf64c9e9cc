"""What the constructions say when they cannot go on."""

from collections.abc import Iterable

from conefold.errors import InputError
from conefold.wording import listed

USE_CLASSIFIER = "cf.ConeClassifier fits any data"
_SHOWN = 8


class NotSeparable(InputError):
    """The data does not have the shape that a construction needs.

    Attributes:
        rows: the indices of the rows that block it.
        is_proof: True if these rows rule out what was asked for, to within rounding, and False
            if only a search has failed.
    """

    def __init__(self, message: str, rows: Iterable[int] = (), is_proof: bool = False) -> None:
        super().__init__(message)
        self.rows = tuple(sorted({int(row) for row in rows}))
        self.is_proof = is_proof


def blocked(cause: str, rows: Iterable[int], *, is_proof: bool, mend: str) -> NotSeparable:
    """The error for a `cause` that already names the `rows`."""
    verdict = "This is a proof" if is_proof else "This is a failed search, not a proof"
    return NotSeparable(f"{cause}. {verdict}; {mend}", rows, is_proof)


def too_many_units(max_units: int, reason: str, mend: str = "") -> InputError:
    return InputError(
        f"the network would need more than max_units={max_units:,} units, {reason}; "
        f"raise max_units{mend}"
    )


def named_rows(rows: Iterable[int]) -> str:
    """The rows in order, as a message names them.

    >>> named_rows([4]), named_rows([9, 2, 5]), named_rows(range(20))
    ('row 4', 'rows 2, 5 and 9', 'rows 0, 1, 2, 3, 4, 5, 6, 7 and 12 more')
    """
    numbers = [str(row) for row in sorted({int(row) for row in rows})]
    return f"row {numbers[0]}" if len(numbers) == 1 else f"rows {listed(numbers, _SHOWN)}"
