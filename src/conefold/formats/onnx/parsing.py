"""From the bytes of an ONNX file to its graph."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]

from conefold.errors import InputError
from conefold.formats import limits
from conefold.formats.files import FETCH_AGAIN, concerning
from conefold.formats.onnx.messages import AttributeProto, GraphProto, ModelProto, NodeProto
from conefold.formats.onnx.node import Graph, Node
from conefold.formats.onnx.storage import Storage

_OLDEST_OPSET, _NEWEST_CHECKED_OPSET = 6, 29
_STANDARD_DOMAINS = ("", "ai.onnx")


def parse_model(data: bytes) -> ModelProto:
    """The model, with any functions of its own written out."""
    model = ModelProto()
    try:
        model.ParseFromString(data)
    except (DecodeError, UnicodeDecodeError):
        model.Clear()
    # A file that is cut between two fields still parses, but the opsets come after the graph.
    if not (model.HasField("graph") and model.opset_import):
        raise InputError(f"it is truncated, damaged or not an ONNX model; {FETCH_AGAIN}")
    return _inlined(model) if model.functions else model


def opset_of(model: ModelProto) -> int:
    versions = {entry.version for entry in model.opset_import if entry.domain in _STANDARD_DOMAINS}
    if len(versions) != 1:
        raise InputError(
            f"it does not name one standard opset, so it may be truncated; {FETCH_AGAIN}"
        )
    version, newest = int(versions.pop()), _NEWEST_CHECKED_OPSET
    if version > newest:
        from onnx.defs import onnx_opset_version

        newest = max(newest, onnx_opset_version())
    if not _OLDEST_OPSET <= version <= newest:
        upgrade = ", or upgrade the onnx package" if version > newest else ""
        raise InputError(
            f"it uses opset {version}; export it with one from {_OLDEST_OPSET} to {newest}{upgrade}"
        )
    return version


def read_graph(proto: GraphProto, opset: int, storage: Storage) -> Graph:
    """The nodes, and those constants that are used."""
    if proto.sparse_initializer:
        raise InputError("sparse initializers are not handled; export it with dense weights")
    limits.check_steps(len(proto.node))
    nodes = [_node(each, opset, storage) for each in proto.node]
    outputs = [each.name for each in proto.output]
    defined = [each.name for each in proto.initializer]
    defined += [name for node in nodes for name in node.outputs if name]
    for name, count in Counter(defined).most_common(1):
        if count > 1:
            raise InputError(f"the graph defines the value {name!r} twice; {FETCH_AGAIN}")
    used = {*outputs, *(name for node in nodes for name in node.reads)}
    constants = {each.name: storage.read(each) for each in proto.initializer if each.name in used}
    return Graph(nodes, constants, outputs)


def _node(proto: NodeProto, opset: int, storage: Storage) -> Node:
    is_standard = proto.domain in _STANDARD_DOMAINS
    operator = str(proto.op_type) if is_standard else f"{proto.domain}.{proto.op_type}"
    node = Node(operator, tuple(proto.input), tuple(proto.output), {}, opset, str(proto.name))
    with concerning(node.label):
        attributes = {each.name: _attribute(each, opset, storage) for each in proto.attribute}
    return replace(node, attributes=attributes)


def _attribute(proto: AttributeProto, opset: int, storage: Storage) -> Any:
    """Its value; None for a kind that no handled operator takes."""
    match proto.type:
        case AttributeProto.FLOAT:
            return proto.f
        case AttributeProto.INT:
            return proto.i
        case AttributeProto.STRING:
            return proto.s.decode(errors="replace")
        case AttributeProto.FLOATS:
            return list(proto.floats)
        case AttributeProto.INTS:
            return list(proto.ints)
        case AttributeProto.STRINGS:
            return [text.decode(errors="replace") for text in proto.strings]
        case AttributeProto.TENSOR:
            return storage.read(proto.t)
        case AttributeProto.GRAPH:
            return read_graph(proto.g, opset, storage)
    return None


def _inlined(model: ModelProto) -> ModelProto:
    from onnx import inliner, load_from_string

    bodies = {(each.domain, each.name, each.overload): each for each in model.functions}
    calls = {key: list(_calls(body.node)) for key, body in bodies.items()}
    steps: dict[tuple[str, str, str], int] = {}
    sizes: dict[tuple[str, str, str], int] = {}
    try:  # a few nested calls can stand for more nodes than any memory holds
        for key in TopologicalSorter(calls).static_order():
            steps[key] = 1 + sum(steps[callee] for callee in calls.get(key, ()))
            own = bodies[key].ByteSize() if key in bodies else 0
            sizes[key] = own + sum(sizes[callee] for callee in calls.get(key, ()))
    except CycleError:
        raise InputError(f"its functions call each other in a cycle; {FETCH_AGAIN}") from None
    limits.check_steps(sum(steps.get(key, 1) for key in _calls(model.graph.node)))
    limits.check_bytes(sum(sizes.get(key, 0) for key in _calls(model.graph.node)))
    try:
        return inliner.inline_local_functions(load_from_string(model.SerializeToString()))
    except Exception as error:  # its C++ raises several kinds
        raise InputError(f"its functions cannot be written out ({error}); {FETCH_AGAIN}") from None


def _calls(nodes: Iterable[NodeProto]) -> Iterator[tuple[str, str, str]]:
    for node in nodes:
        yield node.domain, node.op_type, node.overload
        for attribute in node.attribute:
            yield from _calls(attribute.g.node)
