"""Formulas of inequalities, `and` and `or`, and their disjunctive form. Nothing here recurses."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from conefold.errors import InputError
from conefold.formats.vnnlib import limits
from conefold.formats.vnnlib.linear import Exact, Linear, divide, rounded


@dataclass(frozen=True, eq=False, slots=True)
class Bound:
    """The input `variable` is at most, or else at least, `value`.

    The value stays exact, so that rounding cannot make an empty range look like a point.
    """

    variable: int
    is_upper: bool
    value: Exact
    strict: bool

    count: ClassVar = 1
    size: ClassVar = 1


@dataclass(frozen=True, slots=True)
class Row:
    """Σ coefficient · variable ≤ offset, or < if `strict`. The variables are in rising order."""

    variables: tuple[int, ...]
    coefficients: tuple[float, ...]
    offset: float
    strict: bool

    count: ClassVar = 1

    def __hash__(self) -> int:
        # Python hashes -1 and -2 alike, which would make all sets of rows over Y_0 and Y_1 collide.
        return hash(array("d", (*self.variables, *self.coefficients, self.offset)).tobytes())

    @property
    def size(self) -> int:
        return 1 + len(self.variables) // 32  # a long row takes as long as many short ones

    @property
    def has_inputs(self) -> bool:
        return self.variables[-1] >= 0

    @property
    def has_outputs(self) -> bool:
        return self.variables[0] < 0


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Junction:
    """All of its `parts`, or any of them. It expands to `count` alternatives of `size` in all."""

    is_all: bool
    parts: Sequence[Formula]
    count: int
    size: int


Atom = Bound | Row
Formula = Atom | Junction
TRUE, FALSE = Junction(True, (), 1, 1), Junction(False, (), 0, 0)


def inequality(difference: Linear, sign: int, *, strict: bool) -> Formula:
    """sign · difference ≤ 0, or < 0 if `strict`."""
    terms = Linear(difference.terms, sign * difference.scale).coefficients()
    offset = -terms.pop(None, 0)
    variables = sorted(key for key in terms if key is not None)
    if not variables:
        return TRUE if offset > 0 or (offset == 0 and not strict) else FALSE
    if len(variables) == 1 and variables[0] >= 0:
        value = divide(offset, terms[variables[0]])
        rounded(value)  # an error is raised here, where its line is known
        return Bound(variables[0], terms[variables[0]] > 0, value, strict)
    coefficients = tuple(rounded(terms[variable]) for variable in variables)
    return Row(tuple(variables), coefficients, rounded(offset), strict)


def join(parts: Sequence[Formula], *, is_all: bool) -> Formula:
    """The conjunction of `parts`, or else their disjunction."""
    neutral, decisive = (TRUE, FALSE) if is_all else (FALSE, TRUE)
    if any(part is decisive for part in parts):
        return decisive
    parts = [part for part in parts if part is not neutral]
    if len(parts) < 2:
        return parts[0] if parts else neutral
    count = int(is_all)
    for part in parts:
        count = count * part.count if is_all else count + part.count
        check_count(count)
    size = 1 + sum(part.size * (count // part.count if is_all else 1) for part in parts)
    return Junction(is_all, parts, count, size)


def check_count(count: int) -> None:
    if count > limits.MAX_ALTERNATIVES:
        raise InputError(
            "multiplied out, the conditions up to here give more than the limit of "
            f"{limits.MAX_ALTERNATIVES:,} alternatives; split an `or` over several files"
        )


def factor(formula: Formula) -> tuple[list[Atom], Formula]:
    """The inequalities that `formula` asks for outside of any `or`, and the rest of it."""
    atoms: list[Atom] = []
    choices, pending = [], [formula]
    while pending:
        part = pending.pop()
        if not isinstance(part, Junction):
            atoms.append(part)
        elif part.is_all:
            pending += reversed(part.parts)
        else:
            choices.append(part)
    return atoms, join(choices, is_all=True)


def alternatives(formula: Formula) -> Iterator[list[Atom]]:
    """The conjunctions whose disjunction is `formula`, in the order of the file."""
    if formula.size > limits.MAX_EXPANDED:
        raise InputError(
            f"multiplied out, it has more than the limit of {limits.MAX_EXPANDED:,} conditions; "
            "move what all alternatives share out of the `or`, or split it over several files"
        )
    # Depth first. What is left to do is a linked list, which the branches of an `or` share.
    chosen: list[Atom] = []
    branches: list[tuple[int, Any]] = [(0, (formula, None))]
    while branches:
        depth, pending = branches.pop()
        del chosen[depth:]
        while pending:
            part, pending = pending
            if not isinstance(part, Junction):
                chosen.append(part)
            elif part.is_all:
                for inner in reversed(part.parts):
                    pending = (inner, pending)
            else:
                branches += [(len(chosen), (inner, pending)) for inner in reversed(part.parts)]
                break
        else:
            yield chosen.copy()
