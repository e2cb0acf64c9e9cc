"""From a Network to the bytes of an ONNX file."""

import math
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from conefold import __version__
from conefold.arrays import Floats
from conefold.errors import InputError
from conefold.formats import limits
from conefold.formats.description import KEY, describe
from conefold.formats.onnx.activations import HEADS
from conefold.network import Layer, Network

PRODUCER = "conefold"
_OPSET, _IR_VERSION = 13, 7  # those of ONNX 1.8, from 2020


class _Graph:
    """Nodes and constants, as they are added."""

    def __init__(self, dtype: str) -> None:
        self.dtype = dtype
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def constant(self, name: str, values: Floats) -> str:
        self.constants.append(numpy_helper.from_array(values.astype(self.dtype), name))
        return name

    def node(self, operator: str, name: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [name], name=name, **attributes))
        return name


def encode_onnx(net: Network) -> bytes:
    """The bytes of a model from "input" (batch, *input_shape) to "output" (batch, outputs)."""
    _check_size(net)
    graph = _Graph(_lossless_type(net))
    value = _add_input(graph, net)
    for index, layer in enumerate(net.layers):
        value = _add_layer(graph, f"layer{index}", value, layer)
    for operator, head in HEADS.items():
        if head == net.head:
            graph.node(operator, "head", value)
    graph.nodes[-1].output[0] = "output"
    data: bytes = _model(graph, net).SerializeToString()
    limits.check_bytes(len(data))  # never write what cannot be read back
    return data


def _check_size(net: Network) -> None:
    limits.check_units(max(max(layer.weight.shape) for layer in net.layers))
    count = sum(math.prod(layer.weight.shape) for layer in net.layers)
    if count > limits.MAX_WEIGHTS:
        raise InputError(
            f"ONNX stores weights in full, and {count:,} are more than the limit of "
            f"{limits.MAX_WEIGHTS:,}; save it as .npz, where sparse layers stay sparse"
        )


def _lossless_type(net: Network) -> str:
    """The network's own type if that holds every number exactly, and otherwise float64."""
    arrays = [] if net.clip is None else [net.clip.lower, net.clip.upper]
    for layer in net.layers:
        weights = layer.weight if isinstance(layer.weight, np.ndarray) else layer.weight.data
        arrays += [weights, layer.bias, layer.slope]
    with np.errstate(over="ignore", under="ignore"):
        fits = all(np.array_equal(array.astype(net.dtype), array) for array in arrays)
    return net.dtype if fits else "float64"


def _add_input(graph: _Graph, net: Network) -> str:
    value = "input"
    if net.clip is not None:  # Clip takes only one range for all inputs
        lower = graph.constant("clip.lower", net.clip.lower.reshape(net.input_shape))
        upper = graph.constant("clip.upper", net.clip.upper.reshape(net.input_shape))
        value = graph.node("Min", "clipped", graph.node("Max", "raised", value, lower), upper)
    return graph.node("Flatten", "flat", value) if len(net.input_shape) > 1 else value


def _add_layer(graph: _Graph, name: str, value: str, layer: Layer) -> str:
    dense = layer.weight if isinstance(layer.weight, np.ndarray) else layer.weight.toarray()
    weight = graph.constant(f"{name}.weight", dense)
    bias = graph.constant(f"{name}.bias", layer.bias)
    z = graph.node("Gemm", f"{name}.affine", value, weight, bias, transB=1)
    return _add_bend(graph, name, z, layer.slope)


def _add_bend(graph: _Graph, name: str, z: str, slopes: Floats) -> str:
    common = float(slopes[0]) if (slopes == slopes[0]).all() else None
    if common == 1:
        return z
    if common in (0, -1):
        return graph.node("Relu" if common == 0 else "Abs", name, z)
    if common is not None and graph.dtype != "float64":
        return graph.node("LeakyRelu", name, z, alpha=common)
    slope = graph.constant(f"{name}.slope", slopes)
    if graph.dtype != "float64":
        return graph.node("PRelu", name, z, slope)
    # Most releases of onnxruntime have neither LeakyRelu nor PRelu in double precision.
    is_on = graph.node("Greater", f"{name}.on", z, graph.constant(f"{name}.zero", np.array(0.0)))
    return graph.node("Where", name, is_on, z, graph.node("Mul", f"{name}.off", z, slope))


def _model(graph: _Graph, net: Network) -> onnx.ModelProto:
    code = helper.np_dtype_to_tensor_dtype(np.dtype(graph.dtype))
    source = helper.make_tensor_value_info("input", code, ["batch", *net.input_shape])
    result = helper.make_tensor_value_info("output", code, ["batch", net.n_outputs])
    model = helper.make_model(
        helper.make_graph(graph.nodes, "network", [source], [result], graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name=PRODUCER,
        producer_version=__version__,
    )
    helper.set_model_props(model, {KEY: describe(net)})
    return model
