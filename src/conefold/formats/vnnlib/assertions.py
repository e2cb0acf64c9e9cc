"""Reading the condition of one `assert`, with a stack in place of recursion."""

from itertools import pairwise
from typing import NamedTuple

from conefold.errors import InputError
from conefold.formats.vnnlib import linear
from conefold.formats.vnnlib.declarations import Declarations
from conefold.formats.vnnlib.formulas import Formula, inequality, join
from conefold.formats.vnnlib.linear import Linear
from conefold.formats.vnnlib.tokens import Tokens
from conefold.wording import quoted

_ARITHMETIC = {"+": linear.add, "-": linear.subtract, "*": linear.multiply}
_OPPOSITES = {"<=": ">", ">": "<=", ">=": "<", "<": ">=", "=": "!=", "==": "!=", "!=": "="}
_OPERATORS = (*_ARITHMETIC, *_OPPOSITES, "and", "or", "not")


class _Open(NamedTuple):
    """An operator whose closing bracket is yet to come."""

    operator: str
    position: int
    negated: bool  # by the `not`s around it, which are pushed down to the comparisons
    operands: list[Formula | Linear]


def read_assertion(tokens: Tokens, declarations: Declarations) -> Formula:
    """The condition that follows the keyword `assert`, up to and with its closing bracket."""
    stack = [_Open("assert", tokens.position, False, [])]
    while True:
        token, top = tokens.take(), stack[-1]
        if token == "(":
            operator = _take_operator(tokens, stack[0].position)
            stack.append(
                _Open(operator, tokens.position, top.negated ^ (top.operator == "not"), [])
            )
        elif token != ")":
            top.operands.append(linear.literal(token) or Linear({declarations.variable(token): 1}))
        else:
            tokens.position = stack.pop().position  # an error belongs to the operator's line
            if not stack:
                return _connect(top)
            stack[-1].operands.append(_apply(top))


def _take_operator(tokens: Tokens, start: int) -> str:
    operator = tokens.take()
    if operator == "assert":
        tokens.position = start
        raise InputError("this assert is still open where the next one starts; add the missing )")
    if operator not in _OPERATORS:
        raise InputError(
            f"the operator {quoted(operator)} is not supported; "
            f"put one of {' '.join(_OPERATORS)} first in each bracket, and a space after it"
        )
    return operator


def _apply(node: _Open) -> Formula | Linear:
    if node.operator in _ARITHMETIC:
        return _ARITHMETIC[node.operator](_numbers(node, least=1))
    if node.operator not in _OPPOSITES:
        return _connect(node)
    operands = _numbers(node, least=2)
    if node.operator == "!=" and len(operands) > 2:  # neighbours only, or all pairs?
        raise InputError("!= compares two values; join several comparisons with `and`")
    relation = _OPPOSITES[node.operator] if node.negated else node.operator
    links = [_compare(relation, left, right) for left, right in pairwise(operands)]
    return links[0] if len(links) == 1 else join(links, is_all=not node.negated)


def _numbers(node: _Open, *, least: int) -> list[Linear]:
    numbers = [operand for operand in node.operands if isinstance(operand, Linear)]
    if len(numbers) < max(least, len(node.operands)):
        raise InputError(
            f"{node.operator} takes {least} or more numbers or variables, and no conditions; "
            "check the brackets"
        )
    return numbers


def _connect(node: _Open) -> Formula:
    parts = [operand for operand in node.operands if not isinstance(operand, Linear)]
    takes_one = node.operator in ("assert", "not")
    if len(parts) < max(1, len(node.operands)) or (takes_one and len(parts) > 1):
        raise InputError(
            f"{node.operator} takes {'one condition' if takes_one else 'one or more conditions'} "
            "such as (<= a b), and no bare values; check the brackets"
        )
    return parts[0] if takes_one else join(parts, is_all=(node.operator == "and") != node.negated)


def _compare(relation: str, left: Linear, right: Linear) -> Formula:
    # Copies, because the middle of a chain is used twice.
    difference = linear.add(
        [Linear(dict(left.terms), left.scale), Linear(dict(right.terms), -right.scale)]
    )
    strict = relation in ("<", ">", "!=")
    if relation[0] in "<>":
        return inequality(difference, 1 if relation[0] == "<" else -1, strict=strict)
    sides = [inequality(difference, sign, strict=strict) for sign in (1, -1)]
    return join(sides, is_all=not strict)
