"""From a Network to the bytes of an ONNX file."""

from conefold import __version__
from conefold.formats import limits
from conefold.formats.description import KEY, describe
from conefold.formats.onnx.drafting import OPSET, TYPE_CODES, graph_of
from conefold.network import Network

PRODUCER = "conefold"
_IR_VERSION = 7  # with the opset, that of ONNX 1.8, from 2020


def encode_onnx(net: Network) -> bytes:
    """The bytes of a model from "input" (batch, *input_shape) to "output" (batch, outputs)."""
    from onnx import helper, numpy_helper

    # Never write what cannot be read back.
    limits.check_units(max(max(layer.weight.shape) for layer in net.layers))
    limits.check_weights(sum(layer.weight.size for layer in net.layers))
    graph, code = graph_of(net), TYPE_CODES[net.dtype]
    limits.check_steps(len(graph.nodes))
    limits.check_bytes(sum(array.nbytes for array in graph.constants.values()))
    proto = helper.make_graph(
        [
            helper.make_node(n.operator, n.inputs, n.outputs, n.name, **n.attributes)
            for n in graph.nodes
        ],
        "network",
        [helper.make_tensor_value_info("input", code, ["batch", *net.input_shape])],
        [helper.make_tensor_value_info("output", code, ["batch", net.n_outputs])],
        [numpy_helper.from_array(array, name) for name, array in graph.constants.items()],
    )
    model = helper.make_model(
        proto,
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
        producer_name=PRODUCER,
        producer_version=__version__,
    )
    helper.set_model_props(model, {KEY: describe(net)})
    data: bytes = model.SerializeToString()
    limits.check_bytes(len(data))
    return data
