"""Groups of nodes that together mean one thing."""

from dataclasses import replace

import numpy as np

from conefold.formats.lowering.values import Constant
from conefold.formats.onnx.node import Graph, Node


class Wiring:
    """Which node or constant each name stands for."""

    def __init__(self, graph: Graph) -> None:
        self._constants = graph.constants
        self._makers = {node.outputs[0]: node for node in graph.nodes if node.outputs}

    def origin(self, name: str, *skipped: str) -> str:
        """The name before any Identity, and before any of the `skipped` operators."""
        for _ in self._makers:  # bounded, since a damaged graph may have a cycle
            node = self._makers.get(name)
            if node is None or node.operator not in ("Identity", *skipped) or not node.inputs:
                break
            name = node.inputs[0]
        return name

    def maker(self, name: str, n_inputs: int, *operators: str) -> Node | None:
        """The node that gives `name`, if it is one of `operators` and has `n_inputs` inputs."""
        node = self._makers.get(self.origin(name))
        return (
            node if node and node.operator in operators and len(node.inputs) == n_inputs else None
        )

    def constant(self, name: str) -> Constant | None:
        literal = self.maker(name, 0, "Constant")
        if literal and len(literal.attributes) == 1:
            return np.asarray(*literal.attributes.values())
        return self._constants.get(self.origin(name))

    def is_number(self, name: str, number: float) -> bool:
        array = self.constant(name)
        return array is not None and array.shape in ((), (1,)) and bool(array.item() == number)


def with_prelus(graph: Graph) -> Graph:
    """`graph`, with PRelu(z, slope) in place of each Where(z > 0, z, z·slope)."""
    wiring = Wiring(graph)
    return graph._replace(nodes=[_as_prelu(node, wiring) or node for node in graph.nodes])


def _as_prelu(node: Node, wiring: Wiring) -> Node | None:
    if node.operator != "Where" or len(node.inputs) != 3:
        return None
    condition, z, otherwise = node.inputs
    test = wiring.maker(condition, 2, "Greater", "GreaterOrEqual")
    product = wiring.maker(otherwise, 2, "Mul")
    if not (test and product and z in product.inputs) or test.attributes or product.attributes:
        return None
    if test.inputs[0] != z or not wiring.is_number(test.inputs[1], 0):
        return None
    return replace(node, operator="PRelu", inputs=(z, product.inputs[product.inputs[0] == z]))
