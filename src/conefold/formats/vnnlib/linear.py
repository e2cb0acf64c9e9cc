"""Linear expressions, in the exact fractions that the file's decimals spell."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

from conefold.errors import InputError
from conefold.formats.vnnlib import limits
from conefold.wording import quoted

_NUMBER = re.compile(r"[-+]?(\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
Exact = Fraction | int


@dataclass(slots=True)
class Linear:
    """scale · Σ coefficient · variable, where the variable None is the number 1.

    The operations below reuse their operands, and `scale` spares them a pass over the terms. So a
    long sum takes linear time however it is nested.
    """

    terms: dict[int | None, Exact]
    scale: Exact = 1

    @property
    def is_constant(self) -> bool:
        return len(self.terms) == (None in self.terms)

    def coefficients(self) -> dict[int | None, Exact]:
        return {key: _times(self.scale, value) for key, value in self.terms.items()}


def literal(token: str) -> Linear | None:
    """The number that `token` spells, if it is one."""
    match = _NUMBER.fullmatch(token)
    if not match:
        return None
    if not match[1].strip("0."):
        return Linear({})
    if len(token) > limits.MAX_DIGITS or not 0 < abs(float(token)) < math.inf:
        raise InputError(
            f"the number {quoted(token)} is beyond the range of float64, or longer than "
            f"{limits.MAX_DIGITS:,} characters; round it, or leave out a bound that never binds"
        )
    return Linear({None: Fraction(Decimal(token))})


def add(operands: list[Linear]) -> Linear:
    total = max(operands, key=lambda operand: len(operand.terms))
    for operand in operands:
        if operand is not total:
            factor = divide(operand.scale, total.scale)
            for key, value in operand.terms.items():
                value = _times(factor, value)
                if key in total.terms:
                    value = _checked(value + total.terms.pop(key))
                if value:
                    total.terms[key] = value
    return total


def subtract(operands: list[Linear]) -> Linear:
    """The first less all the others. A single operand is negated."""
    for operand in operands[1:] or operands:
        operand.scale = -operand.scale
    return add(operands)


def multiply(operands: list[Linear]) -> Linear:
    *factors, product = sorted(operands, key=lambda operand: not operand.is_constant)
    if factors and not factors[-1].is_constant:
        raise InputError("a product of two variables is not linear; multiply by numbers only")
    for factor in factors:
        product.scale = _times(product.scale, factor.coefficients().get(None, 0))
    return product if product.scale else Linear({})


def divide(value: Exact, divisor: Exact) -> Exact:
    return _times(divisor, value) if divisor in (1, -1) else _checked(Fraction(value) / divisor)


def rounded(value: Exact) -> float:
    """The nearest float64, which must be finite, and zero only for zero."""
    try:
        if (number := float(value)) or not value:
            return number
    except OverflowError:
        pass
    raise InputError("a number here comes out beyond the range of float64; rescale the condition")


def _times(factor: Exact, value: Exact) -> Exact:
    return value if factor == 1 else -value if factor == -1 else _checked(factor * value)


def _checked(value: Exact) -> Exact:
    if max(value.numerator.bit_length(), value.denominator.bit_length()) > limits.MAX_BITS:
        raise InputError(
            f"this arithmetic needs more than the limit of {limits.MAX_BITS:,} bits for a number; "
            "multiply the constants out"
        )
    return value
