"""Reading back, layer for layer, a graph that `drafting` made and nobody has edited since."""

import math
from itertools import count, takewhile

import numpy as np

from conefold.formats import limits
from conefold.formats.description import Description
from conefold.formats.lowering.values import Constant
from conefold.formats.onnx.drafting import graph_of
from conefold.formats.onnx.node import Graph, Node
from conefold.network import Layer, Network
from conefold.network.layer import Matrix, marked
from conefold.network.matrices import Entries, assemble, entries_of


def restore(graph: Graph, description: Description) -> Network | None:
    """The saved network, or None if `graph` is not the very one that it would be saved as."""
    bends = {node.name: node for node in graph.nodes}
    try:
        layers, width = [], math.prod(map(int, description.options["input_shape"]))
        for index, sparse in enumerate(description.sparse):
            name = f"layer{index}"
            weight = _weight(graph.constants, name, width, sparse)
            slope = graph.constants.get(f"{name}.slope", _common_slope(bends.get(name)))
            bias, width = graph.constants[f"{name}.bias"], weight.shape[0]
            layers.append(marked(Layer(weight, bias, slope), description.marks[index]))
            limits.check_weights(sum(layer.weight.size for layer in layers))
        net = Network(layers, **description.options)
    except (LookupError, OverflowError, TypeError, ValueError):
        return None
    expected = graph_of(net)
    is_same = (
        graph.outputs == expected.outputs
        and not any(isinstance(v, np.ndarray) for n in graph.nodes for v in n.attributes.values())
        and graph.nodes == expected.nodes
        and graph.constants.keys() == expected.constants.keys()
        and all(np.array_equal(graph.constants[k], v) for k, v in expected.constants.items())
    )
    return net if is_same else None


def _weight(constants: dict[str, Constant], name: str, width: int, sparse: bool) -> Matrix:
    if f"{name}.weight" in constants:
        dense = constants[f"{name}.weight"].astype(np.float64)
        return assemble([entries_of(dense)], (len(dense), width), sparse=True) if sparse else dense
    units = np.argsort(constants[f"{name}.order"])  # in the order of the groups
    groups = (f"{name}.group{index}" for index in count())
    parts, start = [], 0
    for group in takewhile(lambda group: f"{group}.weight" in constants, groups):
        rows, slots, values = entries_of(constants[f"{group}.weight"].astype(np.float64))
        parts.append(
            Entries(units[start + rows], constants[f"{group}.inputs"][rows, slots], values)
        )
        start += len(constants[f"{group}.weight"])
    return assemble(parts, (len(units), width), sparse=True)


def _common_slope(bend: Node | None) -> float:
    if bend is None:
        return 1.0
    return float({"Relu": 0.0, "Abs": -1.0}.get(bend.operator, bend.get("alpha", 1.0)))
