"""Groups of nodes that together mean one thing. `writer` uses both."""

from dataclasses import replace

import numpy as np

from conefold.errors import InputError
from conefold.formats.onnx.graph import Values
from conefold.formats.onnx.node import Node
from conefold.sets import Box


def with_prelus(nodes: list[Node], given: Values) -> list[Node]:
    """`nodes`, with PRelu(z, slope) in place of each Where(Greater(z, 0), z, Mul(z, slope))."""
    maker = {node.outputs[0]: node for node in nodes if node.outputs}
    return [_as_prelu(node, maker, given) or node for node in nodes]


def without_clip(
    nodes: list[Node], given: Values, source: str, shape: tuple[int, ...]
) -> tuple[list[Node], Box]:
    """The nodes after a leading Min(Max(source, lower), upper), and the box that it clips to."""
    if len(nodes) >= 2 and nodes[0].outputs:
        raised, lowered, *rest = nodes
        lower = given.get(_other_operand(raised, "Max", source))
        upper = given.get(_other_operand(lowered, "Min", raised.outputs[0]))
        reads_unclipped = any(source in node.inputs for node in rest)
        if (
            isinstance(lower, np.ndarray)
            and isinstance(upper, np.ndarray)
            and lower.shape == upper.shape == shape
            and not reads_unclipped
        ):
            bypass = replace(lowered, operator="Identity", inputs=(source,))
            return [bypass, *rest], Box(lower, upper)
    raise InputError(
        "conefold saved it with clipped inputs, but its graph has been changed since; "
        "load the file as it was saved"
    )


def _as_prelu(node: Node, maker: dict[str, Node], given: Values) -> Node | None:
    if node.operator != "Where" or len(node.inputs) != 3:
        return None
    condition, z, otherwise = node.inputs
    zero = given.get(_other_operand(maker.get(condition), "Greater", z))
    slope = _other_operand(maker.get(otherwise), "Mul", z)
    if slope and isinstance(zero, np.ndarray) and zero.shape == () and zero == 0:
        return replace(node, operator="PRelu", inputs=(z, slope))
    return None


def _other_operand(node: Node | None, operator: str, first: str) -> str:
    """The name of b if the node is operator(first, b), and otherwise ""."""
    if node is None or node.operator != operator or node.attributes or len(node.inputs) != 2:
        return ""
    return node.inputs[1] if node.inputs[0] == first else ""
