"""Graphs and nodes, as the interpreter sees them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from conefold.errors import InputError
from conefold.formats.files import FETCH_AGAIN
from conefold.formats.lowering.bends import Site
from conefold.formats.lowering.values import Constant, Value, constant


@dataclass(frozen=True)
class Node:
    """One use of an operator. An optional input or output that is left out has the name ""."""

    operator: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    opset: int
    name: str = field(default="", compare=False)

    @property
    def label(self) -> str:
        """How messages name it."""
        name = repr(self.name) if self.name else f"without a name, which gives {list(self.outputs)}"
        return f"{self.operator} (node {name})"

    @property
    def site(self) -> Site:
        return Site(self.name or self.outputs[0], self.operator)

    @property
    def reads(self) -> list[str]:
        """Its inputs, and the values that its branches take from the graph around them."""
        branches = [each for each in self.attributes.values() if isinstance(each, Graph)]
        return [*filter(None, self.inputs), *(name for each in branches for name in each.captured)]

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.attributes.get(attribute, default)

    def need(self, attribute: str) -> Any:
        if attribute not in self.attributes:
            raise InputError(f"its attribute {attribute!r} is missing; {FETCH_AGAIN}")
        return self.attributes[attribute]

    def choice(self, attribute: str, *options: str) -> str:
        """The attribute's value, which must be one of `options`; the first is the default."""
        value = str(self.get(attribute) or options[0])
        if value not in options:
            raise InputError(
                f"{attribute}={value!r} is not handled; export the model with one of "
                f"{', '.join(options)}"
            )
        return value

    def either(self, attribute: str, given: Value | None, default: Any = None) -> Any:
        """A setting that early opsets hold in an attribute, and later ones in an input."""
        if given is None:
            return self.get(attribute, default)
        if attribute in self.attributes:
            raise InputError(f"it has {attribute!r} both as attribute and as input; {FETCH_AGAIN}")
        return constant(given, attribute)

    def listed(self, attribute: str, given: Value | None) -> list[int]:
        """As `either`, for a list of integers."""
        value = self.either(attribute, given, [])
        return value if isinstance(value, list) else integers(value, attribute)


class Graph(NamedTuple):
    nodes: list[Node]
    constants: dict[str, Constant]
    outputs: list[str]

    @property
    def captured(self) -> list[str]:
        """The names that it uses but does not define."""
        own = {*self.constants, *(name for node in self.nodes for name in node.outputs)}
        used = [*(name for node in self.nodes for name in node.reads), *self.outputs]
        return [name for name in dict.fromkeys(used) if name not in own]


def integers(value: Value, role: str) -> list[int]:
    """A constant's entries, which must be integers."""
    array = constant(value, role)
    if array.size and array.dtype.kind not in "iu":
        raise ValueError(f"its {role} has type {array.dtype} in place of integers")
    return [int(entry) for entry in array.ravel()]
