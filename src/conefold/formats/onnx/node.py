"""A graph's node, and the values that flow between nodes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conefold.arrays import Floats, as_floats
from conefold.errors import InputError
from conefold.formats.symbolic import Rearrangement, Symbolic
from conefold.network import Head

Constant = NDArray[Any]
Value = Constant | Symbolic


@dataclass(frozen=True)
class Node:
    """One use of an operator. An optional input or output that is left out has the name ""."""

    operator: str
    label: str  # how messages name it
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    opset: int

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.attributes.get(attribute, default)


@dataclass(frozen=True)
class Headed:
    """A tensor behind a smooth function, which is only allowed at the end of the network."""

    logits: Symbolic
    head: Head
    label: str  # of the node that applied the function


def constant(value: Value, role: str) -> Constant:
    """`value`, which must not depend on the model's input."""
    if isinstance(value, Symbolic):
        raise InputError(
            f"its {role} depends on the model's input, and conefold needs it to be a constant; "
            "export a model in which it is fixed"
        )
    return value


def numbers(value: Value, role: str) -> Floats:
    """A constant's entries, which must be finite, in float64."""
    return as_floats(constant(value, role), f"its {role}")


def integers(value: Value, role: str) -> list[int]:
    """A constant's entries, which must be integers."""
    array = constant(value, role)
    if array.dtype.kind not in "iu":
        raise ValueError(f"its {role} has type {array.dtype} in place of integers")
    return [int(entry) for entry in array.ravel()]


def rearrange(value: Value, move: Rearrangement) -> Value:
    """Apply a function that only moves, repeats or drops an array's entries."""
    return value.rearranged(move) if isinstance(value, Symbolic) else np.asarray(move(value))


def reshaped(value: Value, shape: tuple[int, ...]) -> Value:
    return rearrange(value, lambda array: array.reshape(shape))


def broadcast(value: Value, shape: tuple[int, ...]) -> Value:
    return rearrange(value, lambda array: np.broadcast_to(array, shape))
