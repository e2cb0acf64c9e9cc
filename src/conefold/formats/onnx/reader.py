"""From the bytes of an ONNX file to a Network."""

from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]

from conefold.errors import InputError
from conefold.formats.description import KEY, Description, read_description
from conefold.formats.files import FETCH_AGAIN, concerning
from conefold.formats.onnx.graph import Values, evaluate
from conefold.formats.onnx.idioms import with_prelus, without_clip
from conefold.formats.onnx.node import Headed, Node, Value
from conefold.formats.onnx.storage import FLOAT_TYPES, Storage, type_name
from conefold.formats.onnx.writer import PRODUCER
from conefold.formats.symbolic import Shape, Symbolic
from conefold.network import Head, Layer, Network

_OLDEST_OPSET = 6
_STANDARD_DOMAINS = ("", "ai.onnx")


def read_onnx(data: bytes, path: Path) -> Network:
    """The network in `data`, which was read from `path`. External data is looked for beside it."""
    model = _parse(data)
    opset, description = _opset(model), _description(model)
    source, output = _only_input(model.graph), _only_output(model.graph)
    storage = Storage(path)
    nodes = [_node(node, index, opset, storage) for index, node in enumerate(model.graph.node)]
    given = _constants(model.graph, nodes, storage)
    with concerning(f"the input {source.name!r}"):
        dtype = _input_type(source)
        batch, sample = _input_shape(source)
        given[source.name] = Symbolic.input(batch + sample)

    options: dict[str, Any] = description.options if description else {"dtype": dtype}
    if options.get("clip") is not None:
        nodes, options["clip"] = without_clip(nodes, given, source.name, sample)
    layers, head = _finish(evaluate(with_prelus(nodes, given), given, output))
    if description and len(description.sparse) == len(layers):
        layers = tuple(map(_stored_as, layers, description.sparse))
    # The graph is what runtimes run, so it overrules the description if someone has edited it.
    options.update(head=head, input_shape=sample)
    return Network(layers, **options)


def _parse(data: bytes) -> onnx.ModelProto:
    model = onnx.ModelProto()
    try:
        model.ParseFromString(data)
    except (DecodeError, UnicodeDecodeError):
        model.Clear()
    # A file that is cut between two fields still parses, but the opsets come after the graph.
    if not (model.HasField("graph") and model.opset_import):
        raise InputError(f"it is truncated, damaged or not an ONNX model; {FETCH_AGAIN}")
    return model


def _opset(model: onnx.ModelProto) -> int:
    versions = {entry.version for entry in model.opset_import if entry.domain in _STANDARD_DOMAINS}
    if len(versions) != 1:
        raise InputError(
            f"it does not name one standard opset, so it may be truncated; {FETCH_AGAIN}"
        )
    version, newest = int(versions.pop()), onnx.defs.onnx_opset_version()
    if not _OLDEST_OPSET <= version <= newest:
        upgrade = ", or upgrade the onnx package" if version > newest else ""
        raise InputError(
            f"it uses opset {version}; export it with one from {_OLDEST_OPSET} to {newest}{upgrade}"
        )
    return version


def _description(model: onnx.ModelProto) -> Description | None:
    for entry in model.metadata_props:
        if entry.key == KEY:
            return read_description(entry.value)
    if model.producer_name == PRODUCER:  # going on would silently lose the decision rule
        raise InputError(
            f"conefold wrote it, but its metadata {KEY!r} is gone, so it is truncated or was "
            "edited; save it again"
        )
    return None


def _only_input(graph: onnx.GraphProto) -> onnx.ValueInfoProto:
    if graph.sparse_initializer:
        raise InputError("sparse initializers are not handled; export it with dense weights")
    stored = {tensor.name for tensor in graph.initializer}  # old files list them as inputs too
    inputs: list[onnx.ValueInfoProto] = [each for each in graph.input if each.name not in stored]
    if len(inputs) != 1:
        raise InputError(
            f"it has {len(inputs)} inputs {[each.name for each in inputs][:8]}; "
            "export a model with one input, and with its weights"
        )
    return inputs[0]


def _only_output(graph: onnx.GraphProto) -> str:
    names: list[str] = [each.name for each in graph.output]
    if len(names) != 1:
        raise InputError(
            f"it has {len(names)} outputs {names[:8]}; export a model with the scores as its "
            "only output, or cut one out with onnx.utils.extract_model"
        )
    return names[0]


def _input_type(source: onnx.ValueInfoProto) -> str:
    code = source.type.tensor_type.elem_type
    if code not in FLOAT_TYPES:
        raise InputError(
            f"it has type {type_name(code)}; export the model with a float16, float32 or "
            "float64 tensor as its input"
        )
    return FLOAT_TYPES[code]


def _input_shape(source: onnx.ValueInfoProto) -> tuple[Shape, Shape]:
    """The shape of a batch of one, which is (1,) or (), and the shape of a sample."""
    if not source.type.tensor_type.HasField("shape"):
        raise InputError("it has no shape; export the model with a fixed input shape")
    sizes = tuple(axis.dim_value for axis in source.type.tensor_type.shape.dim)  # 0 if symbolic
    batch, sample = ((1,), sizes[1:]) if sizes and sizes[0] <= 1 else ((), sizes)
    if min(sample, default=1) < 1:
        raise InputError(
            "an axis after the first has no fixed size; export the model with only the leading "
            "batch axis left open"
        )
    return batch, sample


def _node(proto: onnx.NodeProto, index: int, opset: int, storage: Storage) -> Node:
    is_standard = proto.domain in _STANDARD_DOMAINS
    operator = str(proto.op_type) if is_standard else f"{proto.domain}.{proto.op_type}"
    name = repr(proto.name) if proto.name else f"{index}, which gives {list(proto.output)}"
    label = f"{operator} (node {name})"
    with concerning(label):
        attributes = {each.name: _attribute(each, storage) for each in proto.attribute}
    return Node(operator, label, tuple(proto.input), tuple(proto.output), attributes, opset)


def _attribute(proto: onnx.AttributeProto, storage: Storage) -> Any:
    try:
        value = onnx.helper.get_attribute_value(proto)
    except ValueError:
        raise InputError(f"its attribute {proto.name!r} is damaged; {FETCH_AGAIN}") from None
    return storage.read(value) if isinstance(value, onnx.TensorProto) else value


def _constants(graph: onnx.GraphProto, nodes: list[Node], storage: Storage) -> Values:
    used = {name for node in nodes for name in node.inputs} | {graph.output[0].name}
    constants: Values = {}
    for tensor in graph.initializer:
        if tensor.name in constants:
            raise InputError(f"the graph defines the value {tensor.name!r} twice; {FETCH_AGAIN}")
        if tensor.name in used:
            constants[tensor.name] = storage.read(tensor)
    return constants


def _finish(output: Value | Headed) -> tuple[tuple[Layer, ...], Head | None]:
    if isinstance(output, Headed):
        return output.logits.finish(), output.head
    if isinstance(output, Symbolic):
        return output.finish(), None
    raise InputError("its output does not depend on its input; check how it was exported")


def _stored_as(layer: Layer, sparse: bool) -> Layer:
    if not sparse:
        return layer
    from scipy.sparse import csr_array

    return Layer(csr_array(layer.weight), layer.bias, layer.slope)
